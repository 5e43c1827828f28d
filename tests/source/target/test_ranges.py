import os
import signal
import subprocess
import sys

import pytest
from huggingface_hub import constants

from support import hosts
from support.mock_hub import mock_hub, safetensors_header
from support.processes import eventually
from tokaudit.core.errors import Unavailable
from tokaudit.source.target.folder import FolderSource
from tokaudit.source.target.hub import HubSource
from tokaudit.source.target.spec import hub_target

DATA = b"0123456789"
LONG = {f"layer.{number}": (number, 2) for number in range(3000)}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 2)
    with mock_hub(tmp_path / "home") as hub:
        hub.publish("org/name", {"data": DATA, "long.safetensors": safetensors_header(LONG) + bytes(2**20)})
        yield hub


@pytest.fixture
def source(hub):
    return HubSource(hub_target("org/name", None), "org/name")


def test_the_hub_and_a_folder_give_the_same_bytes(source, tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    for start, length in [(0, 10), (2, 3), (9, 1), (8, 2**60), (10, 1), (99, 1), (3, 0)]:
        expected = DATA[start : start + length]
        assert source.read("data", start, length) == FolderSource(tmp_path).read("data", start, length) == expected


@pytest.mark.parametrize("fault", ["drop", "stall", "cut", "short", 500, 522])
def test_a_read_that_fails_is_tried_again(hub, source, fault):
    hub.faults = [("data", fault)]
    assert (source.read("data", 2, 6), hub.waits) == (b"234567", [1])


@pytest.mark.parametrize("fault", ["endless", "elsewhere"])
@pytest.mark.parametrize("start", [0, 2])
def test_a_reply_that_ignores_the_range_is_not_read(hub, source, fault, start):
    hub.faults = [("data", fault)]
    with pytest.raises(Unavailable, match="ignores range requests"):
        source.read("data", start, 3)
    assert not hub.waits


def test_a_refused_range_inside_the_file_is_not_its_end(hub, source):
    hub.faults = [("data", 416)]
    with pytest.raises(Unavailable, match="HTTP 416"):
        source.read("data", 2, 3)


def test_spans_keep_their_order_and_one_refusal_fails_them(hub, source):
    spans = [(start % 10, 1) for start in range(25)]
    assert b"".join(source.read_spans("data", spans)) == (DATA * 3)[:25]
    hub.faults = [("data", "none"), ("data", 403)]
    with pytest.raises(Unavailable, match="HTTP 403"):
        source.read_spans("data", spans)


@hosts.linux_only
def test_ctrl_c_ends_stalled_requests(hub):
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from tokaudit.source.target.hub import HubSource; from tokaudit.source.target.spec import hub_target\n"
        "HubSource(hub_target('org/name', None), 'org/name').read_spans('data', [(0, 1)] * 3)"
    )
    hub.faults = [("data", "none"), ("data", "stall"), ("data", "stall")]
    environment = os.environ | {"HF_HUB_DOWNLOAD_TIMEOUT": "600"}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stderr=subprocess.DEVNULL) as reader:
        assert eventually(lambda: not hub.faults)
        asked = len(hub.requests)
        reader.send_signal(signal.SIGINT)
    # Had it waited until the Hub hung up, it would have asked again.
    assert (reader.returncode, len(hub.requests)) == (-signal.SIGINT, asked)


def test_a_long_header_is_read_once_and_no_further(hub, source):
    hub.sent = 0
    entries = source.tensor_entries("long.safetensors")
    assert source.tensor_entries("long.safetensors") == entries
    assert {name: entry.shape for name, entry in entries.items()} == LONG
    assert hub.sent == len(safetensors_header(LONG))
