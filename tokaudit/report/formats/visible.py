"""Makes hostile text safe to show. Every escape here means the same character in a Python string literal."""

import re

# Python calls these printable, but they draw nothing: fillers, variation selectors and the blank Braille cell.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
# GitHub's runner obeys `::` at the start of a line, after any indentation, and `##[` anywhere.
_COMMAND = re.compile(r"^\s*(:):|##(\[)", re.MULTILINE)
_BYTES = re.compile(r"(\\x[89a-f][0-9a-f])")


def visible(text: str, encoding: str = "utf-8") -> str:
    """`text` on one line, with every character escaped that acts, hides, or is not in `encoding`."""
    if not text.isprintable():
        text = "".join(character if character.isprintable() else escape(character) for character in text)
    text = _BLANK.sub(lambda match: escape(match[0]), text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def exact(text: str, encoding: str = "utf-8") -> str:
    """Like `visible`, for token text: a backslash is doubled, so that no two texts look the same."""
    return visible(text.replace("\\", "\\\\"), encoding)


def exact_piece(text: str, encoding: str = "utf-8") -> str:
    """Like `exact`, for one id's text, in which a byte that is only part of a character is an escape already."""
    parts = _BYTES.split(text)
    return "".join(part if at % 2 else exact(part, encoding) for at, part in enumerate(parts))


def escape(character: str) -> str:
    return character.encode("unicode_escape").decode() if character < " " or character > "~" else _hex(character)


def command_marks(laid_out: str) -> list[int]:
    """The offsets of the characters to escape so that a CI runner finds no command.

    Ask this of finished lines: wrapping and joining can make a command out of harmless parts.
    """
    return [match.start(1 if match[1] else 2) for match in _COMMAND.finditer(laid_out)]


def defused(laid_out: str) -> str:
    """Finished lines, with no command left in them."""
    characters = list(laid_out)
    for offset in command_marks(laid_out):
        characters[offset] = escape(characters[offset])
    return "".join(characters)


def _hex(character: str) -> str:
    return f"\\x{ord(character):02x}"
