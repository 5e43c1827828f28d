"""JSON over HTTP to one address, within limits. `http.client` follows no redirect and uses no proxy."""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any

from tokaudit.core.errors import Blocked
from tokaudit.core.server_address import TOKEN_VARIABLE, Address
from tokaudit.programs.failure import Failure

LARGEST_REPLY = 4_000_000
LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Limits:
    requests: int
    seconds: float
    seconds_each: float


@dataclass(frozen=True)
class Reply:
    status: int
    data: Any
    """The body as JSON, or as text where it is none."""

    def get(self, key: str) -> Any:
        return self.data.get(key) if self.status == 200 and isinstance(self.data, dict) else None


class Transport:
    def __init__(self, address: Address, limits: Limits) -> None:
        self.address, self.requests = address, 0
        self._limits, self._spent = limits, 0.0
        connect = HTTPSConnection if address.secure else HTTPConnection
        self._connection = connect(address.host, timeout=min(limits.seconds_each, limits.seconds))
        self._headers = {"Content-Type": "application/json", "User-Agent": "tokaudit"}
        if address.authorization:
            self._headers["Authorization"] = address.authorization

    def close(self) -> None:
        self._connection.close()

    def send(self, route: str, body: object = None) -> Reply:
        """GET, or POST where there is a body. Raises Blocked for whatever no input is to blame for."""
        limits, server = self._limits, f"The server at {self.address}"
        if self.requests >= limits.requests or self._spent >= limits.seconds:
            raise Blocked(
                f"{server} has had its limit of {limits.requests:,} requests or {limits.seconds:g} s. "
                "Run tokaudit closer to it, or raise the limit with --deep."
            )
        self.requests += 1
        started = time.monotonic()
        try:
            status, raw = self._exchange(route, None if body is None else json.dumps(body).encode())
        except (OSError, HTTPException, ValueError) as error:
            self.close()
            if isinstance(error, TimeoutError):
                wait = f"{limits.seconds_each:g} s"
                raise Blocked(f"{server} did not answer within {wait}. Try later, or raise --timeout.") from None
            said = self.quote(f"{type(error).__name__}: {error}")
            raise Blocked(f"{server} is down or cannot be reached ({said}). Start it, or correct --server.") from None
        finally:
            self._spent += time.monotonic() - started
        if len(raw) > LARGEST_REPLY:
            self.close()
            raise Blocked(f"{server} sent over {LARGEST_REPLY:,} bytes in one reply. Check that --server is right.")
        if 300 <= status < 400:
            raise Blocked(f"{server} redirects (HTTP {status}), which is not followed. Give --server the final URL.")
        text = raw.decode(errors="replace")
        try:
            return Reply(status, json.loads(text))
        except (ValueError, RecursionError):
            return Reply(status, text)

    def require_service(self, reply: Reply) -> None:
        """Raises Blocked where the status says that the server will not serve us, whatever we ask."""
        server = f"The server at {self.address}"
        if reply.status in (401, 403):
            refused = "refused the credentials" if self.address.authorization else "wants a token"
            raise Blocked(f"{server} {refused} (HTTP {reply.status}). Put a valid bearer token in {TOKEN_VARIABLE}.")
        if reply.status in (408, 429, 502, 503, 504):
            raise Blocked(f"{server} is busy or not ready ({self.failure(reply)}). Try again later.")

    def failure(self, reply: Reply) -> Failure:
        said = reply.data
        for key in ("error", "message", "detail"):
            said = said.get(key, said) if isinstance(said, dict) else said
        words = self.quote(said) if isinstance(said, str) else ""
        return Failure(f"HTTP {reply.status}: {words or 'no message'}", words=words, status=reply.status)

    def quote(self, text: str) -> str:
        """A server's words as one short, printable line."""
        kept = " ".join(self.address.redact(text).split())[:LONGEST_QUOTE]
        return "".join(character if character.isprintable() else "?" for character in kept)

    def _exchange(self, route: str, body: bytes | None) -> tuple[int, bytes]:
        if self._connection.sock:
            with suppress(ConnectionError):  # A server may close an idle connection at any time.
                return self._attempt(route, body)
            self.close()
        self._connection.connect()
        return self._attempt(route, body)

    def _attempt(self, route: str, body: bytes | None) -> tuple[int, bytes]:
        connection, line, late = self._connection, self._connection.sock, threading.Event()

        def hang_up() -> None:  # A socket's own timeout starts again with every byte that trickles in.
            late.set()
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(min(self._limits.seconds_each, self._limits.seconds), hang_up)
        timer.start()
        try:
            connection.request("GET" if body is None else "POST", self.address.prefix + route, body, self._headers)
            with connection.getresponse() as response:
                return response.status, response.read(LARGEST_REPLY + 1)
        finally:
            timer.cancel()
            if late.is_set():
                raise TimeoutError
