"""Starts a server on 127.0.0.1, and speaks to it as a client of the OpenAI API does."""

import atexit
import json
import os
import socket
import subprocess
import time
from http.client import HTTPConnection
from typing import Any


def ask(port: int, route: str, body: Any = None) -> Any:
    connection = HTTPConnection("127.0.0.1", port)
    sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection.request("GET" if body is None else "POST", route, sent, {"Content-Type": "application/json"})
    with connection.getresponse() as reply:
        raw = reply.read().decode(errors="replace")
    connection.close()
    if reply.status >= 300:
        raise RuntimeError(f"HTTP {reply.status}: {raw}")
    return json.loads(raw or "null")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def started(command: list[str], port: int, route: str, **variables: str) -> "subprocess.Popen[bytes]":
    """The server's process, once it answers at `route`."""
    process = subprocess.Popen(command, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=2)
    atexit.register(process.terminate)
    while process.poll() is None:
        try:
            ask(port, route)
            return process
        except (ConnectionError, RuntimeError):
            time.sleep(0.05)
    raise ChildProcessError(process.returncode)


def chat_request(messages: list[dict[str, Any]], tools: Any = None, **keywords: Any) -> dict[str, Any]:
    """The API takes a call's arguments as a JSON string."""
    sent = json.loads(json.dumps(messages))
    for function in (call["function"] for message in sent for call in message.get("tool_calls", ())):
        function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
    request = {"messages": sent, "add_generation_prompt": keywords.pop("add_generation_prompt")}
    return request | ({"tools": tools} if tools else {}) | ({"chat_template_kwargs": keywords} if keywords else {})
