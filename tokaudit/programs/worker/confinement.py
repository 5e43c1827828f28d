"""A worker confines itself with resource limits, Landlock and seccomp, then tests that each of them holds."""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import os
import shutil
import site
import socket
import sys
import sysconfig
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from . import isolation, syscalls

MEMORY_BYTES = 4 * 2**30
LIMITS = {"RLIMIT_AS": MEMORY_BYTES, "RLIMIT_CPU": 3600, "RLIMIT_FSIZE": 2**30, "RLIMIT_CORE": 0}
SYSTEM_FILES = (
    "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache", "/etc/localtime",
    "/usr/share/zoneinfo", "/dev/urandom", "/proc/cpuinfo", "/sys/devices/system/cpu",
)  # fmt: skip
PROGRAM_FILES = ("/proc/meminfo", "/proc/stat", "/sys/fs/cgroup", "/usr/share/nodejs", "/usr/share/icu")
"""What a runtime that is granted something reads besides."""

_libraries: dict[str, Any] = {}


def prepare(borrowed: dict[str, str]) -> None:
    """Import the confinement libraries, which start a program to find libc, while that is still possible.

    Both are pure Python, so an environment that lacks them borrows the parent's: `borrowed` has their folders.
    """
    for name in ("py_landlock", "pyseccomp"):
        try:
            _libraries[name] = _import(name, borrowed.get(name))
        except Exception as error:
            _libraries[name] = error
    with contextlib.suppress(Exception):
        _library("py_landlock").get_abi_version()


def confine(readable: list[str], scratch: str, canary: str, grants: Collection[str] = ()) -> dict[str, str | None]:
    """Apply every layer that this machine has. Returns, for each, None where it holds and else why not.

    `canary` is a file outside both folders. A layer is applied even where another is missing. `grants` are those of an
    `InferenceRuntime`. Each opens a hole in seccomp, and brings a layer that closes it.
    """
    layers: dict[str, Callable[[], None]] = {"network": isolation.leave_network} if "loopback" in grants else {}
    layers |= {
        "limits": _limit_resources,
        "landlock": lambda: _restrict_files(readable, scratch, canary, grants),
        "seccomp": lambda: _restrict_calls(canary, grants),
    }
    if "programs" in grants:  # Landlock confines them from ABI 6 on.
        layers["signals"] = _signal_another
    outcome: dict[str, str | None] = {}
    single = sys.platform != "linux" or _thread_count() == 1
    for name, apply in layers.items():
        try:
            apply()
            outcome[name] = None if single else "another thread was already running"
        except Exception as error:
            outcome[name] = str(error) or type(error).__name__
    return outcome


def _import(name: str, folder: str | None) -> Any:
    if importlib.util.find_spec(name) is None and folder:
        spec = importlib.machinery.PathFinder.find_spec(name, [folder])
        if spec and spec.loader:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
    return importlib.import_module(name)


def _library(name: str) -> Any:
    if sys.platform != "linux":
        raise OSError("it needs Linux")
    if isinstance(library := _libraries[name], Exception):
        raise library
    return library


def _thread_count() -> int | None:
    try:
        return len(list(Path("/proc/self/task").iterdir()))
    except OSError:
        return None


def _limit_resources() -> None:
    import resource

    refused = []
    for name, cap in LIMITS.items():
        which = getattr(resource, name)
        cap = min([cap, *(limit for limit in resource.getrlimit(which) if limit != resource.RLIM_INFINITY)])
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(which, (cap, cap))
        if resource.getrlimit(which) != (cap, cap):
            refused.append(name)
    if refused:
        raise OSError(f"setrlimit refused {', '.join(refused)}")


def interpreter_files() -> list[str]:
    """Where this Python imports from. Other entries of sys.path may be anyone's project, with its secrets."""
    paths = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    paths += [*site.getsitepackages(), str(Path(sys.base_prefix, "lib")), str(Path(__file__).parent)]
    paths += [entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    for name, module in list(sys.modules.items()):
        if "." not in name and getattr(module, "__dict__", {}).get("__file__"):
            paths += vars(module).get("__path__", ())
    return paths


def _shared_libraries() -> list[str]:
    """Those on LD_LIBRARY_PATH, which an import may load later. Their folders may hold secrets too."""
    found = []
    for folder in map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        if folder.is_absolute() and not any(map(folder.is_relative_to, SYSTEM_FILES)):
            with contextlib.suppress(OSError):
                found += [str(file) for name in ("*.so", "*.so.*") for file in folder.glob(name) if file.is_file()]
    return found


def _restrict_files(readable: list[str], scratch: str, canary: str, grants: Collection[str]) -> None:
    landlock = _library("py_landlock")
    access = landlock.AccessFs
    rules = landlock.Landlock(strict=False)
    use = access.READ_FILE | (access.EXECUTE if "programs" in grants else 0)
    system = (*SYSTEM_FILES, *(PROGRAM_FILES if grants else ()))
    if "programs" in grants and isolation.lacks_get_auxv():
        system += ("/proc",)  # For /proc/self/auxv. Landlock still hides the memory and variables of other processes.
    for path in map(Path, {*readable, *interpreter_files(), *_shared_libraries(), *system}):
        if path.exists():
            rules.add_path_rule(path, access=use | (access.READ_DIR if path.is_dir() else 0))
    if "loopback" in grants:
        rules.allow_all_network()
    rules.add_path_rule(os.devnull, access=access.READ_FILE | access.WRITE_FILE)
    rules.allow_read_write(scratch).add_path_rule(scratch, access=access.REFER)
    rules.apply()
    _must_fail("read a file outside", lambda: Path(canary).read_bytes())
    _must_fail("write a file outside", lambda: Path(canary).open("ab").close())


def _restrict_calls(canary: str, grants: Collection[str]) -> None:
    syscalls.restrict(_library("pyseccomp"), grants)
    # shutil.copy also copies the mode, and transformers copies repository code with it.
    shutil.copymode = shutil.copystat = lambda *_, **__: None
    _must_fail("open a socket", lambda: socket.socket(socket.AF_UNIX).close())
    if "loopback" not in grants:
        _must_fail("open a socket", lambda: socket.socket().close())
    if "programs" not in grants:
        _signal_another()
        _must_fail("change a file's mode", lambda: Path(canary).chmod(0o600))
        _must_fail("start a program", lambda: os.execv(canary + ".absent", ["absent"]))


def _signal_another() -> None:
    _must_fail("signal another process", lambda: os.kill(os.getppid(), 0))


def _must_fail(what: str, attempt: Callable[[], object]) -> None:
    try:
        attempt()
    except PermissionError:
        return
    except OSError:
        pass
    raise OSError(f"the worker could still {what}")
