import pytest

from support import tiny
from support.auditing import kinds, run_own
from tokaudit import Blocked, Need, Skip, answered, check, error, show, warning

BREAK = """
_tokenize = TinyTokenizer._tokenize
TinyTokenizer._tokenize = lambda self, text, **_: {effect} if {condition} else _tokenize(self, text)
"""


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path)


def ending(how, level=warning):
    @check("own")
    def own(audit):
        yield level("kind", "Wrong.", fix="Mend it.", script="print(1)")
        if how:
            raise how

    return own


@check("encodes", needs=[Need.TOKENIZER])
def encodes(audit):
    texts = ["one", "two", "a boom here"]
    audit.measure(answered=len(list(answered(texts, audit.tokenizer.path.encode(texts)))))


@pytest.mark.parametrize(
    ("how", "status"), [(None, "pass"), (Blocked("No."), "blocked"), (KeyError("x"), "error"), (SystemExit(), "error")]
)
def test_findings_are_kept_however_a_check_ends(repo, how, status):
    (result,) = run_own([ending(how)], repo, static=True)
    assert (result.status, len(result.findings)) == (status, 1)


def test_a_finding_at_the_threshold_fails_even_a_blocked_check(repo):
    assert run_own([ending(Blocked("No."), error)], repo, static=True)[0].status == "fail"
    assert run_own([ending(None)], repo, static=True, fail_on="warning")[0].status == "fail"


def test_skips(repo):
    @check("absent")
    def absent(audit):
        raise Skip("Nothing to see.")

    assert [result.status for result in run_own([absent, encodes], repo, static=True)] == ["skip", "skip"]


def test_a_check_that_fell_back_on_the_files_does_not_pass(tmp_path):
    @check("counts")
    def counts(audit):
        audit.measure(tokens=len(audit.vocabulary))

    (result,) = run_own([counts], tiny.coded(tmp_path), no_remote_code=True)
    assert result.status == "blocked" and result.measures["tokens"] > 256


@pytest.mark.parametrize(
    ("effect", "kind", "witness"),
    [
        ("1 / 0", "crash:ZeroDivisionError", "boom"),
        ("__import__('os').abort()", "crash", "a boom here"),
        ("exec('while True: pass')", "hang", "a boom here"),
    ],
)
def test_a_failure_is_one_finding_in_the_whole_audit(tmp_path, monkeypatch, effect, kind, witness):
    # Not --timeout, which would also cut short a load on a busy machine.
    monkeypatch.setattr("tokaudit.programs.engine.INPUT_SECONDS", 2 if kind == "hang" else 60)
    repo = tiny.coded(tmp_path).append(tiny.CODE, BREAK.format(effect=effect, condition="'boom' in text"))
    first, second = run_own([encodes, encodes], repo)
    assert (kinds(first), first.findings[0].witness.text) == ({kind: "error"}, witness)
    assert not second.findings


def test_a_check_whose_inputs_all_fail_does_not_pass(tmp_path):
    repo = tiny.coded(tmp_path).append(tiny.CODE, BREAK.format(effect="1 / 0", condition="True"))
    assert [result.status for result in run_own([encodes, encodes], repo)] == ["fail", "blocked"]


@check("hopeful", needs=[Need.TOKENIZER], headline=lambda measures: "nothing is lost")
def hopeful(audit):
    audit.tokenizer.path.encode(["one", "two"], may_fail=True)
    audit.measure(lost=0)


def test_a_tokenizer_that_always_raises_has_one_error_and_no_measure(tmp_path):
    effect = "(1 / 0 if text != 'two' else {}[text])"
    repo = tiny.coded(tmp_path).append(tiny.CODE, BREAK.format(effect=effect, condition="True"))
    results = run_own([hopeful, encodes, hopeful], repo)
    assert [each.status for each in results] == ["fail", "blocked", "blocked"]
    (finding,) = (finding for each in results for finding in each.findings)
    assert "raises on every text" in finding.message
    assert not any(each.measures or each.headline for each in results)


def test_a_finding_that_only_shows_that_failure_is_left_out(tmp_path):
    @check("misled")
    def misled(audit):
        if not isinstance(audit.loaded.path.encode(["one"], may_fail=True)[0], list):
            yield warning("no-ids", "It has no ids.", fix="Add some.", witness=show("one", audit.loaded.path))

    repo = tiny.coded(tmp_path).append(tiny.CODE, BREAK.format(effect="1 / 0", condition="True"))
    first, second = run_own([misled, encodes], repo)
    assert (first.status, kinds(first), kinds(second)) == ("blocked", {}, {"crash:ZeroDivisionError": "error"})


def test_a_tokenizer_that_takes_only_its_own_alphabet_does_not_always_raise(tmp_path):
    condition = "text in ('Hello', 'a', '1', 'The cat sat.', '中文', 'one')"
    repo = tiny.coded(tmp_path).append(tiny.CODE, BREAK.format(effect="1 / 0", condition=condition))
    (result,) = run_own([encodes], repo)
    assert "raises on an input" in result.findings[0].message
    assert result.measures == {"answered": 2, "failed_inputs": 1}


def test_a_decoder_that_always_raises_is_told_so(tmp_path):
    @check("decodes", needs=[Need.TOKENIZER])
    def decodes(audit):
        audit.tokenizer.roundtrip(["one"])

    repo = tiny.coded(tmp_path).append(tiny.CODE, "TinyTokenizer._decode = lambda self: ''\n")
    assert "so it decodes nothing" in run_own([decodes], repo)[0].findings[0].message


@pytest.mark.parametrize(("how", "headline"), [(None, "all is well"), (Blocked("No."), None), (KeyError(), None)])
def test_only_a_check_that_ran_to_its_end_has_a_headline(repo, how, headline):
    @check("own", headline=lambda measures: "all is well")
    def own(audit):
        if how:
            raise how

    assert run_own([own], repo, static=True)[0].headline == headline
