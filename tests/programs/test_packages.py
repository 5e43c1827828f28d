"""A package that this Python lacks is the host's fault, in whatever words the loader says so."""

import importlib.util

import pytest

from support import tiny
from support.auditing import audit, run_check
from support.workers import call
from tokaudit.core.errors import Blocked
from tokaudit.programs.packages import install_advice, module_names

TRYING = "try:\n    import absent_package\nexcept ImportError as error:\n    {}\n"
USE = "\nTinyTokenizer._tokenize = lambda self, text, **_: absent_package.cut(text)"


@pytest.mark.parametrize(
    "code",
    [
        TRYING.format("raise error.__class__('You need a segmenter.')"),
        TRYING.format("raise RuntimeError('No segmenter.') from None"),
        TRYING.format("raise SystemExit(1)"),
        TRYING.format("pass") + "raise RuntimeError('Please install Absent-Package first.')",
        "import importlib.util\nassert importlib.util.find_spec('absent_package'), 'absent_package is not installed'",
    ],
)
def test_any_wording_names_the_package(workers, code):
    assert workers.with_code(code).outcome.missing_packages == ("absent_package",)


@pytest.mark.parametrize(
    "code",
    [
        TRYING.format("1 / 0"),
        TRYING.format("pass") + "{}['absent_package']",
        TRYING.format("pass") + "raise ValueError('The token absent_package is missing.')",
        "raise ImportError('Run `pip install never_imported --index-url x`')",
        "raise ModuleNotFoundError('x', name='x --pre')",
        "raise ModuleNotFoundError('x', name='-rfile')",
        "__import__('winreg' if __import__('os').name == 'posix' else 'pwd')",
    ],
)
def test_other_errors_and_mere_words_name_none(workers, code):
    assert workers.with_code(code).outcome.missing_packages == ()


@pytest.mark.parametrize(
    "code",
    [
        "TinyTokenizer._tokenize = lambda self, text, **_: __import__('absent_package')",
        TRYING.format("absent_package = None") + USE,
        TRYING.format("pass") + USE,
    ],
)
def test_a_package_that_only_a_call_needs_blocks_that_call(workers, code):
    with pytest.raises(Blocked, match=r"If you trust that package: pip install absent_package$"):
        call(workers.with_code(code), "a")


@pytest.mark.parametrize("method", ["_tokenize", "get_vocab"])
def test_it_is_never_a_finding(tmp_path, method):
    code = f"""
_init = TinyTokenizer.__init__
def _then_lack(self, *arguments, **keywords):
    _init(self, *arguments, **keywords)
    self.{method} = lambda *_, **__: __import__("absent_package")
TinyTokenizer.__init__ = _then_lack
"""
    result = audit(tiny.coded(tmp_path).append(tiny.CODE, code), select=("load", "path-agreement"))
    assert (result.verdict, result.findings) == ("incomplete", ())
    assert any("pip install absent_package" in (check.reason or "") for check in result.checks)


@pytest.mark.skipif(bool(importlib.util.find_spec("fugashi")), reason="fugashi is installed.")
def test_mecab_is_named_with_its_dictionary(tmp_path):
    settings = {"word_tokenizer_type": "mecab", "mecab_kwargs": {"mecab_dic": "unidic_lite"}}
    repo = tiny.wordpiece(tmp_path).set("tokenizer_config.json", tokenizer_class="BertJapaneseTokenizer", **settings)
    vocabulary = repo.vocabulary()
    repo.write("vocab.txt", "\n".join(sorted(vocabulary, key=vocabulary.get))).remove("tokenizer.json")
    result = run_check("load", repo.remove("config.json"))
    assert result.status == "blocked" and result.reason.endswith("Run: pip install fugashi unidic-lite")


def test_the_repositorys_own_module_is_no_package(tmp_path):
    repo = tiny.coded(tmp_path).write("own_rules.py", "").append(tiny.CODE, "import own_rules\n")
    assert run_check("load", repo).status == "fail"


def test_only_plain_names_reach_a_command():
    said = ["MeCab", "--pre", "a b", "a;b", "git+https://example.org/x", "../x", "x.whl", "ｘ", "x\n", "os", 1]
    assert install_advice(module_names(said)).endswith("lacks. Run: pip install mecab-python3")
