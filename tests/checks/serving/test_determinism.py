import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.overriding import overriding

CACHE = """
def encode(self, text, add_special_tokens=True, **flags):
    cache = self.__dict__.setdefault("cache", {{}})
    if ({key}) not in cache:
        cache[{key}] = [1] * add_special_tokens + super().encode(text, **flags)
    return cache[{key}]
"""
STICKY = """
def decode(self, ids, skip_special_tokens=False, **flags):
    self.skips = self.__dict__.get("skips") or skip_special_tokens
    return super().decode(ids, skip_special_tokens=self.skips)
"""
RANDOM = """
def _tokenize(self, text, **flags):
    return super()._tokenize(text + " " * (__import__("os").urandom(1)[0] % 4))
"""
PADS = """
def __call__(self, text, **flags):
    return super().__call__(text, **{"padding": isinstance(text, list), **flags})
"""
SHARED = """
def _tokenize(self, text, **flags):
    self.current = text
    __import__("time").sleep(0.0002)
    return super()._tokenize(self.current)
"""


@pytest.mark.parametrize(
    ("methods", "expected"),
    [
        (CACHE.format(key="text, add_special_tokens, str(flags)"), {}),
        (CACHE.format(key="text, str(flags)"), {"depends-on-history": "error"}),
        (CACHE.format(key="text[:64], add_special_tokens, str(flags)"), {"depends-on-history": "error"}),
        (STICKY, {"depends-on-history": "error"}),
        (RANDOM, {"random-results": "error"}),
        (PADS, {"depends-on-batch": "error"}),
        (SHARED, {"depends-on-threads": "warning"}),
    ],
    ids=["sound-cache", "flag-not-in-key", "prefix-as-key", "sticky-flag", "random", "pads", "shared-state"],
)
def test_a_class_with_state(tmp_path, methods, expected):
    result = run_check("determinism", overriding(tmp_path, methods))
    assert (kinds(result), result.reason) == (expected, None)


def test_dropout_is_left_to_saved_state(tmp_path):
    repo = tiny.byte_level(tmp_path)
    assert run_check("determinism", repo).status == "pass"
    with repo.edit("tokenizer.json") as file:
        file["model"]["dropout"] = 0.3
    assert run_check("determinism", repo).status == "blocked"
