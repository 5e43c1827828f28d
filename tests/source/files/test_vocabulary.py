from tokenizers.pre_tokenizers import ByteLevel

from tokaudit.source.files.vocabulary import byte_spelling, spelled_bytes


def test_the_spelling_is_that_of_tokenizers():
    text = "".join(map(chr, range(0x200))) + "中😀"
    [(expected, _)] = ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(text)
    assert byte_spelling(text.encode()) == expected
    assert set(byte_spelling(bytes(range(256)))) == set(ByteLevel.alphabet())


def test_every_byte_comes_back():
    assert spelled_bytes(byte_spelling(bytes(range(256)))) == bytes(range(256))


def test_text_outside_the_alphabet_spells_nothing():
    assert [spelled_bytes(text) for text in ("a b", "中", "\ud800", "")] == [None, None, None, b""]
