import pytest

from tokaudit.facts.pieces import piece_text


@pytest.mark.parametrize(
    ("piece", "is_byte_level", "text"),
    [
        *((piece, False, "ing") for piece in ("##ing", "ing</w>", "ing@@")),
        *((piece, False, piece) for piece in ("##", "####", "@@@@", "</w>", "Ġ")),
        ("▁the", False, " the"),
        ("<0x0A>", False, "\n"),
        ("<0xE4>", False, None),
        ("Ġthe", True, " the"),
        ("the</w>", True, "the"),
        ("##a", True, "##a"),
        ("ä¸", True, None),
    ],
)
def test_a_piece_stands_for_its_text(piece, is_byte_level, text):
    assert piece_text(piece, is_byte_level) == text


def test_markers_and_reserved_ids_are_told_from_text(audit_of):
    pieces = ["<s>", "[unused1]", "[control_8]", "<extra_id_0>", "<0x41>", "<>", "▁unused"]
    vocab = audit_of({"vocab.json": {piece: id for id, piece in enumerate(pieces)}}).vocab
    assert [*filter(vocab.is_marker, range(len(pieces)))] == [0, 1, 2, 3]
    assert vocab.reserved == {1, 2}
    assert [*map(vocab.text_of, (4, 6, 7))] == ["A", " unused", None]
