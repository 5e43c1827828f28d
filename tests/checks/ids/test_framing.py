import pytest

from support import tiny
from support.auditing import kinds, run_check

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


def test_class_and_file_differ(tmp_path):
    repo = tiny.coded(tmp_path / "coded")
    repo.write(FILE, framed(tiny.byte_level(tmp_path / "plain"), "<|endoftext|>", "A").json(FILE))
    assert found(repo) == {"frames-differ": "error"}


def test_bos_twice_in_chat(repo):
    assert found(framed(repo, START, "A")) == {"double-bos": "note"}
    assert found(repo.set(SETTINGS, chat_template="{{ bos_token }}" + tiny.CHATML)) == {"added-twice": "error"}
