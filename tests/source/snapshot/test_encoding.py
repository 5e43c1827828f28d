"""No test lets tiktoken download: the encodings are a plugin's, on a mock server, or the run is offline."""

import hashlib
import json
import shutil
import sys

import pytest
import tiktoken.registry
import tiktoken_ext
from huggingface_hub import hf_hub_download

from support import tiny
from support.mock_hub import mock_hub
from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.programs.probing.snippets import standalone
from tokaudit.source.files.code import Code
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.folder import Files
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.target.spec import parse_target

PATTERN = r" ?\w+|\W"
PLUGIN = """
from tiktoken.load import load_tiktoken_bpe

def tiny():
    ranks = load_tiktoken_bpe({url!r})
    return dict(name="tiny", pat_str={pattern!r}, mergeable_ranks=ranks, special_tokens={{"<|end|>": len(ranks)}})

ENCODING_CONSTRUCTORS = dict(tiny=tiny)
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the ranks of the encoding `tiny`, which a real plugin registers."""
    tiny.coded(tmp_path / "repo")
    with mock_hub(tmp_path / "home") as server:
        server.publish("org/name", {"ranks": (tmp_path / "repo" / "tiktoken.model").read_bytes()})
        url = f"{server.url}/org/name/resolve/main/ranks"
        (tmp_path / "tiny_plugin.py").write_text(PLUGIN.format(url=url, pattern=PATTERN))
        monkeypatch.setattr(tiktoken_ext, "__path__", [*tiktoken_ext.__path__, str(tmp_path)])
        monkeypatch.setattr(tiktoken.registry, "ENCODING_CONSTRUCTORS", None)
        monkeypatch.setattr(tiktoken.registry, "ENCODINGS", {})
        monkeypatch.setitem(tiktoken.model.MODEL_PREFIX_TO_ENCODING, "tiny-chat-", "tiny")
        monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        tiktoken.registry._available_plugin_modules.cache_clear()
        yield server
    tiktoken.registry._available_plugin_modules.cache_clear()
    sys.modules.pop("tiktoken_ext.tiny_plugin", None)


def take(text, **options):
    with take_snapshot(parse_target(text, Options(**options)), Options(**options)) as snapshot:
        return snapshot


@pytest.mark.parametrize("name", ["tiny", "tiny-chat-2030"])
def test_an_encoding_or_a_model_gives_files_that_a_snippet_rebuilds(server, name):
    target = parse_target(f"tiktoken:{name}", Options())
    with take_snapshot(target, Options()) as snapshot:
        declared = Declared(files := Files(snapshot.folder))
        assert files.names == ("encoding.json", "tiny.tiktoken") and Code(files).split_pattern == PATTERN
        assert declared.base["Ġthe"] == tiktoken.get_encoding("tiny").encode_single_token(" the")
        assert [(t.id, t.text, t.special) for t in declared.added["encoding.json"]] == [(400, "<|end|>", True)]
        exec(standalone("folder", target, snapshot), names := {})
        assert all((names["folder"] / file).read_bytes() == files.bytes(file) for file in files.names)


def test_offline_reads_only_the_cache(server):
    with pytest.raises(Unavailable, match="ranks is not in tiktoken's cache"):
        take("tiktoken:tiny", offline=True)
    assert not server.requests
    online = take("tiktoken:tiny")
    tiktoken.registry.ENCODINGS.clear()
    assert take("tiktoken:tiny", offline=True).hashes == online.hashes and len(server.requests) == 1


def test_a_failed_download_names_the_remedy(server):
    server.refusals["ranks"] = 503, None
    with pytest.raises(Unavailable, match=r"HTTP 503.*TIKTOKEN_CACHE_DIR"):
        take("tiktoken:tiny")
    server.stop()
    with pytest.raises(Unavailable, match=r"could not download the ranks of tiny \(ConnectionError"):
        take("tiktoken:tiny")


@pytest.mark.parametrize(("name", "said"), [("o200k", "Did you mean tiktoken:o200k_base"), ("org/name", "cl100k_base")])
def test_an_unknown_name_is_never_looked_for_on_the_hub(server, name, said):
    with pytest.raises(Unavailable, match=f"no encoding or model named {name}.*{said}"):
        take(f"tiktoken:{name}")
    assert not server.requests


def test_bad_usage():
    for text, options in [("tiktoken:", {}), ("tiktoken:gpt2", {"revision": "v2"})]:
        with pytest.raises(UsageError):
            parse_target(text, Options(**options))


@pytest.mark.hub
def test_openais_own_encoding_from_a_filled_cache(tmp_path, monkeypatch):
    """The Hub's two files are OpenAI's, byte for byte. tiktoken names a cached file by the hash of its address."""
    for theirs, name in [("vocab.bpe", "merges.txt"), ("encoder.json", "vocab.json")]:
        address = f"https://openaipublic.blob.core.windows.net/gpt-2/encodings/main/{theirs}"
        cached = tmp_path / hashlib.sha1(address.encode()).hexdigest()
        shutil.copyfile(hf_hub_download("openai-community/gpt2", name), cached)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    options = Options(offline=True)
    with take_snapshot(parse_target("tiktoken:gpt-2", options), options) as snapshot:
        declared = Declared(Files(snapshot.folder))
        added = {token.text: token.id for token in declared.added["encoding.json"]}
        assert declared.base_file == "gpt2.tiktoken" and declared.base | added == json.loads(cached.read_bytes())
