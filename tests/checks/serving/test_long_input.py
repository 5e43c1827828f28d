import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.overriding import overriding
from tokaudit import Cost
from tokaudit_checks.serving.long_input import LENGTH, Run, _growth


def splitting(path, pattern):
    repo = tiny.byte_level(path)
    with repo.edit("tokenizer.json") as file:
        splits = [
            {"type": "Split", "pattern": {"Regex": each}, "behavior": "Isolated", "invert": False}
            for each in (r"\p{Han}+", pattern)
        ]
        file["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [*splits, file["pre_tokenizer"]]}
    return repo


def test_a_plain_regex_passes(tmp_path):
    result = run_check("long-input", splitting(tmp_path, r"\p{L}+|\s+(?!\S)"))
    assert (result.status, kinds(result)) == ("pass", {})


@pytest.mark.parametrize("select", [("long-input",), ("path-agreement", "long-input")])
def test_a_regex_that_gives_up_is_named_once(tmp_path, select):
    result = audit(splitting(tmp_path, r"(?:\p{L}+\s?)+$"), select=select)
    (finding,) = result.findings
    assert (finding.kind, finding.severity) == ("regex-backtracking", "error")
    assert finding.location.keys == ("pre_tokenizer", "pretokenizers", 1, "pattern", "Regex")
    assert result.check("long-input").status != "pass"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("text", {}),
        ("text[:2000]", {"text-dropped": "error"}),
        ("text[:30_000]", {"text-dropped": "warning"}),
        ("text if len(text) < 3000 else 1 / 0", {"crash:ZeroDivisionError": "error"}),
    ],
)
def test_a_class_with_a_limit(tmp_path, text, expected):
    methods = f"def _tokenize(self, text, **flags):\n    return super()._tokenize({text})"
    assert kinds(run_check("long-input", overriding(tmp_path, methods))) == expected


def test_quadratic_time(tmp_path):
    methods = """
    def _tokenize(self, text, **flags):
        clock = __import__("time")
        now = clock.process_time()
        clock.process_time = lambda: now + (len(text) / 1000) ** 2  # a clock of its own, so that no test is timed
        return super()._tokenize(text)
    """
    assert kinds(run_check("long-input", overriding(tmp_path, methods))) == {"superlinear": "warning"}


@pytest.mark.parametrize("spike", range(4))
def test_one_slow_reading_is_no_finding(spike):
    class Linear:
        readings = 0

        def cost(self, texts, operation):
            self.readings += 1
            return [Cost(len(text) / 1e6 + (self.readings == spike + 1), len(text)) for text in texts]

    assert _growth(Linear(), Run("a"), LENGTH) is None
