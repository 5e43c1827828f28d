import pytest

from support.command import tokaudit
from support.mock_hub import mock_hub, safetensors_header
from tokaudit.core.errors import Unavailable
from tokaudit.source.target import backoff
from tokaudit.source.target.hub import HubSource
from tokaudit.source.target.spec import hub_target


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "home") as hub:
        hub.publish("org/name", {"a.json": "0123456789", "model.safetensors": safetensors_header({"wte": (7, 2)})})
        yield hub


def opened():
    return HubSource(hub_target("org/name", None), "org/name")


@pytest.mark.parametrize(
    ("status", "headers", "waits"),
    [
        (503, {}, [1, 2]),
        (429, {"Retry-After": "7"}, [8, 8]),
        (429, {"Retry-After": "soon"}, [1, 2]),
        (429, {"RateLimit": '"api";r=0;t=55', "Retry-After": "7"}, [56, 56]),
        (500, {"RateLimit": '"api";r=90;t=55'}, [1, 2]),
    ],
)
def test_a_listing_waits_as_the_hub_asks(hub, status, headers, waits):
    hub.hiccups = [("GET", "/api/models/", status, headers)] * 2
    assert "a.json" in opened().files
    assert hub.waits == waits


@pytest.mark.parametrize(("method", "path"), [("GET", "/api/models/"), ("GET", "tokenizer.json")])
def test_a_wait_for_the_rate_limit_is_shown(hub, method, path):
    """The second wait is the client's own, where it has one."""
    hub.publish("org/name", {"tokenizer.json": "{}"})
    hub.hiccups = [(method, path, 429, {"RateLimit": '"api";r=0;t=1'})]
    said = tokaudit("check", "org/name", "--static").stderr
    assert said == "tokaudit: The Hub's rate limit was reached. Trying again in 2 s.\n"


@pytest.mark.parametrize("status", [429, 502])
def test_ranges_and_headers_are_asked_for_again(hub, status):
    hub.hiccups = [("GET", name, status, {}) for name in ("a.json", "model.safetensors")]
    source = opened()
    assert source.read("a.json", 2, 3) == b"234"
    assert {name: entry.shape for name, entry in source.tensor_entries("model.safetensors").items()} == {"wte": (7, 2)}
    assert hub.waits == [1, 1]


def test_a_download_is_asked_for_again(hub, tmp_path):
    hub.hiccups = [("HEAD", "a.json", 429, {}), ("GET", "a.json", 503, {})]
    opened().copy("a.json", tmp_path / "copy")
    assert (tmp_path / "copy").read_text() == "0123456789" and not hub.hiccups


@pytest.mark.parametrize(
    ("status", "headers", "waits"), [(429, {}, [1, 2, 4, 8, 8]), (429, {"Retry-After": "86400"}, []), (403, {}, [])]
)
def test_it_gives_up(hub, status, headers, waits):
    hub.hiccups = [("GET", "/api/models/", status, headers)] * 9
    with pytest.raises(Unavailable, match=f"HTTP {status}"):
        opened()
    assert hub.waits == waits and len(hub.hiccups) == 8 - len(waits)


def test_the_clients_own_retries_are_not_multiplied(hub, monkeypatch):
    monkeypatch.setattr(backoff, "monotonic", iter([0, 23]).__next__)
    hub.refusals = {"/api/models/": (503, None)}
    with pytest.raises(Unavailable, match="HTTP 503"):
        opened()
    assert not hub.waits
