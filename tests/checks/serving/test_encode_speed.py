from support import tiny
from support.auditing import kinds, run_check
from support.overriding import overriding

# The class gets a clock of its own, so that no test is timed.
CLOCK = """
def _tokenize(self, text, **flags):
    clock = __import__("time")
    now = clock.process_time()
    clock.process_time = lambda: now + {seconds}
    return super()._tokenize(text)
"""


def test_it_needs_deep(tmp_path):
    assert run_check("encode-speed", tiny.byte_level(tmp_path)).status == "skip"


def test_a_slow_class_is_a_warning(tmp_path):
    result = run_check("encode-speed", overriding(tmp_path, CLOCK.format(seconds=50)), deep=True)
    assert kinds(result) == {"slow-path": "warning"}


def test_a_quick_class_is_only_measured(tmp_path):
    result = run_check("encode-speed", overriding(tmp_path, CLOCK.format(seconds=0.001)), deep=True)
    assert not result.findings
    assert result.measures["characters_per_second"].keys() == {"encode", "call", "batch", "tiktoken"}
