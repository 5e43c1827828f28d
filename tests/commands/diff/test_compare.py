import json
import random
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from tokenizers import Tokenizer

from support import gguf_files, tiny
from support.command import tokaudit
from support.repo import Repo
from tokaudit.commands.diff import render
from tokaudit.commands.diff.compare import compare
from tokaudit.core.errors import Blocked, Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.report.formats.view import View
from tokaudit.run.session import Session

FILE = "tokenizer.json"


@pytest.fixture(scope="module")
def diff():
    with Session() as session:
        yield lambda old, new, **options: compare(str(old), str(new), Options(**options), session)


@pytest.fixture
def old(tmp_path):
    return tiny.byte_level(tmp_path / "old")


@pytest.fixture
def new(tmp_path):
    return tiny.byte_level(tmp_path / "new")


def kinds(differences):
    return [each.kind for each in differences]


def proved(result, old, new):
    """The first witness's text, once the library itself has confirmed both results."""
    assert result.exit_code == 1
    witness = result.breaks[0].witness
    ids = [Tokenizer.from_file(str(Path(each, FILE))).encode(witness.text).ids for each in (old, new)]
    assert ids == [witness.results["old"], witness.results["new"]] and ids[0] != ids[1]
    return witness.text


def swap(vocabulary, one, other):
    vocabulary[one], vocabulary[other] = vocabulary[other], vocabulary[one]


def extend(repo, *merges):
    with repo.edit(FILE) as data:
        data["added_tokens"] = []
        for left, right in merges:
            data["model"]["vocab"].setdefault(left + right, len(data["model"]["vocab"]))
            data["model"]["merges"].append([left, right])
    return repo.remove("tokenizer_config.json").remove("config.json")


def test_a_copy_is_compatible(diff, old, new):
    result = diff(old, new)
    assert (result.exit_code, result.files, result.pipeline) == (0, [], []) and result.texts > 1000


def test_swapped_ids(diff, old, new):
    with new.edit(FILE) as data:
        swap(data["model"]["vocab"], "Ġthe", "Ġdog")
    result = diff(old, new)
    assert proved(result, old, new) in (" the", " dog")
    assert {change.token for change in result.moved} == {"Ġthe", "Ġdog"}


def test_swapped_ids_that_no_text_gives(diff, old, new):
    with new.edit(FILE) as data:
        swap(data["model"]["vocab"], "þ", "ÿ")  # Bytes that UTF-8 never has.
    result = diff(old, new)
    assert kinds(result.breaks) == ["ids"] and result.breaks[0].witness.ids == [old.id_of("þ")]


def test_a_removed_merge(diff, old, new):
    with new.edit(FILE) as data:
        merge = data["model"]["merges"].pop(random.Random(0).randrange(len(data["model"]["merges"])))
    result = diff(old, new)
    proved(result, old, new)
    assert [[change.left, change.right, change.new] for change in result.merges] == [[*merge, None]]


def test_a_control_character_does_not_hide_ordinary_text(diff, old, new):
    with new.edit(FILE) as data:
        swap(data["model"]["vocab"], "Ā", "Ġthe")
    result = diff(old, new)
    assert kinds(result.breaks) == ["text", "ordinary-text"] and proved(result, old, new) == "\0"
    assert result.breaks[1].witness.text.endswith(" the")


def test_a_merge_removed_from_a_copy_that_nothing_reads(diff, old, new):
    merges = [" ".join(pair) for pair in old.json(FILE)["model"]["merges"]]
    result = diff(old.write("merges.txt", "\n".join(merges)), new.write("merges.txt", "\n".join(merges[:-1])))
    assert (result.exit_code, kinds(result.notes), len(result.merges)) == (0, ["unread-copy"], 1)


def test_a_removed_merge_of_half_a_character(diff, old, new):
    extend(old, ("ê", "Ļ"))
    with extend(new, ("ê", "Ļ")).edit(FILE) as data:
        data["model"]["merges"].pop()
    assert len(proved(diff(old, new), old, new)) == 1


def test_merges_whose_order_shows_in_no_tokens_own_text(diff, old, new):
    merges = [("Q", "X"), ("X", "Z")]
    extend(old, *merges)
    with extend(new, *merges).edit(FILE) as data:
        data["model"]["merges"][-2:] = merges[::-1]
    result = diff(old, new)
    assert proved(result, old, new) == "QXZ" and len(result.merges) == 1


def test_merges_whose_order_cannot_matter_are_listed(diff, old, new):
    merges = [("Q", "X"), ("J", "Z")]
    extend(old, *merges)
    with extend(new, *merges).edit(FILE) as data:
        data["model"]["merges"][-2:] = merges[::-1]
    result = diff(old, new)
    assert (result.exit_code, len(result.merges), kinds(result.notes)) == (0, 1, ["no-effect"])


def test_new_tokens_are_no_break(diff, old, new):
    ids = [new.add_token("<|tool|>"), new.add_token("Hello world", special=False)]
    result = diff(old, new)
    assert result.exit_code == 0 and [change.new for change in result.added] == ids


def test_a_new_token_hides_no_break(diff, old, new):
    new.add_token("the", special=False)
    new.add_token("<|tool|>")
    with new.edit(FILE) as data:
        data["normalizer"] = {"type": "Replace", "pattern": {"Regex": "zqx(j|k)+v"}, "content": "<|tool|>"}
    assert diff(old, new).exit_code == 1


@pytest.mark.parametrize(("pattern", "text"), [({"String": "acme.example"}, "acme.example"), ({"Regex": "[ꙮ]"}, "ꙮ")])
def test_a_rewrite_that_no_corpus_meets(diff, old, new, pattern, text):
    new.set(FILE, normalizer={"type": "Replace", "pattern": pattern, "content": "x"})
    result = diff(old, new)
    assert proved(result, old, new) == text and [change.name for change in result.pipeline] == ["normalizer"]


def test_a_new_bos_is_a_break_though_it_is_a_new_token(diff, old, new):
    id = new.add_token("<s>")
    single = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    tokens = {"<s>": {"id": "<s>", "ids": [id], "tokens": ["<s>"]}}
    new.set(
        FILE, post_processor={"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": tokens}
    )
    result = diff(old, new)
    assert kinds(result.breaks) == ["framing"] and len(proved(result, old, new)) == 1


def test_another_eos(diff, old, new):
    result = diff(old, new.set("tokenizer_config.json", eos_token="<|endoftext|>"))
    assert kinds(result.breaks) == ["role"] and "<|endoftext|>" in result.breaks[0].message


def test_another_template_is_shown_and_no_break(diff, old, new):
    result = diff(old, new.set("tokenizer_config.json", chat_template=tiny.CHATML.replace("assistant", "model")))
    assert result.exit_code == 0 and [change.name for change in result.templates] == ["default"]
    assert result.notes[0].witness.decoded["new"].endswith("model\n")
    assert result.texts == 0 < diff(old, new.set("tokenizer_config.json", model_max_length=77)).texts
    for output in (render.as_text(result, View()), render.as_markdown(result, View())):
        assert "The chat template changed" in output and "No prompt differs" not in output
        assert re.search(r"- \d  <\|im_start\|>assistant\n *\+ \d  <\|im_start\|>model\n", output)
        assert re.search(r"Chat template `?default`?: changed", output) and "\\\\n" not in output
    document = json.loads(render.as_json(result, View()))
    (note,), (template,) = document["notes"], document["templates"]
    assert note["arguments"] == {"add_generation_prompt": True} and template["old"] == tiny.CHATML
    assert [line["text"] for line in note["lines"]] == ["<|im_start|>assistant", "<|im_start|>model"]
    assert [(line["side"], "model" in line["text"]) for line in template["lines"]] == [("old", False), ("new", True)]


def test_a_template_change_that_no_prompt_shows(diff, old, new):
    result = diff(old, new.set("tokenizer_config.json", chat_template="{# A remark. #}" + tiny.CHATML))
    output = render.as_text(result, View(width=200))
    assert not result.notes and "{# A remark. #}" in output
    assert f"No prompt differs in the {result.conversations} conversations tried" in output


def test_a_file_that_transformers_passes_over(diff, tmp_path):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    old, new = tiny.sentencepiece(tmp_path / "old"), tiny.sentencepiece(tmp_path / "new")
    model = ModelProto.FromString((new.path / "tokenizer.model").read_bytes())
    next(piece for piece in model.pieces if piece.piece == "he").score = -1e6
    result = diff(old, new.write("tokenizer.model", model.SerializeToString()))
    assert "under sentencepiece" in result.breaks[0].message and [each.name for each in result.scores] == ["he"]


def test_a_side_that_cannot_run_is_never_compatible(diff, old, new, tmp_path):
    with pytest.raises(Unavailable):
        diff(old, tmp_path / "absent")
    with pytest.raises(UsageError, match="--revision"):
        diff(old, new, revision="main")
    with pytest.raises(Blocked, match="coded cannot be run"):
        diff(old, tiny.coded(tmp_path / "coded"), no_remote_code=True)
    with new.edit(FILE) as data:
        data["model"]["dropout"] = 0.1
    with pytest.raises(Blocked, match="random"):
        diff(new, new)
    with pytest.raises(Blocked, match="did not load"):
        diff(new.write(FILE, "{"), old)


def test_two_sides_that_fail_alike_are_not_compatible(diff, tmp_path):
    repo = tiny.coded(tmp_path / "coded").append(tiny.CODE, "\nTinyTokenizer.__call__ = lambda *a, **k: 1 / 0\n")
    result = diff(repo, repo, trust_remote_code=True)
    assert result.exit_code == 3 and "ZeroDivisionError" in result.gaps[0]


def test_hostile_tokens_in_every_format(diff, old, new):
    hostile = "\x1b[2J\n::error::x ##[y] <img src=x> ``` [a](b) @someone \u202e"
    old.add_token(hostile)
    result = diff(old, new.set("tokenizer_config.json", chat_template=hostile))
    text, markdown, document = (form(result, View()) for form in (render.as_text, render.as_markdown, render.as_json))
    for shown in (text, markdown, document):
        assert "someone" in shown and not [bad for bad in ("\x1b", "\u202e", "\n::", "##[") if bad in shown]
    html = MarkdownIt().render(markdown)
    assert "<img" not in html and "<a " not in html
    assert json.loads(document)["tokens"]["removed"][0]["token"] == hostile


def test_a_conversion_and_a_wrong_pre(diff, old, tmp_path):
    padded = gguf_files.byte_level()
    padded["tokenizer.ggml.tokens"].append("[PAD403]")
    padded["tokenizer.ggml.token_type"].append(gguf_files.USER_DEFINED)
    assert diff(old, gguf_files.write(tmp_path / "good.gguf", padded)).exit_code == 0
    wrong = gguf_files.write(tmp_path / "wrong.gguf", gguf_files.byte_level() | {"tokenizer.ggml.pre": "qwen2"})
    results = diff(old, wrong).breaks[0].witness.results
    assert results["old"] != results["new"]


def test_the_command(old, new):
    with new.edit(FILE) as data:
        swap(data["model"]["vocab"], "a", "b")
    done = tokaudit("diff", old, new, "--format", "json")
    document = json.loads(done.stdout)
    assert (done.returncode, document["verdict"]) == (1, "breaking")
    assert document["breaks"][0]["witness"]["text"] in ("a", "b")


@pytest.mark.hub
def test_gpt2(diff, shared, tmp_path):
    from huggingface_hub import snapshot_download

    gpt2 = "openai-community/gpt2"
    assert diff(gpt2, shared / "gguf/ggml-vocab-gpt-2.gguf").exit_code == 0
    folder = snapshot_download(gpt2, allow_patterns=[FILE, "config.json"])
    copy = Repo(shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("onnx", "*.safetensors")))
    with copy.edit(FILE) as data:
        assert data["model"]["merges"].pop() == "Ġg azed"
    assert proved(diff(gpt2, copy), folder, copy) == " gazed"
