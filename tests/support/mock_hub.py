"""A small Hugging Face Hub on 127.0.0.1, for the real huggingface_hub client to talk to."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest


def safetensors_header(shapes):
    """The start of a safetensors file with these tensors: all that an audit reads."""
    tensors = {name: {"dtype": "U8", "shape": list(shape), "data_offsets": [0, 0]} for name, shape in shapes.items()}
    header = json.dumps(tensors).encode()
    return len(header).to_bytes(8, "little") + header


class MockHub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.home = home
        self.cache = home / "hub"
        self.revisions = {}
        self.refusals = {}
        """A part of a request's path -> (status, X-Error-Code or None), and perhaps the Hub's reason."""
        self.hiccups = []
        """(method, a part of the path, status, headers), each of which answers one request."""
        self.faults = []
        """(a part of the path, a fault), each of which spoils one GET. `_spoil` names the faults."""
        self.stopped = threading.Event()
        self.waits = []
        """The seconds that tokaudit, in this process, would have slept before asking again."""
        self.requests = []
        """(method, path, headers) of each request."""
        self.storage = ""
        """The address of the server to which requests for GGUF files are redirected. By default, this one."""
        self.ranges = True
        """Whether a Range header is honoured. Some mirrors send the whole file."""
        self.sent = 0
        """The bytes of all answers."""

    def publish(self, repo_id, files, revision="main"):
        """Point `revision` at a new commit with these files, and return the commit."""
        files = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.revisions[repo_id, revision] = self.revisions[repo_id, commit] = commit, files
        return commit

    @property
    def environment(self):
        """The variables that send another process here."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(self.home),
            "HF_HUB_CACHE": str(self.cache),
            "HF_TOKEN_PATH": str(self.home / "token"),
            "HF_TOKEN": "",
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()


@contextmanager
def mock_hub(home):
    """Serve a Hub, and point this process and its children at it, with an empty cache in `home` and no token."""
    from huggingface_hub import constants, file_download

    hub = MockHub(home)
    # An abandoned request of an earlier test may still be trying again.
    abandoned = {*threading.enumerate()} - {threading.current_thread()}

    def wait(seconds):
        if threading.current_thread() not in abandoned:
            hub.waits.append(seconds)

    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in hub.environment.items():
            patch.setenv(name, value)
        patch.setattr("tokaudit.source.target.backoff.sleep", wait)
        # The library read its environment when it was imported.
        for name in ("HF_HOME", "HF_HUB_CACHE", "HF_TOKEN_PATH"):
            patch.setattr(constants, name, hub.environment[name])
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr(constants, "ENDPOINT", hub.url)
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        # Releases before 1.0 keep their own copy of it in file_download.
        for module in (constants, file_download):
            patch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        try:
            yield hub
        finally:
            hub.stop()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        self.server.requests.append((self.command, path, self.headers))
        for hiccup in self.server.hiccups:
            if hiccup[0] == self.command and hiccup[1] in path:
                self.server.hiccups.remove(hiccup)
                return self._send(hiccup[2], b"{}", hiccup[3])
        for part, refusal in self.server.refusals.items():
            if part in path:
                return self._refuse(*refusal)
        asked = re.fullmatch(r"/api/models/(.+?)(?:/revision/([^/]+))?()", path)
        asked = asked or re.fullmatch(r"/(.+?)/resolve/([^/]+)/(.+)", path)
        if not asked or all(repo_id != asked[1] for repo_id, _ in self.server.revisions):
            return self._refuse(401, "RepoNotFound")
        repo_id, revision, name = asked[1], unquote(asked[2] or "main"), unquote(asked[3])
        if (repo_id, revision) not in self.server.revisions:
            return self._refuse(404, "RevisionNotFound")
        commit, files = self.server.revisions[repo_id, revision]
        if not name:
            siblings = [{"rfilename": name, "size": len(data)} for name, data in files.items()]
            return self._send(200, json.dumps({"id": repo_id, "sha": commit, "siblings": siblings}).encode(), {})
        if name not in files:
            return self._refuse(404, "EntryNotFound")
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(files[name]).hexdigest()}"'}
        if self.command == "GET" and name.endswith(".gguf") and not urlsplit(self.path).query:
            return self._send(302, b"", {"Location": f"{self.server.storage}{path}?stored"})
        status, body, size = 200, files[name], len(files[name])
        if self.server.ranges and (span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            if (start := int(span[1])) >= size:
                return self._send(416, b"", {"Content-Range": f"bytes */{size}"})
            status, body = 206, body[start : int(span[2]) + 1]
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{size}"
        for fault in self.server.faults if self.command == "GET" else ():
            if fault[0] in path:
                self.server.faults.remove(fault)
                return self._spoil(fault[1], status, body, headers)
        return self._send(status, body, headers)

    do_HEAD = do_GET

    def _spoil(self, fault, status, body, headers):
        match fault:
            case "none":
                self._send(status, body, headers)
            case "drop":
                pass
            case "stall":
                self.server.stopped.wait(30)
            case "cut":
                self._send(status, body[:4], headers, promised=len(body))
            case "short":
                self._send(status, body[:4], headers)
            case "elsewhere":
                self._send(status, body, headers | {"Content-Range": f"bytes 1-{len(body)}/*"})
            case "endless":  # The range is ignored, and a client that waits for the body times out.
                self._send(200, b"", {}, promised=2**40)
                self.server.stopped.wait(30)
            case _:
                self._refuse(int(fault), None)

    def _refuse(self, status, code, reason=None):
        headers = {"X-Error-Code": code, "X-Error-Message": reason}
        self._send(status, b"{}", {name: value for name, value in headers.items() if value})

    def _send(self, status, body, headers, promised=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": promised or len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.sent += len(body)
            with suppress(ConnectionError):  # A client may hang up once it has what it needs.
                self.wfile.write(body)

    def log_message(self, *arguments):
        """Tests check that standard error stays empty."""
