import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from tokaudit.core.options import Options
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.folder import Files
from tokaudit.source.files.vocabulary import byte_spelling
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.target.spec import parse_target

TEKKEN = {
    "config": {"default_vocab_size": 5, "default_num_special_tokens": 3},
    "vocab": [{"rank": rank, "token_bytes": text} for rank, text in enumerate(["YQ==", "IGI=", "Yw=="])],
    "special_tokens": [{"rank": 0, "token_str": "<unk>"}, {"rank": 1, "token_str": "[INST]"}],
}


def test_ids_follow_the_special_block_and_stop_at_the_declared_size(files_of):
    declared = Declared(files_of({"tekken.json": TEKKEN}))
    assert declared.mistral_file == declared.base_file == "tekken.json"
    assert declared.base == {"<unk>": 0, "[INST]": 1, "<SPECIAL_2>": 2, "a": 3, "Ġb": 4}
    assert [token.id for token in declared.added["tekken.json"] if token.special] == [0, 1, 2]
    assert declared.locate("Ġb").keys == ("vocab", 1)


def test_beside_tokenizer_json_only_what_the_file_lists_counts(files_of):
    declared = Declared(files_of({"tekken.json": TEKKEN, "tokenizer.json": {"model": {"vocab": {"<pad>": 2}}}}))
    assert declared.base_file == "tokenizer.json" and 2 not in declared.vocabularies["tekken.json"].values()


@pytest.mark.parametrize("junk", [None, 5, "x", [1, None, {"rank": [], "token_bytes": 3}], {"default_vocab_size": "5"}])
def test_values_of_any_type_are_survived(files_of, junk):
    for key in TEKKEN:
        base = Declared(files_of({"tekken.json": TEKKEN | {key: junk}})).base
        assert base and all(type(text) is str and type(id) is int for text, id in base.items())


def test_only_a_versioned_sentencepiece_file_is_mistrals(files_of, sentencepiece_model):
    assert Declared(files_of({"tokenizer.model": sentencepiece_model})).mistral_file is None
    declared = Declared(files_of(dict.fromkeys(["tokenizer.model.v3", "tokenizer.model.v11"], sentencepiece_model)))
    assert declared.mistral_file == declared.base_file == "tokenizer.model.v11"


@pytest.mark.skipif(not (find_spec("mistral_common") or os.environ.get("CI")), reason="needs tokaudit[mistral]")
def test_a_published_file_is_picked_by_name_and_read_as_mistral_common_reads_it():
    import mistral_common
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    path = Path(mistral_common.__file__).with_name("data") / "tekken_240718.json"
    with take_snapshot(parse_target(str(path), Options()), Options()) as snapshot:
        assert list(snapshot.hashes) == [path.name]
        base = Declared(Files(snapshot.folder)).base
    real = Tekkenizer.from_file(path)
    special = range(real.num_special_tokens)
    ordinary = {byte_spelling(real.id_to_byte_piece(id)): id for id in range(len(special), real.n_words)}
    assert base == {real.id_to_piece(id): id for id in special} | ordinary
