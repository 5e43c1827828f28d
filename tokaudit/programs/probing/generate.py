"""Prints seeded random texts as JSON: `python generate.py SEED COUNT`.

It is a process of its own because hypothesis writes to the working directory, and mixes constants from every imported
module into what it generates, which would make a report depend on its caller. It ends when its input does.
"""

import gc
import json
import os
import string
import sys
import threading
from collections.abc import Sequence

from hypothesis import HealthCheck, Phase, __version__, given, seed, settings
from hypothesis import strategies as st


def _span(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


# Listed here: `st.text` first builds a table of all Unicode, which takes longer than the whole search.
EVERYDAY: Sequence[Sequence[str]] = (
    string.ascii_lowercase,
    string.ascii_letters,
    string.digits,
    string.punctuation,
    " ",
    "  \n\n\t\r",
    ("'s", "'T", "'ll", ". ", ", ", "...", "--", "://", "\r\n", " the", "ing"),
    _span(0xC0, 0xFF),
    _span(0x3B1, 0x3C9) + _span(0x430, 0x44F),
    _span(0x5D0, 0x5EA) + _span(0x627, 0x63A) + _span(0x660, 0x669),
    _span(0x905, 0x928) + _span(0x93E, 0x94D) + _span(0xE01, 0xE2E),
    _span(0x3041, 0x3093) + "、。「」" + _span(0x30A1, 0x30F3),
    _span(0x4E00, 0x4EFF),
    _span(0xAC00, 0xACFF),
    _span(0x1F600, 0x1F64F),
)
UNUSUAL: Sequence[Sequence[str]] = (
    _span(0, 0x1F) + _span(0x7F, 0xA0),
    _span(0x300, 0x36F),
    _span(0x2000, 0x202F) + "\u2581\u3000\ufeff\ufffd",
    _span(0xFF01, 0xFF5E),
)


def _texts(alphabets: Sequence[Sequence[str]]) -> st.SearchStrategy[str]:
    def spell(raw: bytes) -> str:
        alphabet = alphabets[raw[0] % len(alphabets)]
        return "".join(alphabet[byte % len(alphabet)] for byte in raw[1:])

    return st.lists(st.binary(min_size=2, max_size=5).map(spell), min_size=2, max_size=12).map("".join)


def generate(start: int, count: int) -> list[str]:
    found: dict[str, None] = {}

    @seed(start)
    @settings(
        max_examples=count // 2,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(_texts(EVERYDAY), _texts([*EVERYDAY, *UNUSUAL]))
    def collect(everyday: str, mixed: str) -> None:
        found.update(dict.fromkeys([everyday.strip(), mixed]))

    collect()
    return [text for text in found if text]


def _exit_with_caller() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_caller, daemon=True).start()
    gc.freeze()  # Spares the collector its walks over all that was imported.
    print(json.dumps({"hypothesis": __version__, "texts": generate(int(sys.argv[1]), int(sys.argv[2]))}, indent=0))
