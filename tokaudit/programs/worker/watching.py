"""Writes down what repository code tries, from Python's audit events.

An event comes before the act, and goes straight to a file, so neither `except` nor the worker's death loses it.
This is evidence and no barrier: the code shares the process, and can act beneath Python or spoil the file.
"""

import contextlib
import json
import os
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import Any

from . import confinement
from .transformers_internals import CODE_PACKAGE

MOST_OF_A_KIND = 40
_EVENTS = {
    "program": """subprocess.Popen os.system os.exec os.fork os.forkpty os.posix_spawn os.spawn os.startfile pty.spawn
        webbrowser.open os.kill os.killpg""",
    "network": """socket.__new__ socket.connect socket.bind socket.sendto socket.getaddrinfo socket.gethostbyname
        socket.gethostbyaddr urllib.Request http.client.connect ftplib.connect smtplib.connect""",
    "read": "open os.listdir os.scandir",
    "write": "os.remove os.rename os.rmdir os.mkdir os.chmod os.chown os.link os.symlink os.truncate shutil.rmtree",
    "eval": "exec",
    "pickle": "pickle.find_class marshal.loads marshal.load",
    "native": "ctypes.dlopen ctypes.dlsym",
}
KINDS = {event: kind for kind, events in _EVENTS.items() for event in events.split()}
_TWO_PATHS = ("os.rename", "os.link", "os.symlink")
MODEL_CONFIGS = ("config.json", "generation_config.json")
_SAVING = ("save_vocabulary", "save_pretrained", "_save_pretrained")
_KEEP_CACHES = ("tiktoken", "tempfile", "blobfile", "filelock")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_MODULES = f"{os.sep}{CODE_PACKAGE}{os.sep}"


class Watch:
    def __init__(self, settings: dict[str, Any]) -> None:
        """Opens the record, which confinement will put out of reach."""
        self._record = os.open(settings["attempts"], os.O_WRONLY | os.O_APPEND)
        self._scratch = Path(settings["scratch"]).resolve()
        self._snapshot = _folders(settings["readable"])
        self._libraries: tuple[str, ...] = ()
        self._seen: set[str] = set()
        self._counts: Counter[str] = Counter()

    def start(self) -> None:
        self._libraries = _folders([*confinement.interpreter_files(), *confinement.SYSTEM_FILES])

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in KINDS:
                with contextlib.suppress(Exception):  # An error here would be raised in the code that is watched.
                    self._notice(event, arguments, sys._getframe(1))

        sys.addaudithook(hook)

    def note_requests(self, requests: list[tuple[str, str]]) -> None:
        """One line for them all, so that they crowd out no attempt."""
        with contextlib.suppress(OSError):
            os.write(self._record, f"\n{json.dumps({'requests': requests})}\n".encode())

    def _notice(self, event: str, arguments: tuple[Any, ...], innermost: FrameType) -> None:
        kind, stack = KINDS[event], _stack(innermost)
        depth = next((i for i, frame in enumerate(stack) if self._is_repository(frame)), len(stack))
        through = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame in stack[:depth]}
        if any(frame.f_code.co_filename.startswith("<frozen importlib") for frame in stack[:depth]):
            return
        if event == "open" and depth < len(stack):
            self._note_config(arguments[0])
        if not _is_repositorys_doing(kind, through, has_own_frame=depth < len(stack)):
            return
        if kind in ("read", "write"):
            if event == "open" and arguments[2] & _WRITING:
                kind = "write"
            excused = bool(through.intersection(_KEEP_CACHES)) or any(f.f_code.co_name in _SAVING for f in stack)
            paths = arguments[: 2 if event in _TWO_PATHS else 1]
            if not (detail := " ".join(filter(None, (self._stray(path, kind, excused) for path in paths)))):
                return
        elif kind == "eval" and depth:  # dataclasses and namedtuple run code of their own making
            return
        else:
            detail = _detail(event, arguments)
        file, line = (stack[depth].f_code.co_filename, stack[depth].f_lineno) if depth < len(stack) else ("", 0)
        self._note(kind, event, detail, file, line)

    def _note(self, kind: str, event: str, detail: str, file: str, line: int | None) -> None:
        entry = json.dumps([kind, event, detail[:300], Path(file).as_posix()[-300:], line or 0])
        if entry not in self._seen and self._counts[kind] < MOST_OF_A_KIND:
            self._seen.add(entry)
            self._counts[kind] += 1
            os.write(self._record, f"\n{entry}\n".encode())

    def _note_config(self, given: Any) -> None:
        """Fine-tunes differ in these files, so they share no audit of a class that reads one."""
        name = "" if isinstance(given, int) else Path(os.fsdecode(given)).name
        if name in MODEL_CONFIGS and name not in self._seen:
            self._seen.add(name)
            self.note_requests([("config", name)])

    def _is_repository(self, frame: FrameType) -> bool:
        return _MODULES in (file := frame.f_code.co_filename) or file.startswith(self._snapshot)

    def _stray(self, given: Any, kind: str, excused: bool) -> str | None:
        """The path as a report shows it, unless a tokenizer has reason to touch it."""
        if isinstance(given, int):  # Its opening was judged.
            return None
        path = Path(os.path.realpath(os.fsdecode(given or ".")))
        if str(path) == os.devnull:
            return None
        if not path.is_relative_to(self._scratch):
            known = f"{path}{os.sep}".startswith(self._snapshot + self._libraries)
            return None if known and kind == "read" else str(path)
        # The scratch folder stands in for the home, working and temporary folders.
        inner = path.relative_to(self._scratch).as_posix()
        private = inner.startswith(".") and inner != "." and _MODULES not in f"{path}{os.sep}"
        if inner.startswith(".cache") and not inner.endswith(("token", "tokens")):
            private = False
        return f"~/{inner}" if private or (kind == "write" and not excused) else None


def _folders(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple({form + os.sep for path in set(paths) for form in (path, os.path.realpath(path))})


def _is_repositorys_doing(kind: str, through: set[str], has_own_frame: bool) -> bool:
    """`through` are the packages between the event and the repository's code."""
    if has_own_frame:
        return "transformers" not in through or kind == "network"
    # Only the repository starts a thread whose whole job is a program or a connection.
    return kind in ("program", "network") and __package__ not in through


def _stack(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _detail(event: str, arguments: tuple[Any, ...]) -> str:
    """The command, address or name, and never an environment, a request's body or a process id."""
    if event in ("socket.__new__", "os.kill", "os.killpg") or event.startswith("marshal"):
        return ""
    if event in ("subprocess.Popen", "os.exec", "os.posix_spawn"):
        arguments = arguments[1:2]
    elif event == "urllib.Request":
        arguments = arguments[:1]
    words = [word for each in arguments[:2] for word in (each if type(each) in (list, tuple) else [each])]
    plain = [word for word in words[:20] if isinstance(word, str | bytes | int | Path)]
    return " ".join(word.decode(errors="replace") if isinstance(word, bytes) else str(word) for word in plain)
