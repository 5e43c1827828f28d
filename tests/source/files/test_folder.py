import pytest

from tokaudit.core.finding import Location

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
CONFLICT = "{\n<<<<<<< HEAD\n1\n=======\n2\n>>>>>>> main\n}"


def test_reads_only_its_own_files(files_of):
    files = files_of({"b.txt": b"x\xff\r\n", "a/c.json": {"k": [1]}})
    assert files.names == ("a/c.json", "b.txt")
    assert files.text("b.txt") == "x\ufffd\r\n"
    assert files.bytes("a/../b.txt") == b""
    assert files.json("a/c.json") is files.json("a/c.json")
    assert files.get("a/c.json", "k", 0) == 1
    assert [files.get("a/c.json", "k", key) for key in (1, -1, "0")] == [None] * 3


def test_locates_the_deepest_key_that_exists(files_of):
    files = files_of({"c.json": '{"x": "b",\n"a": {\n"b":\nnull}}'})
    found = files.locate("c.json", "a", "b", "c")
    assert (found.line, found.keys) == (3, ("a", "b"))
    assert files.locate("c.json", "z") == files.find("c.json", "z") == Location("c.json")
    assert files.find("c.json", "null") == Location("c.json", 4)
    assert files_of({"c.json": '{"a": 1}\n'}).locate("c.json", "a") == Location("c.json", 1)


@pytest.mark.parametrize(
    ("name", "content", "kind", "line", "words"),
    [
        ("tokenizer.model", LFS, "lfs-pointer", 1, "LFS"),
        ("merges.txt", "/annex/objects/SHA256E-s9--00", "lfs-pointer", 1, "annex"),
        ("tokenizer.json", "", "empty", None, "empty"),
        ("config.json", '{\n"a": 1\n"b": 2}', "broken-json", 3, "column 1"),
        ("config.json", "[]", "broken-json", 1, "a list"),
        pytest.param("config.json", "[" * 100_000, "broken-json", None, "deeply", id="deep"),
        pytest.param("config.json", "1" * 5000, "broken-json", None, "number", id="long"),
        ("config.json", CONFLICT, "broken-json", 2, "merge-conflict"),
        ("config.json", "<!DOCTYPE html><html>", "broken-json", 1, "HTML"),
        ("config.json", "\ufeff{}", "byte-order-mark", 1, "byte order mark"),
        ("config.json", "{}".encode("utf-16"), "encoding", 1, "UTF-16"),
        ("config.json", "{}".encode("utf-16-le"), "encoding", 1, "UTF-16"),
        ("vocab.txt", b"a\n\xe9\n", "encoding", 2, "0xE9"),
        ("chat_template.jinja", CONFLICT, "broken-file", 2, "merge-conflict"),
        ("t.py", "x = 1\ndef (", "broken-file", 2, "syntax"),
        ("t.py", "x = 1 + 2\0", "broken-file", None, "null"),
        ("tiktoken.model", "YQ== 0\nYg==\n", "broken-file", 2, "rank"),
        ("spiece.model", b"\n\x7fcut", "broken-file", None, "SentencePiece"),
    ],
)
def test_names_what_a_loader_cannot_read(files_of, name, content, kind, line, words):
    files = files_of({name: content})
    [problem] = files.problems
    assert (problem.kind, problem.file, problem.line) == (kind, name, line)
    assert words in problem.detail
    assert files.json(name) == {}


@pytest.mark.filterwarnings("error")
def test_odd_but_readable_files_are_no_problem(files_of, sentencepiece_model):
    contents = {
        "__init__.py": "",
        "merges.txt": "",
        "modules.json": [],
        "vocab.txt": "<html>\n<<<<<<<\n=======\n>>>>>>>\n",
        "t.py": '\ufeffx = "\\p"',
        "spiece.model": sentencepiece_model,
        "tokenizer.model": "a format of the repository's own",
        "tokenizer_config.json": {"auto_map": ["t.T", None]},
    }
    assert files_of(contents).problems == ()
