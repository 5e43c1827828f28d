import subprocess
import sys
from contextlib import contextmanager

import pytest
from gguf import GGUFValueType
from huggingface_hub import hf_hub_download

from support import gguf_files, tiny
from support.auditing import run_check
from support.mock_hub import mock_hub
from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.programs.probing.snippets import show_places, standalone
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.folder import Files
from tokaudit.source.snapshot.rows import embedding_rows
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.target.spec import parse_target

ROWS = 448
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "home") as hub:
        yield hub


@pytest.fixture
def model(tmp_path):
    return gguf_files.write(tmp_path / "out" / "m.gguf", rows=ROWS)


@contextmanager
def taken(text, **options):
    with take_snapshot(parse_target(str(text), Options(**options)), Options(**options)) as snapshot:
        yield snapshot


def take(text, **options):
    with taken(text, **options) as snapshot:
        return snapshot


def snippet_sees_the_copy(text, **options):
    """Whether a snippet's `folder` has every file of the snapshot, byte for byte."""
    with taken(text, **options) as snapshot:
        script = f"seen = {{name: (folder / name).read_bytes() for name in {list(snapshot.hashes)!r}}}"
        exec(standalone(script, parse_target(str(text), Options()), snapshot), names := {})
        return names["seen"] == {name: (snapshot.folder / name).read_bytes() for name in snapshot.hashes}


@pytest.fixture(autouse=True)
def _snippets_leave_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def test_a_gguf_file_is_audited_alone_and_declares_its_tokenizer(model):
    tiny.wordpiece(model.parent)
    tokens = gguf_files.byte_level()["tokenizer.ggml.tokens"]
    with taken(model) as snapshot:
        declared = Declared(files := Files(snapshot.folder))
        assert files.names == ("m.gguf",) and not files.problems and files.bytes("m.gguf")[8:16] == bytes(8)
        assert declared.gguf_file == declared.base_file == "m.gguf" and list(declared.base) == tokens
        assert [(token.text, token.special) for token in declared.added["m.gguf"]] == [(t, True) for t in tokens[-3:]]
        assert declared.special["m.gguf"]["eos_token"] == "<|im_end|>"
        assert [(each.name, each.source) for each in declared.templates] == [("default", tiny.CHATML)]
        assert embedding_rows(snapshot, {}, None).count == ROWS
        script = show_places([declared.locate("<|im_end|>"), declared.templates[0].location])
        script = standalone(script, parse_target(str(model), Options()), snapshot)
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "] '<|im_end|>'" in shown and repr(tiny.CHATML) in shown


@pytest.mark.parametrize("value", ["text", 7, [1.5], ["a"], True])
def test_metadata_of_any_type_is_survived(tmp_path, value):
    for key in gguf_files.byte_level():
        gguf_files.write(tmp_path / "m.gguf", gguf_files.byte_level() | {key: value})
        declared = Declared(Files(tmp_path))
        texts = [*declared.base, *declared.special.get("m.gguf", {}).values(), *(t.source for t in declared.templates)]
        assert all(type(text) is str for text in [*texts, *(t.text for t in declared.added.get("m.gguf", ()))])


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda raw: raw[:3000], "ends after 3,000 bytes, in the middle of the value of 'tokenizer.ggml.tokens'"),
        (lambda raw: raw[:-100], "it is truncated: its tensors need"),
        (lambda raw: b"junk" + raw, "not a GGUF file"),
        (lambda raw: b"", "empty"),
        (lambda raw: LFS, "Git LFS pointer"),
    ],
)
def test_a_broken_file_fails_load_with_the_cause(model, damage, said):
    model.write_bytes(damage(model.read_bytes()))
    (finding,) = run_check("load", model, static=True).findings
    assert said in finding.message and finding.location.file == "m.gguf" and finding.severity == "error"


def test_a_file_without_the_suffix_is_known_by_its_start(tmp_path):
    blob = gguf_files.write(tmp_path / "sha256-0a")
    assert list(take(blob).hashes) == ["sha256-0a.gguf"] and snippet_sees_the_copy(blob)


def test_a_folder_gives_its_only_model_or_lists_them(model):
    projector = gguf_files.write(model.with_name("mmproj-f16.gguf"), {})
    assert list(take(model.parent).hashes) == ["m.gguf"]
    with pytest.raises(Unavailable, match="no tokenizer in mmproj"):
        take(projector)
    gguf_files.write(model.parent / "Q8" / "n.gguf")
    with pytest.raises(Unavailable, match=r"holds 2 GGUF files.*out/Q8/n\.gguf, .*out/m\.gguf"):
        take(model.parent)
    tiny.wordpiece(model.parent)
    assert take(model.parent).gguf is None


def test_any_part_of_a_split_model_means_the_first(tmp_path):
    split = {"split.count": (2, GGUFValueType.UINT16)}
    second = gguf_files.write(tmp_path / "out" / "m-00002-of-00002.gguf", split, rows=ROWS)
    with pytest.raises(Unavailable, match=r"m-00001-of-00002\.gguf is missing"):
        take(second)
    first = gguf_files.write(second.with_name("m-00001-of-00002.gguf"), gguf_files.byte_level() | split)
    for target in (first, second, first.parent):
        with taken(target) as snapshot:
            assert Files(snapshot.folder).gguf(first.name)["split.count"] == 0
            assert embedding_rows(snapshot, {}, None).count == ROWS
    assert snippet_sees_the_copy(second)


def test_the_token_table_is_found_in_any_part_and_a_damaged_one_is_no_pass(tmp_path):
    split = {"split.count": (20, GGUFValueType.UINT16)}
    first = gguf_files.write(tmp_path / "m-00001-of-00020.gguf", gguf_files.byte_level() | split)
    for number in range(2, 21):
        last = gguf_files.write(tmp_path / f"m-{number:05}-of-00020.gguf", split, rows=ROWS * (number == 20))
    assert take(first).tensors["token_embd.weight"].shape[0] == ROWS
    last.write_bytes(last.read_bytes()[:30])
    assert "m-00020-of-00020.gguf cannot be read" in take(first).rows_unknown
    last.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert not take(first).rows_unknown


def test_a_conversion_joins_its_source_without_speaking_for_it(tmp_path, model):
    tiny.wordpiece(source := tmp_path / "source")
    with taken(source, gguf=str(model)) as snapshot:
        declared = Declared(files := Files(snapshot.folder))
        assert (declared.gguf_file, declared.base_file) == ("m.gguf", "tokenizer.json")
        assert "m.gguf" not in {*declared.vocabularies, *declared.added, *declared.special} and not declared.templates
        assert embedding_rows(snapshot, files.json("config.json"), None).source == "config"
    assert snippet_sees_the_copy(source, gguf=str(model))
    with pytest.raises(Unavailable, match=r"--gguf names.*no such folder or file"):
        take(source, gguf=str(tmp_path / "absent.gguf"))
    for target, options in [
        (model, {"gguf": str(model)}),
        (source, {"gguf": str(source / "vocab.txt")}),
        (source, {"base": "tiktoken:gpt2"}),
        (model, {"base": str(source)}),
        (model, {"subfolder": "x"}),
    ]:
        with pytest.raises(UsageError, match=f"--{next(iter(options))}"):
            take(target, **options)


@pytest.mark.parametrize(
    "text",
    [
        "org/name/Q4/m.gguf@v2",
        "org/name@v2/Q4/m.gguf",
        "hf://org/name@v2/Q4/m.gguf",
        "https://huggingface.co/org/name/blob/v2/Q4/m.gguf",
        "https://huggingface.co/org/name/resolve/v2/Q4/m.gguf?download=true",
    ],
)
def test_hub_forms(text):
    target = parse_target(text, Options())
    assert (target.repo_id, target.revision, target.subfolder, target.file) == ("org/name", "v2", "Q4", "m.gguf")


def test_the_hub_sends_no_weights_to_an_audit_or_its_snippet(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    big = gguf_files.write(tmp_path / "m.gguf", rows=ROWS, width=4096)
    commit = hub.publish("org/name", {"Q4/m.gguf": big.read_bytes(), "config.json": "{}"})
    snapshot = take("org/name/Q4/m.gguf")
    assert (snapshot.hashes, snapshot.revision) == (take(big).hashes, commit)
    assert snapshot.tensors["token_embd.weight"].shape == (ROWS, 4096)
    assert snippet_sees_the_copy("org/name")
    assert hub.sent < 2.1 * 2**20 < big.stat().st_size / 3 and not hub.cache.exists()
    assert {headers["Authorization"] for _, path, headers in hub.requests if ".gguf" in path} == {"Bearer hf_made_up"}
    tiny.byte_level(tmp_path / "source")
    assert snippet_sees_the_copy(tmp_path / "source", gguf="org/name/Q4/m.gguf")


def test_a_quantization_tag_picks_its_file(hub, model):
    names = [
        "m-Q4_K_M.gguf",
        "m-Q4_K.gguf",
        "m.BF16.gguf",
        "m.f16.gguf",
        "mmproj-f16.gguf",
        "a-Q2_K.gguf",
        "b-Q2_K.gguf",
    ]
    names += ["Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf"]
    hub.publish("org/name", dict.fromkeys(names, model.read_bytes()) | {"tokenizer.json": "{}"})
    for text, file in {
        "hf.co/org/name:Q4_K_M": "m-Q4_K_M.gguf",
        "https://huggingface.co/org/name:q4_k": "m-Q4_K.gguf",
        "org/name:F16@main": "m.f16.gguf",
        "hf.co/org/name:Q8_0": "Q8_0/m-00001-of-00002.gguf",
        "hf.co/org/name:latest": "m-Q4_K_M.gguf",
        "hf.co/org/name:a-Q2_K.gguf": "a-Q2_K.gguf",
    }.items():
        assert take(text).gguf.original.file == file
    with pytest.raises(Unavailable, match=r"no GGUF file for Q4\. Name one of these"):
        take("hf.co/org/name:Q4")
    with pytest.raises(Unavailable, match=r"2 GGUF files for Q2_K.*: org/name/a-Q2_K\.gguf, org/name/b-Q2_K\.gguf\.$"):
        take("hf.co/org/name:Q2_K")


def test_a_mirror_that_ignores_ranges_is_refused(hub, tmp_path):
    long = gguf_files.write(tmp_path / "m.gguf", {"general.description": "x" * 2**20, **gguf_files.byte_level()})
    hub.publish("org/name", {"m.gguf": long.read_bytes()})
    hub.ranges = False
    with pytest.raises(Unavailable, match="ignores range requests"):
        take("org/name/m.gguf")


def test_what_the_hub_refuses_is_explained(hub, model):
    hub.publish("org/name", {"a.gguf": model.read_bytes(), "b.gguf": model.read_bytes()})
    for text in ("org/name", "org/name/c.gguf"):
        with pytest.raises(Unavailable, match=r"org/name/a\.gguf, org/name/b\.gguf"):
            take(text)
    hub.refusals["/resolve/"] = 403, "GatedRepo"
    with pytest.raises(Unavailable, match="is gated"):
        take("org/name/a.gguf")


def test_offline_needs_the_downloaded_file(hub, model):
    hub.publish("org/name", {"m.gguf": model.read_bytes()})
    with pytest.raises(Unavailable, match="hf download"):
        take("org/name/m.gguf", offline=True)
    assert not hub.requests
    hf_hub_download("org/name", "m.gguf")
    hub.requests.clear()
    assert take("org/name/m.gguf", offline=True).hashes == take(model).hashes and not hub.requests
