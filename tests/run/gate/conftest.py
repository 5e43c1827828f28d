import pytest

from support import tiny


@pytest.fixture
def stray(tmp_path, monkeypatch):
    """A tokenizer with one token past its table, in a working directory of its own."""
    monkeypatch.chdir(tmp_path)
    repo = tiny.byte_level(tmp_path / "model")
    repo.add_token("<|one|>", grow=False)
    return repo


@pytest.fixture(params=["utf-8-sig", "utf-16", "utf-16-be", "crlf", "blank-lines"])
def resave(request):
    """Saves a file again as an editor on another system would."""

    def save(path):
        text = path.read_text("utf-8")
        edited = {"crlf": text.replace("\n", "\r\n"), "blank-lines": "\n" + text.replace("\n", "\n \n")}
        path.write_bytes(edited[request.param].encode() if request.param in edited else text.encode(request.param))

    return save
