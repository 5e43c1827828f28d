import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

SETTINGS, FILE = "tokenizer_config.json", "tokenizer.json"
START, END = "<|im_start|>", "<|im_end|>"


def found(repo, **options):
    return kinds(run_check("framing", repo, **options))


def framed(repo, *parts):
    single = [{"Sequence" if part == "A" else "SpecialToken": {"id": part, "type_id": 0}} for part in parts]
    tokens = {part: {"id": part, "ids": [repo.id_of(part)], "tokens": [part]} for part in parts if part != "A"}
    pair = [*single, {"Sequence": {"id": "B", "type_id": 1}}]
    step = {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": tokens}
    return repo.set(FILE, post_processor=step)


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path).set(SETTINGS, bos_token=START)


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.sentencepiece, tiny.wordpiece])
def test_healthy(build, tmp_path):
    assert found(build(tmp_path)) == {}


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ((START, START, "A"), {"added-twice": "error"}),
        ((END, "A"), {"wrong-frame": "warning"}),
        (("A", END), {"eos-after-prompt": "warning"}),
        ((START, "A"), {}),
    ],
)
def test_frames(repo, parts, expected):
    assert found(framed(repo, *parts), static=True) == expected


def test_flag(repo):
    assert found(repo.set(SETTINGS, add_bos_token=True), static=True) == {"flag-not-followed": "warning"}
    assert found(repo.set(SETTINGS, chat_template=None), static=True) == {"flag-not-followed": "error"}


def test_lost_post_processor(tmp_path):
    repo = tiny.wordpiece(tmp_path).set(FILE, post_processor=None)
    assert found(repo) == found(repo, static=True) == {"frame-lost": "error"}
    assert mended(mend(repo, "framing")) == {"frame-lost"} and found(repo, static=True) == {}


def test_an_unknown_text_is_no_part_of_the_frame(tmp_path):
    repo = tiny.wordpiece(tmp_path)
    model = repo.json(FILE)["model"]
    model["vocab"]["gene"] = model["vocab"].pop("a")
    framed(repo.set(FILE, model=model), "[UNK]", "A", "[UNK]").set(SETTINGS, tokenizer_class="PreTrainedTokenizerFast")
    assert "added-twice" not in found(repo)


def test_class_and_file_differ(tmp_path):
    repo = tiny.coded(tmp_path / "coded")
    repo.write(FILE, framed(tiny.byte_level(tmp_path / "plain"), "<|endoftext|>", "A").json(FILE))
    assert found(repo) == {"frames-differ": "error"}


def test_bos_twice_in_chat(repo):
    assert found(framed(repo, START, "A")) == {"double-bos": "note"}
    assert found(repo.set(SETTINGS, chat_template="{{ bos_token }}" + tiny.CHATML)) == {"added-twice": "error"}


def test_the_release_that_ignores_the_flag_is_named_and_the_advice_works(repo):
    (finding,) = run_check("framing", repo.set(SETTINGS, add_bos_token=True)).findings
    assert "transformers 5 ignores it" in finding.message
    assert found(framed(repo, START, "A")) == {"double-bos": "note"}


def test_a_flag_does_not_forbid_the_cls_token(tmp_path):
    assert found(tiny.wordpiece(tmp_path).set(SETTINGS, bos_token="[CLS]", add_bos_token=False)) == {}


def test_an_embedder_may_end_its_text_with_eos(repo):
    repo.write("sentence_bert_config.json", {"max_seq_length": 512})
    assert found(framed(repo, "A", END), static=True) == {"eos-after-prompt": "note"}


@pytest.mark.parametrize(("start", "found"), [("", {"chat-lacks-bos": "warning"}), ("<s>", {"double-bos": "note"})])
def test_a_chat_starts_as_plain_text_does(tmp_path, start, found):
    template = start + "{% for message in messages %}{{ message.content }}</s>{% endfor %}"
    repo = tiny.sentencepiece(tmp_path).set("tokenizer_config.json", chat_template=template)
    assert kinds(run_check("framing", repo)) == found


def test_a_processor_of_its_own_may_add_the_bos(tmp_path):
    template = "{% for message in messages %}{{ message.content }}</s>{% endfor %}"
    repo = tiny.sentencepiece(tmp_path).set("tokenizer_config.json", chat_template=template)
    repo.write("preprocessor_config.json", {"auto_map": {"AutoProcessor": "own.Processor"}})
    assert kinds(run_check("framing", repo)) == {"chat-lacks-bos": "note"}
