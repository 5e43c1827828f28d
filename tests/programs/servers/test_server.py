import time

import pytest

from support import tiny
from support.faulty_server import FaultyServer, Rejected
from support.servers import free_ports
from tokaudit import Blocked, Options, Server, UsageError

TOKEN = "TOKAUDIT_SERVER_TOKEN"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.delenv(TOKEN, raising=False)
    return tiny.sentencepiece(tmp_path)


def refusal(url, **options):
    with pytest.raises((Blocked, UsageError)) as caught, Server(Options(server=url, **options)) as server:
        server.decode(server.encode("Hi"))
    return str(caught.value)


@pytest.mark.parametrize("suffix", ["", "/", "/v1"])
def test_vllm_is_detected_and_spoken_to(repo, suffix):
    with FaultyServer(m=repo) as mock, Server(Options(server=mock.url + suffix)) as server:
        ids = server.encode("the dog")
        assert (server.name, server.model, server.url) == ("vLLM", "m", mock.url)
        assert server.encode("the dog", add_special_tokens=True) == [repo.id_of("<s>"), *ids]
        assert server.decode(ids) == "the dog"


def test_one_of_several_models_must_be_named(repo, tmp_path):
    other = tiny.byte_level(tmp_path / "other")
    with FaultyServer(one=repo, two=other) as mock:
        assert "one and two. Name one with --server-model" in refusal(mock.url)
        assert "no model 'three'" in refusal(mock.url, server_model="three")
        with Server(Options(server=mock.url, server_model="two")) as server:
            assert server.encode("<|im_end|>") == [other.id_of("<|im_end|>")]


@pytest.mark.parametrize(
    "shape",
    [
        "u:secret@{}",
        "ftp://u:secret@{}",
        "http://{}/?key=secret",
        "http://{}x",
        "http://u:secret@",
        "http://{}/secret@",
    ],
)
def test_a_bad_url_is_explained_and_not_repeated(repo, shape):
    with FaultyServer(m=repo) as mock:
        said = refusal(shape.format(mock.url.removeprefix("http://")))
    assert "--server takes a URL" in said and "secret" not in said and not mock.routes


def test_credentials_are_sent_and_never_repeated(repo, monkeypatch):
    with FaultyServer("Basic dXNlcjpzZUBjcmV0", m=repo) as mock:
        assert "wants a token" in refusal(mock.url)
        with Server(Options(server=mock.url.replace("//", "//user:se%40cret@"))) as server:
            assert server.encode("Hi") and server.url == mock.url
            assert server.redact("se@cret dXNlcjpzZUBjcmV0") == "*** ***"
        for token, expected in [("wrong-secret", "refused the credentials"), ("two\nsecret", "token alone")]:
            monkeypatch.setenv(TOKEN, token)
            assert expected in (said := refusal(mock.url)) and "secret" not in said


def test_a_server_that_is_down_blocks():
    assert "is down" in refusal(f"http://127.0.0.1:{free_ports(1)[0]}")


def test_a_redirect_is_not_followed(repo):
    class Moved(FaultyServer):
        def respond(self, handler, body):
            handler.wfile.write(f"HTTP/1.1 307 -\r\nLocation: {real.url}\r\nContent-Length: 0\r\n\r\n".encode())

    with FaultyServer(m=repo) as real, Moved() as moved:
        assert "redirects" in refusal(moved.url)
    assert not real.routes


def test_a_proxy_in_the_environment_is_not_used(repo, monkeypatch):
    with FaultyServer(m=repo) as mock, FaultyServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        with Server(Options(server=mock.url)) as server:
            assert server.encode("Hi") and not proxy.routes


def test_a_reply_that_trickles_in_is_given_up(repo):
    class Slow(FaultyServer):
        def respond(self, handler, body):
            for byte in b"HTTP/1.1 200 OK\r\nX: " + b"x" * 500:
                handler.wfile.write(bytes([byte]))
                time.sleep(0.02)

    with Slow() as mock:
        assert "did not answer within 0.2 s" in refusal(mock.url, timeout=0.2)


def test_a_connection_that_the_server_closed_is_opened_again(repo):
    class Closing(FaultyServer):
        def respond(self, handler, body):
            super().respond(handler, body)
            handler.close_connection = True

    with Closing(m=repo) as mock, Server(Options(server=mock.url)) as server:
        assert server.decode(server.encode("Hi")) == "Hi"


@pytest.mark.parametrize(
    ("route", "reply", "expected"),
    [
        ("/v1/models", {"data": [3, {"id": "m", "owned_by": ["vllm"]}]}, "give that to --command"),
        ("/v1/models", Rejected(503, "Loading model"), "not ready (HTTP 503: Loading model)"),
        ("/v1/tokenizers", {"tokenizers": []}, "has no tokenizer loaded"),
        ("/tokenize", {"tokens": [True]}, "without a list of ids"),
        ("/tokenize", {"tokens": [1] * 1000}, "without a list of ids"),
        ("/tokenize", [], "without a list of ids"),
        ("/tokenize", "x" * 4_000_000, "over 4,000,000 bytes"),
        ("/tokenize", Rejected(404, "\x1b[2J"), "does not serve /tokenize (HTTP 404: ?[2J)"),
        ("/tokenize", Rejected(429, "slow down"), "busy"),
        ("/detokenize", {"prompt": None}, "without the text of the ids"),
    ],
    ids=range(10),
)
def test_a_reply_that_is_no_answer_blocks(repo, route, reply, expected):
    class Odd(FaultyServer):
        def answer(self, asked, body):
            if asked == route and isinstance(reply, Rejected):
                raise reply
            return reply if asked == route else super().answer(asked, body)

    with Odd(m=repo) as mock:
        assert expected in refusal(mock.url)


@pytest.mark.parametrize(("limit", "value", "sent"), [("REQUESTS", 3, 3), ("SECONDS", 0, 0)])
def test_requests_are_bounded(repo, monkeypatch, limit, value, sent):
    monkeypatch.setattr(f"tokaudit.programs.servers.server.{limit}", value)
    with FaultyServer(m=repo) as mock:
        assert "has had its limit" in refusal(mock.url)
    assert len(mock.routes) == sent
