"""The command that installs the modules which a worker lacks. The worker may lie about their names."""

import re
import sys
from collections.abc import Iterable, Sequence

MOST_NAMES = 8
_MODULE = re.compile(r"[A-Za-z]\w{0,40}", re.ASCII)
_WELL_KNOWN = """emoji fugashi ipadic jieba nltk numpy pandas phonemizer pypinyin pythainlp regex rhoknp rjieba
    sacremoses scipy sentencepiece spacy tiktoken torch torchvision unidic uroman"""
_DISTRIBUTIONS = {name: name for name in _WELL_KNOWN.split()} | {
    "Levenshtein": "python-Levenshtein",
    "MeCab": "mecab-python3",
    "Mykytea": "kytea",
    "PIL": "pillow",
    "cv2": "opencv-python",
    "g2p_en": "g2p-en",
    "google": "protobuf",
    "sklearn": "scikit-learn",
    "sudachipy": "sudachipy sudachidict-core",
    "unidic_lite": "unidic-lite",
    "yaml": "pyyaml",
}
"""Module -> what to install, for the packages that tokenizers are known to use."""


def module_names(said: Iterable[object]) -> tuple[str, ...]:
    """Those that a package could provide: never a flag, a path, an address or a part of Python itself."""
    names = (name for name in said if isinstance(name, str) and _MODULE.fullmatch(name))
    return tuple(dict.fromkeys(name for name in names if name not in sys.stdlib_module_names))[:MOST_NAMES]


def install_advice(modules: Sequence[str]) -> str:
    command = f"pip install {' '.join(_DISTRIBUTIONS.get(name, name) for name in modules)}"
    lack = f"The tokenizer needs {', '.join(modules)}, which this Python lacks."
    if unknown := [name for name in modules if name not in _DISTRIBUTIONS]:
        return f"{lack} Anyone may own the name {' or '.join(unknown)} on PyPI. If you trust that package: {command}"
    return f"{lack} Run: {command}"
