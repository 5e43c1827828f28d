"""Work that an engine does before it is asked."""

import pytest

from support import tiny
from support.workers import OBEDIENT, call
from tokaudit.programs import engine as engine_module
from tokaudit.programs.engine import Engine
from tokaudit.programs.failure import Failure, LoadFailure
from tokaudit.programs.replies import is_columns, is_text

BROKEN_LISTING = """
def _loaded(self, plain=TinyTokenizer.get_vocab):
    import sys
    if sys._getframe(1).f_code.co_name == "token_ids":
        raise ValueError("no list")
    return plain(self)

TinyTokenizer.get_vocab = _loaded
"""


def like(engine, **timing):
    return Engine(engine.host, engine.library, engine.arguments, engine.readable, **timing)


@pytest.fixture
def engine(workers):
    engine = workers.obedient()
    assert not isinstance(engine.outcome, LoadFailure)
    yield engine
    engine.close()


def test_a_vocabulary_listed_ahead_is_the_same_and_needs_no_worker(engine):
    ahead = like(engine, after=engine, list_ahead=True)
    ahead.close()
    table = ahead.vocabulary()
    assert ahead.scratch is None
    assert list(table.items()) == list(engine.vocabulary().items())
    assert list(table.values()) == sorted(table.values())


def test_a_listing_that_fails_ahead_fails_for_the_one_who_asks(workers):
    plain = workers.with_code(OBEDIENT + BROKEN_LISTING)
    ahead = like(plain, list_ahead=True)
    assert not isinstance(ahead.outcome, LoadFailure)
    assert ahead.vocabulary() == Failure("ValueError: no list")
    plain.close()
    ahead.close()


def test_a_load_goes_ahead_after_one_that_failed(workers, engine):
    later = like(engine, after=workers.with_code("raise ValueError('no')"))
    assert later.outcome == engine.outcome
    later.close()


def test_a_spare_takes_over_without_a_load_and_remembers_nothing(engine, monkeypatch):
    engine.keep_spare()
    done = call(engine, "!type(self).seen = True")
    engine.stop()
    monkeypatch.setattr(engine, "_load", lambda: pytest.fail("It loaded again."))
    assert call(engine, "!assert not hasattr(self, 'seen')") == done


def test_closing_ends_an_unused_spare(engine):
    engine.keep_spare()
    engine.close()
    assert engine.scratch is None
    assert engine.spare.scratch is None


def test_lists_of_ids_are_cut_into_batches_without_loss(workers, monkeypatch):
    engine = workers.pretrained(workers.repo(tiny.coded))
    assert not isinstance(engine.outcome, LoadFailure)
    inputs = [[id] * (id % 4 + 1) for id in range(40, 70)]
    whole = engine.run("decode", inputs, is_text)
    monkeypatch.setattr(engine_module, "MAX_BATCH_UNITS", 5)
    assert engine_module._next_batch(inputs, 0) == inputs[:3]
    assert engine.run("decode", inputs, is_text) == whole
    engine.close()


@pytest.mark.parametrize("reply", [None, "ab", [["a"]], [["a"], []], [[["a"]], [1]], [["a"], [True]], ["a", [1]]])
def test_a_listing_of_another_form_is_refused(reply):
    assert is_columns([["a"], [1]])
    assert not is_columns(reply)
