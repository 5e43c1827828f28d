import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.loading import only, slow_gpt2

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 2104556\n"


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.coded, tiny.sentencepiece, tiny.wordpiece, slow_gpt2])
def test_a_healthy_tokenizer_passes(tmp_path, build):
    result = run_check("load", build(tmp_path))
    assert (result.status, result.findings) == ("pass", ())


@pytest.mark.parametrize("static", [False, True])
def test_pointers_are_one_finding_with_the_remedy(tmp_path, static):
    repo = tiny.sentencepiece(tmp_path).write("tokenizer.json", POINTER).write("tokenizer.model", POINTER)
    finding = only(repo, static=static)
    assert (finding.kind, finding.severity) == ("lfs-pointer", "error")
    assert finding.subjects == ("tokenizer.json", "tokenizer.model") and "git lfs pull" in finding.fix


def test_a_broken_file_and_its_load_error_are_one_finding(tmp_path):
    finding = only(tiny.byte_level(tmp_path).write("tokenizer_config.json", '{\n"a": 1,\n"b" 2}'))
    assert (finding.kind, str(finding.location)) == ("broken-json", "tokenizer_config.json:3")


def test_a_file_that_no_tokenizer_reads_is_a_warning_and_hides_nothing(tmp_path):
    repo = tiny.coded(tmp_path).write("preprocessor_config.json", "{").append(tiny.CODE, "raise ValueError('no')\n")
    assert kinds(run_check("load", repo)) == {"broken-json": "warning", "load-failed": "error"}


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    ("build", "file"),
    [
        (tiny.byte_level, "tokenizer.json"),
        (slow_gpt2, "merges.txt"),
        (slow_gpt2, "vocab.json"),
        (tiny.coded, tiny.CODE),
        (tiny.coded, "tiktoken.model"),
    ],
)
def test_a_missing_file_is_named(tmp_path, build, file, static):
    finding = only(build(tmp_path).remove(file), static=static)
    assert (finding.kind, finding.severity, finding.subjects) == ("missing-file", "error", (file,))


@pytest.mark.parametrize("static", [False, True])
def test_a_byte_tokenizer_needs_no_vocabulary_file(tmp_path, static):
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "ByT5Tokenizer"}')
    assert run_check("load", tmp_path, static=static).status == "pass"


def test_a_small_vocabulary_that_is_whole_passes(tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nc\ng\nt\n")
    assert run_check("load", tmp_path).status == "pass"


def test_an_empty_vocabulary(tmp_path):
    repo = tiny.byte_level(tmp_path)
    with repo.edit("tokenizer.json") as data:
        data["model"].update(vocab={}, merges=[])
    assert kinds(run_check("load", repo)) == {"empty-vocabulary": "error"}


@pytest.mark.parametrize("static", [False, True])
def test_json_that_holds_no_tokenizer(tmp_path, static):
    finding = only(tiny.byte_level(tmp_path).write("tokenizer.json", {}), static=static)
    assert (finding.kind, finding.location.file) == ("broken-file", "tokenizer.json")


def test_an_unknown_class(tmp_path):
    finding = only(tiny.byte_level(tmp_path).set("tokenizer_config.json", tokenizer_class="NoSuchTokenizer"))
    assert (finding.kind, finding.subjects) == ("unknown-class", ("NoSuchTokenizer",))


@pytest.mark.parametrize("statement", ["raise ValueError('no')", "raise SystemExit(4)"])
def test_code_that_raises_is_located(tmp_path, statement):
    repo = tiny.coded(tmp_path).append(tiny.CODE, f"{statement}\n")
    finding = only(repo)
    assert (finding.kind, str(finding.location)) == (
        "load-failed",
        f"{tiny.CODE}:{repo.read(tiny.CODE).count(chr(10))}",
    )


def test_code_that_exits(tmp_path):
    assert only(tiny.coded(tmp_path).append(tiny.CODE, "import os\nos._exit(4)\n")).kind == "load-failed"


def test_code_that_hangs(tmp_path):
    finding = only(tiny.coded(tmp_path).append(tiny.CODE, "while True: pass\n"), timeout=1.5)
    assert finding.kind == "load-failed" and "--timeout" in finding.fix


def test_a_file_that_its_library_rejects(tmp_path):
    finding = only(tiny.byte_level(tmp_path).set("tokenizer.json", pre_tokenizer={"type": "Unheard"}))
    assert (finding.kind, finding.location.file) == ("file-rejected", "tokenizer.json")


def test_refused_code_is_no_pass(tmp_path):
    assert run_check("load", tiny.coded(tmp_path), no_remote_code=True).status == "blocked"


def test_a_vocabulary_that_cannot_be_listed(tmp_path):
    breaking = """
_load = TinyTokenizer.__init__
def load(self, *arguments, **keywords):
    _load(self, *arguments, **keywords)
    self.get_vocab = lambda: 1 / 0
TinyTokenizer.__init__ = load
"""
    result = run_check("load", tiny.coded(tmp_path).append(tiny.CODE, breaking))
    assert kinds(result) == {"vocabulary-fails": "error"}


def test_an_empty_sequence_of_steps_loads(tmp_path):
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", normalizer={"type": "Sequence", "normalizers": []})
    assert run_check("load", repo).status == "pass"
