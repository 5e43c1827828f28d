"""Which release of transformers runs a tokenizer that fails under this one."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from tokaudit.core.errors import Blocked
from tokaudit.programs.failure import Failure
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.source.files.folder import Files

LAST_OF_4 = "4.57.6"
OLDEST = "4.33.3"
"""The oldest release that workers are tested on. It is also the last before 4.34 reworked tokenizers."""
_SAMPLE = "Hello world"
_STAMPED = ("tokenizer_config.json", "config.json", "generation_config.json")
_PADDING_SIDE = re.compile(r"_pad\(\) got an unexpected keyword argument 'padding_side'")
_NOT_YET_SET = re.compile(r"has no attribute|'property' object")
_NO_CLASS = re.compile(r"Couldn't instantiate the backend tokenizer|Unrecognized model")
_IMPORT_GONE = re.compile(r"cannot import name '\w+' from 'transformers[.']|No module named 'transformers\.")
_INTERFACE = ("AttributeError", "ImportError", "ModuleNotFoundError", "NotImplementedError", "TypeError")
"""The errors that a changed interface gives. A damaged file, a death or a hang is the same under every release."""


def release_advice(failure: Failure, files: Files, installed: str | None, loaded: Mapping[str, Tokenizer]) -> str:
    """`loaded` is the tokenizer under each release that was tried. Only one of those is said to work."""
    for release in sorted(loaded.keys() - {installed}, key=release_numbers, reverse=True):
        if _works(loaded[release]):
            return f"It loads, encodes and decodes under transformers {release}: require that release."
    now = release_numbers(installed or "")
    if now >= (5,) and _NO_CLASS.search(failure.message) and _names_no_class(files):
        return (
            f"transformers {LAST_OF_4} guesses the missing model_type from the repository's name, so it can load "
            'there, but only under a name that holds the type, such as "bert".'
        )
    for release, evidence in _leads(failure, files, now):
        if release != installed and release not in loaded:
            return f"{evidence}, so it may work under {release}: confirm with --transformers {release}."
    return ""


def _leads(failure: Failure, files: Files, now: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    """Releases with the evidence for each, the strongest first."""
    if now >= (4, 45) and _PADDING_SIDE.search(failure.message):
        yield "4.44.2", "transformers passes padding_side to _pad only since 4.45"
    if now >= (4, 34) and _NOT_YET_SET.search(failure.message) and (name := next(_set_too_late(files), None)):
        yield OLDEST, f"The class sets self.{name} after super().__init__(), which reads it since transformers 4.34"
    if failure.cause not in _INTERFACE and "Tokenizer class" not in failure.message:
        return
    for file in _STAMPED:
        stamp = re.fullmatch(r"(\d\.\d{1,3})(\.\d{1,2})(\.?[a-z]+\d*)?", str(files.get(file, "transformers_version")))
        if stamp and release_numbers(stamp[1]) != now[:2]:
            # A development version is on no index, but its series is.
            release = max(stamp[1] if stamp[3] else stamp[0], OLDEST, key=release_numbers)
            yield release, f"{file} was written by transformers {stamp[1]}"
    if now >= (5,) and _IMPORT_GONE.search(failure.message):
        yield LAST_OF_4, "transformers 5 dropped many names that code could import from 4"


def _works(tokenizer: Tokenizer) -> bool:
    with suppress(Blocked):
        (ids,) = tokenizer.path.encode([_SAMPLE], may_fail=True)
        return isinstance(ids, list) and bool(ids) and isinstance(tokenizer.decode([ids], may_fail=True)[0], str)
    return False


def release_numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", release)[:3]))


def _names_no_class(files: Files) -> bool:
    keys = (
        ("config.json", "model_type"),
        *((file, key) for file in _STAMPED for key in ("tokenizer_class", "auto_map")),
    )
    return bool(files.json("config.json")) and not any(files.get(*key) for key in keys)


def _set_too_late(files: Files) -> Iterator[str]:
    """Attributes that a class's vocabulary rests on, and that its constructor sets only after its base's has run."""
    for tree in filter(None, (files.tree(name) for name in files.names if name.endswith(".py"))):
        with suppress(RecursionError, ValueError):
            for kind in (node for node in tree.body if isinstance(node, ast.ClassDef)):
                methods = {node.name: node.body for node in kind.body if isinstance(node, ast.FunctionDef)}
                steps = methods.get("__init__", [])
                base = next((i for i, step in enumerate(steps) if ".__init__(" in ast.unparse(step)), len(steps))
                late = self_attributes(steps[base:], ast.Store) - self_attributes(steps[:base], ast.Store)
                read = self_attributes([*methods.get("get_vocab", []), *methods.get("vocab_size", [])], ast.Load)
                yield from (name[:60] for name in sorted(late & read))


def self_attributes(steps: Iterable[ast.stmt], use: type[ast.expr_context]) -> set[str]:
    """The attributes of `self` that these statements read (`ast.Load`) or set (`ast.Store`)."""
    nodes = (node for step in steps for node in ast.walk(step) if isinstance(node, ast.Attribute))
    return {node.attr for node in nodes if isinstance(node.ctx, use) and getattr(node.value, "id", "") == "self"}
