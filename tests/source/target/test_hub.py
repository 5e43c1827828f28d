import json
import os
import subprocess
import sys
import threading
from importlib.util import find_spec

import pytest

from support.mock_hub import MockHub, mock_hub, safetensors_header
from tokaudit.core.errors import Unavailable
from tokaudit.core.options import Options
from tokaudit.source.snapshot.model import Tensor
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.target.spec import parse_target

FILES = {"tokenizer.json": "{}", "config.json": "[]"}
COMMIT = "a" * 40


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "home") as hub:
        yield hub


def take(text, **options):
    with take_snapshot(parse_target(text, Options(**options)), Options(**options)) as snapshot:
        return snapshot


def take_in_a_process(text, **environment):
    script = (
        "import sys; from tokaudit.core.options import Options; from tokaudit.source.target.spec import parse_target\n"
        "from tokaudit.source.snapshot.take import take_snapshot\n"
        "with take_snapshot(parse_target(sys.argv[1], Options()), Options()) as snapshot:\n"
        "    print(snapshot.revision, 'huggingface_hub' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, text], env=os.environ | environment, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def lay_out_cache(hub, files, listed=()):
    storage = hub.cache / "models--org--name"
    for folder in ("refs", "trees", f"snapshots/{COMMIT}"):
        (storage / folder).mkdir(parents=True)
    (storage / "refs/main").write_text(COMMIT + "\n")
    for name, text in files.items():
        (storage / "snapshots" / COMMIT / name).write_text(text)
    if listed:
        tree = {"format_version": 1, "files": {name: {"size": 2, "blob_id": "b"} for name in listed}}
        (storage / f"trees/{COMMIT}.json").write_text(json.dumps(tree))


def test_reads_are_pinned_and_take_only_the_header_of_the_right_shard(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    index = {"weight_map": {"wte.weight": "a.safetensors", "h.0.attn.weight": "b.safetensors"}}
    weights = {"a.safetensors": safetensors_header({"wte.weight": (9, 4)}), "b.safetensors": "", "model.bin": ""}
    commit = hub.publish("org/name", FILES | weights | {"model.safetensors.index.json": json.dumps(index)})

    snapshot = take("org/name")

    assert (snapshot.name, snapshot.revision, list(snapshot.hashes)) == ("org/name", commit, sorted(FILES))
    assert snapshot.tensors == {"wte.weight": Tensor((9, 4), "a.safetensors")}
    downloads = [(path, headers) for _, path, headers in hub.requests if "/resolve/" in path]
    assert all(commit in path and headers["Authorization"] == "Bearer hf_made_up" for path, headers in downloads)
    touched = {(name, "Range" in headers) for path, headers in downloads if (name := path.split("/")[-1]) in weights}
    assert touched == {("a.safetensors", True)}


@pytest.mark.parametrize("refusals", [{}, {"model.safetensors": (403, None)}])
def test_unreadable_weights_do_not_stop_a_snapshot(hub, refusals):
    hub.publish("org/name", FILES | {"model.safetensors": "version https://git-lfs.github.com/spec/v1\n"})
    hub.refusals = refusals
    snapshot = take("org/name")
    assert (snapshot.tensors, bool(snapshot.rows_unknown)) == ({}, bool(refusals))


@pytest.mark.parametrize("revision", ["main", "refs/pr/3"])
def test_an_online_run_serves_a_later_offline_one(hub, revision):
    hub.publish("org/name", {"sub/vocab.txt": "old"}, revision)
    take("org/name", revision=revision, subfolder="sub")
    commit = hub.publish("org/name", {"sub/vocab.txt": "new", "tokenizer.json": ""}, revision)
    online = take("org/name", revision=revision, subfolder="sub")
    hub.requests.clear()

    for name in (revision, commit):
        offline = take("org/name", revision=name, subfolder="sub", offline=True)
        assert (offline.revision, offline.hashes) == (commit, online.hashes)
    assert list(online.hashes) == ["vocab.txt"]
    assert hub.requests == []


def test_a_failed_download_leaves_no_half_snapshot_for_offline_use(hub):
    hub.publish("org/name", FILES)
    hub.refusals["tokenizer.json"] = 403, None
    with pytest.raises(Unavailable, match="refused access"):
        take("org/name")
    with pytest.raises(Unavailable, match="not in the Hub cache"):
        take("org/name", offline=True)


def test_a_download_prints_nothing(hub):
    commit = hub.publish("org/name", FILES)
    assert take_in_a_process("org/name") == f"{commit} True\n"


def test_the_offline_variable_reads_a_cache_laid_out_by_hand(hub):
    lay_out_cache(hub, FILES)
    assert take_in_a_process("org/name", HF_HUB_OFFLINE="1") == f"{COMMIT} True\n"
    assert hub.requests == []


def test_a_folder_does_not_import_the_hub_client(tmp_path):
    (tmp_path / "vocab.txt").touch()
    assert take_in_a_process(str(tmp_path)) == "None False\n"


def test_offline_refuses_a_cache_that_lacks_a_tokenizer_file(hub):
    lay_out_cache(hub, FILES, listed=[*FILES, "tokenizer_config.json"])
    with pytest.raises(Unavailable, match=r"lacks tokenizer_config\.json.*without --offline"):
        take("org/name", offline=True)


def test_offline_accepts_a_cache_that_lacks_other_files(hub):
    others = ("generation_config.json", "model.safetensors")
    lay_out_cache(hub, FILES, listed=[*FILES, *others])
    assert take("org/name", offline=True).unread == others


def test_a_listed_name_cannot_leave_the_snapshot(hub):
    config = json.dumps({"auto_map": {"AutoTokenizer": ["tok.T", None]}})
    hub.publish("org/name", {"tokenizer_config.json": config, "tok.py": "'../x.txt'", "../x.txt": ""})
    assert list(take("org/name").hashes) == ["tok.py", "tokenizer_config.json"]


@pytest.mark.parametrize(
    ("text", "refusals", "message"),
    [
        ("org/other", {}, "not found on the Hub.*spelling"),
        ("org/name@nope", {}, "no revision nope"),
        ("org/name", {"/resolve/": (401, "GatedRepo")}, "gated.*hf auth login"),
        ("org/name", {"/api/": (403, "GatedRepo")}, "gated.*hf auth login"),
        ("org/name", {"/api/": (403, None)}, "refused access.*token"),
        ("org/name", {"/api/": (429, None)}, "rate limit.*Wait"),
        ("org/name", {"/api/": (503, None)}, "HTTP 503.*--offline"),
        ("org/name", {"/resolve/": (404, "EntryNotFound")}, "does not serve"),
        ("org/name", {"/resolve/": (402, "EgressLimitReached", "Used 5 of 5 TB.")}, 'allowance.*"Used 5 of 5 TB"'),
        (
            "org/name",
            {"/resolve/": (403, None, "Enable gated repositories.")},
            '"Enable gated repositories". Give your',
        ),
        ("org/name", {"/api/": (401, "RepoNotFound", "The token is expired")}, "The token is expired.*hf auth login"),
        ("org/name", {"/api/": (401, "RepoNotFound", "Invalid username or password.")}, r"here\. Check the spelling"),
        ("org/name", {"/api/": (403, None, "See http://me:secret@a/b?sig=secret")}, r'"See http://\*+@a/b\?\*+"'),
        ("hf.co/org/name/discussions/12", {}, "no revision refs/pr/12"),
    ],
)
def test_each_refusal_has_its_remedy(hub, text, refusals, message):
    hub.publish("org/name", FILES)
    hub.refusals = refusals
    with pytest.raises(Unavailable, match=message):
        take(text)


def test_a_blocked_file_host_is_named(hub, tmp_path):
    hub.publish("org/name", {"m.gguf": "GGUF"})
    storage = MockHub(tmp_path / "other")
    threading.Thread(target=storage.serve_forever, args=(0.01,), daemon=True).start()
    hub.storage, storage.refusals = storage.url, {"/": (403, None, "Blocked by policy")}
    host = f"from 127.0.0.1:{storage.server_port}"
    try:
        with pytest.raises(Unavailable, match=f"{host}, and .* refused.*Blocked by policy.*Allow that host"):
            take("org/name/m.gguf")
    finally:
        storage.stop()
    with pytest.raises(Unavailable, match=f"{host}, which could not be reached.*Allow that host"):
        take("org/name/m.gguf")


@pytest.mark.skipif(bool(find_spec("socksio") or find_spec("socks")), reason="SOCKS support is installed")
def test_a_socks_proxy_names_the_missing_package(hub):
    proxy = f"socks5://me:secret@127.0.0.1:{hub.server_port}"
    names = [name for each in ("all_proxy", "http_proxy", "https_proxy") for name in (each, each.upper())]
    said = take_in_a_process("org/name", **dict.fromkeys(names, proxy), NO_PROXY="", no_proxy="")
    assert "lacks a package" in said and "socks" in said.lower() and "secret" not in said


def test_a_refusal_by_xet_is_passed_on(hub, monkeypatch):
    def refused(*arguments, **keywords):
        raise RuntimeError(f"CAS service error: 403 Forbidden, domain: {hub.url}/chunks?Signature=secret")

    hub.publish("org/name", FILES)
    monkeypatch.setattr("tokaudit.source.target.hub.hf_hub_download", refused)
    with pytest.raises(Unavailable, match=r"403 Forbidden.*chunks\?\*\*\*\).*HF_HUB_DISABLE_XET=1"):
        take("org/name")


@pytest.mark.parametrize("page", ["discussions/12", "discussions/12/files#d2h", "tree/refs%2Fpr%2F12"])
def test_a_pull_request_is_taken_by_its_address(hub, page):
    hub.publish("org/name", FILES)
    commit = hub.publish("org/name", {"vocab.txt": "proposed"}, "refs/pr/12")
    assert take(f"hf.co/org/name/{page}").revision == take(f"https://huggingface.co/org/name/{page}").revision == commit


def test_an_unreachable_hub(hub):
    hub.stop()
    with pytest.raises(Unavailable, match=r"could not be reached.*--offline"):
        take("org/name")
    assert not hub.waits


def test_a_cache_that_cannot_be_written(hub):
    hub.publish("org/name", FILES)
    hub.home.mkdir()
    hub.cache.touch()
    with pytest.raises(Unavailable, match="set HF_HUB_CACHE"):
        take("org/name")
