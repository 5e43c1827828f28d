"""Random edits to tiny tokenizers' pipelines. The library alone says which do harm, and the audit has to find those."""

import json
import random

import pytest
from tokenizers import Tokenizer

from support import tiny
from support.auditing import audit

SEED, COUNT = 20, 6
FILE = "tokenizer.json"
CHECKS = ("text-roundtrip", "han-roundtrip", "vocabulary", "settings", "loader-parity")
LETTERS = "etaoinsr"


def _with_step(file, stage, step):
    key = {"normalizer": "normalizers", "pre_tokenizer": "pretokenizers", "decoder": "decoders"}[stage]
    file[stage] = {"type": "Sequence", key: [step, *filter(None, [file[stage]])]}


def _replace(file, pick):
    old, new = pick.choice([*LETTERS, " ", "\n", ",", "th"]), pick.choice(["", " ", "¤", "x"])
    step = {"type": "Replace", "pattern": {"String": old}, "content": new}
    _with_step(file, pick.choice(["normalizer", "decoder"]), step)


def _remove(file, pick):
    pattern = {"Regex": pick.choice([r"\d", r"\p{P}", r"\s", r"\p{Han}"])}
    _with_step(file, "pre_tokenizer", {"type": "Split", "pattern": pattern, "behavior": "Removed", "invert": False})


def _clear(file, pick):
    file[pick.choice(["normalizer", "pre_tokenizer", "decoder"])] = None


def _hide_a_word(file, pick):
    word, vocabulary = pick.choice(LETTERS), file["model"]["vocab"]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    file["added_tokens"].append({"id": vocabulary[word], "content": word, "special": True, **flags})


def _meaning(file, decodes):
    """What comes back as a server decodes it. For an encoder, the letters of its pieces."""
    tokenizer = Tokenizer.from_str(json.dumps(file))
    encoded = tokenizer.encode_batch(tiny.TEXT, add_special_tokens=False)
    if decodes:
        return [tokenizer.decode(each.ids).strip() for each in encoded]
    return ["".join(each.tokens).replace("#", "") for each in encoded]


@pytest.mark.parametrize("number", range(COUNT))
@pytest.mark.parametrize("build", [tiny.byte_level, tiny.sentencepiece, tiny.wordpiece])
def test_a_harmful_edit_is_found(tmp_path, build, number):
    repo, pick = build(tmp_path), random.Random(f"{SEED} {build.__name__} {number}")
    for copy in {"tokenizer.model", "vocab.txt"} & {each.name for each in tmp_path.iterdir()}:
        repo.remove(copy)  # A second vocabulary would give the edit away.
    repo.set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    decodes = build is not tiny.wordpiece
    file = repo.json(FILE)
    sound = _meaning(file, decodes)
    while _meaning(file, decodes) == sound:
        file = repo.json(FILE)
        pick.choice([_replace, _remove, _clear, _hide_a_word])(file, pick)
    found = audit(repo.write(FILE, file), select=CHECKS).findings
    assert [each for each in found if each.severity != "note"], {key: file[key] for key in file.keys() - {"model"}}
