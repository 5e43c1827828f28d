import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.repo import Repo

ID = "decode-coverage"
DECODE = "        ids = [token_ids] if isinstance(token_ids, int) else token_ids\n"


def decoding(repo, line):
    return repo.replace(tiny.CODE, DECODE, f"{DECODE}        {line}\n")


@pytest.mark.parametrize("build", [tiny.sentencepiece, tiny.coded])
def test_healthy(tmp_path, build):
    repo = build(tmp_path)
    result = run_check(ID, repo)
    assert (result.status, kinds(result)) == ("pass", {})
    assert result.measures["ids"] == result.measures["tried"] == len(repo.vocabulary())
    assert result.measures["reserved"] == (5 if build is tiny.coded else 0)
    assert result.headline == f"all {len(repo.vocabulary()):,} ids decode"


@pytest.mark.parametrize("extra", [9, 10**12])
def test_padding_is_a_note_and_is_sampled_when_huge(tmp_path, extra):
    repo = tiny.byte_level(tmp_path)
    result = run_check(ID, repo, vocab_size=len(repo.vocabulary()) + extra)
    assert result.measures["padding"] == extra
    assert result.measures["tried"] < 5000
    assert kinds(result) == {"padding-rows": "note"}
    assert result.headline.startswith("all ") == (extra == 9) == (not result.caveats)


def test_padding_that_raises(tmp_path):
    repo = tiny.coded(tmp_path)
    size = len(repo.vocabulary())
    result = run_check(ID, repo.set("config.json", vocab_size=size + 2))
    assert kinds(result) == {"decode-raises": "error"}
    assert result.findings[0].subjects == (str(size), str(size + 1))
    assert result.measures["undecodable"] == 2
    assert result.headline == f"{size:,} of {size + 2:,} ids decode"


@pytest.mark.parametrize(
    ("condition", "subjects", "length"),
    [
        ("300 in ids and skip_special_tokens", ("300",), 1),
        ("300 in ids[1:]", ("300",), 2),
        ("300 in ids and 310 in ids", ("300", "310"), 2),
    ],
)
def test_raising_only_in_some_uses(tmp_path, condition, subjects, length):
    (found,) = run_check(ID, decoding(tiny.coded(tmp_path), f"assert not ({condition})")).findings
    assert (found.kind, found.subjects, len(found.witness.ids)) == ("decode-raises", subjects, length)


def test_reserved_tokens_that_vanish(tmp_path):
    repo = decoding(tiny.coded(tmp_path), "ids = [id for id in ids if 'reserved' not in self.tokens[id]]")
    result = run_check(ID, repo)
    assert kinds(result) == {"decodes-to-nothing": "error"}
    assert result.measures["undecodable"] == 5


def test_a_token_that_the_loader_moved_is_not_padding(tmp_path):
    repo = tiny.byte_level(tmp_path)
    id = len(repo.vocabulary()) + 3
    with repo.edit("tokenizer_config.json") as config:
        config["added_tokens_decoder"][str(id)] = {"content": "<|far|>", "special": True}
    result = run_check(ID, repo, vocab_size=id + 1)
    assert [found.subjects for found in result.findings if found.kind == "decodes-to-nothing"] == [(str(id),)]


def test_hidden_timestamps_are_healthy(tmp_path):
    repo = decoding(tiny.coded(tmp_path), "ids = [id for id in ids if self.tokens[id] != '<|0.00|>']")
    with repo.edit("tokenizer_config.json") as config:
        config["added_tokens_decoder"][str(repo.id_of("<|im_end|>") + 1)] = {"content": "<|0.00|>"}
    assert kinds(run_check(ID, repo)) == {}


def test_one_byte_of_a_longer_character_may_decode_to_nothing(tmp_path):
    assert (
        kinds(run_check(ID, Repo(tmp_path / "byt5").set("tokenizer_config.json", tokenizer_class="ByT5Tokenizer")))
        == {}
    )
    repo = tiny.coded(tmp_path / "coded").replace(tiny.CODE, 'errors="replace"', 'errors="ignore"')
    assert kinds(run_check(ID, repo)) == {}
    assert kinds(run_check(ID, decoding(repo, f"ids = [id for id in ids if id != {repo.id_of('q')}]"))) == {
        "decodes-to-nothing": "error"
    }


def test_an_encoder_never_decodes_its_padding(tmp_path):
    repo = tiny.coded(tmp_path)
    repo.set("config.json", vocab_size=len(repo.vocabulary()) + 2, architectures=["BertForSequenceClassification"])
    assert kinds(run_check(ID, repo)) == {"decode-raises": "note"}
