"""Messages between the parent and a worker: a length, then that many bytes of JSON."""

import json
import re
import socket
import struct
from array import array
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from typing import Any

LENGTH = struct.Struct("!Q")
REGEX_LIMIT = re.compile(
    r"retry-limit-in-|match-stack limit|BacktrackLimitExceeded|Max (?:limit for backtr|stack size)|StackOverflow"
)
"""How Oniguruma and fancy-regex say that they gave up on a text."""
POSITION = struct.Struct("!q")
"""The index of the input that a worker is on. It lives in a shared file, so it outlasts a crash."""
MAX_MESSAGE_BYTES = 256 * 2**20


def send(channel: socket.socket, message: object, waiting: Callable[[], None] = lambda: None) -> None:
    """`waiting` is called while the other side does not read, and may raise to give up. Bytes are JSON already."""
    body = message if isinstance(message, bytes) else json.dumps(message, separators=(",", ":")).encode("ascii")
    rest = memoryview(LENGTH.pack(len(body)) + body)
    while rest:
        try:
            rest = rest[channel.send(rest) :]
        except TimeoutError:
            waiting()


def receive(channel: socket.socket, waiting: Callable[[], None] = lambda: None) -> Any:
    """The next message. `waiting` is called between reads and may raise to give up.

    Raises EOFError when the other side is gone, and ValueError when it sends anything but a message.
    """
    (length,) = LENGTH.unpack(_read(channel, LENGTH.size, waiting))
    if length > MAX_MESSAGE_BYTES:
        raise ValueError(f"a message of {length:,} bytes is past the limit of {MAX_MESSAGE_BYTES:,}")
    try:
        return json.loads(_read(channel, length, waiting))
    except RecursionError:
        raise ValueError("a message is nested too deeply") from None


def packed(ids: list[int]) -> str:
    """Millions of ids cross in a fifth of the time that JSON's numbers take."""
    return b2a_base64(array("I", ids), newline=False).decode()


def unpacked(ids: str) -> list[int]:
    """Raises ValueError for what `packed` did not give."""
    return array("I", a2b_base64(ids)).tolist()


def _read(channel: socket.socket, count: int, waiting: Callable[[], None]) -> bytearray:
    data = bytearray()
    while len(data) < count:
        waiting()
        try:
            chunk = channel.recv(min(count - len(data), 2**20))
        except TimeoutError:
            continue
        except ConnectionError:
            raise EOFError from None
        if not chunk:
            raise EOFError
        data += chunk
    return data
