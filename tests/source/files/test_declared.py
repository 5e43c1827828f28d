import random

import pytest
import sentencepiece
from tokenizers import AddedToken, Tokenizer, models

from tokaudit.core.finding import Location
from tokaudit.source.files.code import Code
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.vocabulary import Token

TABLE = {"<unk>": 0, "a": 1, "é": 2}


@pytest.mark.parametrize(
    "model", [models.BPE(TABLE, []), models.WordPiece(TABLE), models.Unigram([(piece, -1.0) for piece in TABLE], 0)]
)
def test_reads_what_tokenizers_writes(files_of, model):
    tokenizer = Tokenizer(model)
    tokenizer.add_special_tokens([AddedToken("<x>", lstrip=True)])
    files = files_of({"tokenizer.json": tokenizer.to_str(pretty=True), "vocab.txt": "b\r\n\u2028\nc\n"})
    declared = Declared(files)
    assert (declared.base_file, declared.base) == ("tokenizer.json", TABLE)
    assert declared.vocabularies["vocab.txt"] == {"b": 0, "\u2028": 1, "c": 2}
    assert declared.added == {"tokenizer.json": (Token(3, "<x>", added=True, special=True, lstrip=True),)}
    assert declared.locate("<x>") == files.find("tokenizer.json", "<x>")
    assert 0 <= files.find("tokenizer.json", "é").line - declared.locate("é").line <= 1
    assert declared.locate("c") == Location("vocab.txt", 3)
    assert declared.locate("absent") is None


def test_tells_model_files_apart_by_content(files_of, sentencepiece_model):
    ranks = Declared(files_of({"tokenizer.model": "YQ== 0\nIGE= 1\n"}))
    assert (ranks.ranks_file, ranks.sentencepiece_file, ranks.base) == ("tokenizer.model", None, {"a": 0, "Ġa": 1})
    assert ranks.locate("Ġa") == Location("tokenizer.model", 2)

    pieces = Declared(files_of({"tokenizer.model": sentencepiece_model}))
    library = sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model)
    assert (pieces.ranks_file, pieces.sentencepiece_file) == (None, "tokenizer.model")
    assert pieces.base == {library.id_to_piece(id): id for id in range(len(library))}
    assert pieces.sentencepiece_controls == {"<unk>": 0, "<s>": 1, "</s>": 2}


def test_a_translation_pair_leaves_the_ids_to_vocab_json(files_of, sentencepiece_model):
    pair = dict.fromkeys(["source.spm", "target.spm"], sentencepiece_model)
    declared = Declared(files_of({**pair, "vocab.json": TABLE}))
    assert (declared.sentencepiece_file, declared.vocabularies) == (None, {"vocab.json": TABLE})


def test_special_tokens_in_every_form(files_of):
    config = {
        "add_bos_token": True,
        "bos_token": "",
        "eos_token": {"content": "</s>"},
        "pad_token": None,
        "extra_special_tokens": {"image_token": "<i>"},
        "added_tokens_decoder": {"7": {"content": "</s>", "special": True}, "x": {"content": "no id"}},
    }
    declared = Declared(
        files_of(
            {
                "tokenizer_config.json": config,
                "special_tokens_map.json": {"additional_special_tokens": ["<a>", {"content": "<b>"}, 3]},
                "added_tokens.json": {"<a>": 8, "<b>": True},
                "config.json": {"tokenizer_class": "T"},
            }
        )
    )
    assert declared.special == {"tokenizer_config.json": {"bos_token": "", "eos_token": "</s>"}}
    assert declared.listed_special == {"tokenizer_config.json": ("<i>",), "special_tokens_map.json": ("<a>", "<b>")}
    assert [token.id for table in declared.added.values() for token in table] == [7, 8]
    assert declared.locate("</s>").keys == ("added_tokens_decoder", "7", "content")
    assert declared.locate("<i>").keys == ("extra_special_tokens", "image_token")
    assert declared.tokenizer_class == ("T", Location("config.json", 2))


@pytest.mark.parametrize("embedded", ["c", {"default": "c"}, [{"name": "default", "template": "c"}]])
def test_templates_in_order_of_precedence(files_of, embedded):
    contents = {
        "chat_template.json": {"chat_template": "d"},
        "tokenizer_config.json": {"chat_template": embedded},
        "additional_chat_templates/rag.jinja": "b",
        "chat_template.jinja": "a\r\n",
    }
    found = [(template.name, template.source) for template in Declared(files_of(contents)).templates]
    assert found == [("default", "a\n"), ("rag", "b"), ("default", "c"), ("default", "d")]


def test_values_of_any_type_give_answers_of_the_right_type(files_of):
    chance = random.Random(0)
    keys = "model vocab added_tokens added_tokens_decoder 1 id content eos_token extra_special_tokens chat_template"
    keys += " name template auto_map AutoTokenizer tokenizer_class model_type target_lang"
    names = ["tokenizer.json", "tokenizer_config.json", "config.json", "vocab.json", "added_tokens.json"]

    def junk(depth):
        kind = chance.randrange(3) if depth else 0
        if kind == 1:
            return [junk(depth - 1) for _ in range(chance.randrange(3))]
        return table(depth - 1) if kind else chance.choice([None, True, 1, 0.5, "", "a", "..", "\0"])

    def table(depth):
        return {key: junk(depth) for key in chance.sample(keys.split(), 9)}

    for _ in range(60):
        files = files_of({name: table(3) for name in names})
        declared, code = Declared(files), Code(files)
        texts = [text for roles in declared.special.values() for text in roles.values()]
        texts += [token.text for tokens in declared.added.values() for token in tokens]
        texts += [text for listed in declared.listed_special.values() for text in listed]
        assert all(isinstance(text, str) and declared.locate(text).line for text in texts)
        assert all(type(id) is int for pieces in declared.vocabularies.values() for id in pieces.values())
        assert all(isinstance(template.source, str) for template in declared.templates)
        assert all(name.endswith(".py") for name in code.missing)
        assert (code.split_pattern, code.default_special_tokens) == (None, ())
