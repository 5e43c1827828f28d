"""Imports the libraries once, then forks a worker for each request. It never reads the target."""

import contextlib
import gc
import os
import signal
import socket
import sys
from typing import Any

from . import confinement, libraries, lifeline, wire
from .serve import serve


def main(descriptor: int) -> None:
    lifeline.watch(descriptor)
    channel = socket.socket(fileno=descriptor)
    channel.setblocking(True)
    with contextlib.suppress(EOFError, ConnectionError):
        settings = wire.receive(channel)
        # Imports allocate much and free little, and frozen objects stay shared with the forks.
        gc.disable()
        confinement.prepare(settings["borrowed"])
        versions = libraries.preload(settings["libraries"])
        gc.freeze()
        sys.dont_write_bytecode = True
        wire.send(channel, versions)
        if settings["fork"]:
            _fork_on_request(channel)
        else:
            serve(channel, wire.receive(channel))
    os._exit(0)


def _fork_on_request(channel: socket.socket) -> None:
    while True:
        request = wire.receive(channel)
        if "stop" in request:
            # A child is reaped only here, so its id cannot have passed to another process.
            os.kill(request["stop"], signal.SIGKILL)
            wire.send(channel, os.waitstatus_to_exitcode(os.waitpid(request["stop"], 0)[1]))
        else:
            _, (descriptor,), _, _ = socket.recv_fds(channel, 1, 1)
            wire.send(channel, _fork(channel, descriptor, request))


def _fork(channel: socket.socket, descriptor: int, request: dict[str, Any]) -> int:
    if pid := os.fork():
        os.close(descriptor)
        return pid
    try:
        channel.close()
        own = socket.socket(fileno=descriptor)
        own.setblocking(True)
        serve(own, request)
    finally:
        os._exit(0)
