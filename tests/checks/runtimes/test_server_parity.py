import pytest

from support import servers, tiny
from support.auditing import audit, kinds, run_check
from support.faulty_server import FaultyServer, Rejected
from tokaudit import UsageError
from tokaudit.testing import run_audit

CHECK = "server-parity"


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv("TOKAUDIT_SERVER_TOKEN", raising=False)


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "repo")


@pytest.fixture
def few_texts(monkeypatch):
    monkeypatch.setattr("tokaudit.compare.texts.MOST_SERVED", 40)


def faults(result):
    return {kind: level for kind, level in kinds(result).items() if kind != "not-tested"}


def against(mock, repo):
    with mock:
        return run_check(CHECK, repo, server=mock.url)


def test_it_is_skipped_without_a_server(repo):
    assert run_check(CHECK, repo).status == "skip"
    assert run_check(CHECK, repo.write("tokenizer.json", "{")).status == "skip"


def test_a_server_needs_this_check(repo):
    with FaultyServer(m=repo) as mock, pytest.raises(UsageError, match=f"Select {CHECK}"):
        run_audit(repo, select=("load",), server=mock.url)


def test_a_server_that_is_down_makes_the_audit_incomplete(repo):
    result = audit(repo, select=(CHECK,), server=f"http://127.0.0.1:{servers.free_ports(1)[0]}")
    assert result.verdict == "incomplete" and "is down" in result.check(CHECK).reason


def test_smg_passes_its_own_tokenizer_and_fails_another(repo, tmp_path):
    other = tiny.byte_level(tmp_path / "other")
    with other.edit("tokenizer.json") as data:
        data["model"]["merges"].pop()
        data["model"]["merges"].pop(0)
    with servers.smg(repo) as url:
        same, different = (run_check(CHECK, each, server=url) for each in (repo, other))
    assert (same.status, kinds(same)) == ("pass", {"not-tested": "note"})
    assert same.measures["server"] == "SMG" and "add_special_tokens" in same.measures["not_tested"]
    assert "add_special_tokens" in same.findings[0].message
    assert (different.status, faults(different)) == ("fail", {"different-ids": "error"})
    witness = different.findings[0].witness
    assert len(witness.text) <= 4 and witness.results["server"] != witness.results["call"]


def test_llama_server_passes_and_its_faults_are_found(repo, tmp_path):
    with servers.llama_server(servers.one_layer_model(repo, tmp_path / "sound.gguf")) as url:
        sound = run_check(CHECK, repo, server=url)
    assert (sound.status, faults(sound)) == ("pass", {})
    assert (sound.measures["server"], sound.measures["not_tested"]) == ("llama-server", ["streaming"])

    model = servers.one_layer_model(repo, tmp_path / "faulty.gguf", pre="qwen2", add_bos=True)
    rows = len(repo.vocabulary())
    with servers.llama_server(model) as url:
        faulty = run_check(CHECK, repo, server=url, vocab_size=rows + 2)
    assert faults(faulty) == dict.fromkeys(["different-framing", "different-ids", "decode-fails"], "error")
    assert next(f.subjects for f in faulty.findings if f.kind == "decode-fails") == (str(rows), str(rows + 1))


@pytest.mark.usefixtures("few_texts")
class TestPlantedFaults:
    @pytest.mark.parametrize("build", [tiny.sentencepiece, tiny.wordpiece])
    def test_none_is_found_where_none_is_planted(self, tmp_path, build):
        repo = build(tmp_path)
        assert faults(against(FaultyServer(m=repo), repo)) == {}

    def test_sglang_is_spoken_to_in_its_own_dialect(self, tmp_path):
        class Sglang(FaultyServer):
            def answer(self, route, body):
                if route == "/v1/models":
                    return {"data": [{"id": "m", "owned_by": "sglang"}]}
                if route == "/v1/detokenize":
                    return {"text": self.tokenizers["m"].decode(body["tokens"], body.get("skip_special_tokens", True))}
                return super().answer({"/v1/tokenize": "/tokenize"}.get(route), body)

        repo = tiny.sentencepiece(tmp_path)
        result = against(Sglang(m=repo), repo)
        assert (faults(result), result.measures["server"]) == ({}, "SGLang")

    def test_a_cache_that_forgets_the_flag(self, tmp_path):
        repo, seen = tiny.sentencepiece(tmp_path), {}

        class Caching(FaultyServer):
            def encode(self, tokenizer, text, add):
                return seen.setdefault(text, super().encode(tokenizer, text, add))

        assert faults(against(Caching(m=repo), repo)) == {"stale-cache": "error"}

    def test_a_cache_that_joins_a_prefix_to_the_rest(self, repo):
        seen = {}

        class Caching(FaultyServer):
            def encode(self, tokenizer, text, add):
                start = max((each for each in seen if len(each) > 7 and text.startswith(each)), key=len, default="")
                return seen.setdefault(text, seen.get(start, []) + super().encode(tokenizer, text[len(start) :], add))

        assert faults(against(Caching(m=repo), repo))["prefix-cache"] == "error"

    @pytest.mark.parametrize(("token", "level"), [("<|tool|>", "error"), ("<|reserved_7|>", "warning")])
    def test_a_token_that_the_server_lacks(self, repo, token, level):
        mock = FaultyServer(m=repo)
        repo.add_token(token)
        result = against(mock, repo)
        assert faults(result) == {"control-ids": level} and result.findings[0].subjects == (token,)

    def test_two_ids_that_no_text_reaches_are_swapped(self, repo):
        with repo.edit("tokenizer.json") as data:
            data["model"]["vocab"] |= {"qq": 403, "zzz": 404}
            data["model"]["vocab"] |= {token["content"]: token["id"] for token in data["added_tokens"]}
        repo.set("config.json", vocab_size=405)

        class Swapped(FaultyServer):
            def decode(self, tokenizer, ids):
                return super().decode(tokenizer, [{403: 404, 404: 403}.get(id, id) for id in ids])

        result = against(Swapped(m=repo), repo)
        assert faults(result) == {"different-vocabulary": "error"} and result.findings[0].subjects == ("qq", "zzz")

    def test_spaces_lost_in_decoding(self, repo):
        class Squeezing(FaultyServer):
            def decode(self, tokenizer, ids):
                return super().decode(tokenizer, ids).replace(" ", "")

        assert faults(against(Squeezing(m=repo), repo)) == {"different-text": "error"}

    def test_a_difference_on_edge_text_is_a_warning(self, repo):
        class AfterControl(FaultyServer):
            def encode(self, tokenizer, text, add):
                return super().encode(tokenizer, text.replace("<|im_end|> ", "<|im_end|>"), add)

        assert faults(against(AfterControl(m=repo), repo)) == {"different-ids": "warning"}

    def test_a_difference_in_the_generation_prompt_is_an_error(self, repo):
        class Trimming(FaultyServer):
            def encode(self, tokenizer, text, add):
                return super().encode(tokenizer, text[:-1] if text.endswith("assistant\n<think>\n") else text, add)

        thinking = tiny.CHATML + "{% if add_generation_prompt %}{{ '<think>\\n' }}{% endif %}"
        result = against(Trimming(m=repo), repo.set("tokenizer_config.json", chat_template=thinking))
        assert faults(result) == {"different-ids": "error"}
        assert result.findings[0].witness.text.endswith("<|im_start|>assistant\n<think>\n")

    def test_a_server_that_follows_the_file_is_not_blamed(self, repo):
        with repo.edit("tokenizer.json") as data:
            data["normalizer"] = {"type": "Lowercase"}
        repo.write("tokenization_own.py", OWN_CLASS)
        repo.set("tokenizer_config.json", auto_map={"AutoTokenizer": [None, "tokenization_own.Own"]})
        repo.set("tokenizer_config.json", tokenizer_class="Own")
        with FaultyServer(m=repo) as mock:
            assert faults(run_check(CHECK, repo, server=mock.url, trust_remote_code=True)) == {"follows-file": "note"}

    @pytest.mark.parametrize(("status", "level"), [(500, "error"), (400, "warning")])
    def test_a_text_that_the_server_rejects(self, repo, status, level):
        class Picky(FaultyServer):
            def encode(self, tokenizer, text, add):
                if "<|im_end|>b" in text:
                    raise Rejected(status, "no")
                return super().encode(tokenizer, text, add)

        result = against(Picky(m=repo), repo)
        assert faults(result) == {"encode-fails": level}
        assert result.findings[0].witness.errors == {"server": f"HTTP {status}: no"}

    def test_no_secret_reaches_the_report(self, repo, monkeypatch):
        class Echoing(FaultyServer):
            def decode(self, tokenizer, ids):
                if 300 in ids:
                    raise Rejected(500, f"failed for {self.authorization}")
                return super().decode(tokenizer, ids) + (self.authorization if 64 in ids[1:] else "")

        with Echoing("Bearer t0p-secret", m=repo) as mock:
            url = mock.url.replace("//", "//someone:pass-secret@")
            refused = run_audit(repo, select=(CHECK,), server=url)
            monkeypatch.setenv("TOKAUDIT_SERVER_TOKEN", "t0p-secret")
            result = run_audit(repo, select=(CHECK,), server=url)
        assert refused.verdict == "incomplete" and "refused the credentials" in refused.check(CHECK).reason
        assert faults(result).keys() == {"decode-fails", "different-vocabulary"}
        shown = repr([refused, result])
        assert "Bearer ***" in shown and "secret" not in shown.replace(str(repo), "") and "someone" not in shown


OWN_CLASS = """
from tokenizers import normalizers
from transformers import PreTrainedTokenizerFast


class Own(PreTrainedTokenizerFast):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.backend_tokenizer.normalizer = normalizers.NFC()
"""
