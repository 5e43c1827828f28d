"""For a worker that may start programs or listen: a network of its own, and a process group that ends with it."""

import ctypes
import os
import signal
import socket
import struct
import sys
from pathlib import Path

from .syscalls import PR_GET_AUXV

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PR_SET_PDEATHSIG = 1


def end_programs_with_worker(channel: int) -> None:
    """Call before confinement. Elsewhere than on Linux a worker has a process group of its own already."""
    if sys.platform != "linux":
        return
    launcher = os.getppid()
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # It leaves the group that is killed with the launcher.
    if os.getppid() != launcher:
        os._exit(0)
    os.setpgid(0, 0)
    gone, alive = os.pipe()
    if os.fork():
        os.close(gone)
        return
    try:
        os.close(alive)
        os.close(channel)
        os.read(gone, 1)
        os.killpg(0, signal.SIGKILL)
    finally:
        os._exit(0)


def lacks_get_auxv() -> bool:
    """Before Linux 6.4 a Rust program has to read what the kernel passed it from /proc."""
    return bool(ctypes.CDLL(None).prctl(PR_GET_AUXV, 0, 0, 0, 0) < 0)


def leave_network() -> None:
    """Afterwards there is only a loopback interface, which no other process shares."""
    if sys.platform != "linux":
        raise OSError("it needs Linux")
    # AppArmor lets the first step through and refuses the next, which would leave the worker unable to write a file.
    if not (trial := os.fork()):
        try:
            _unshare()
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(trial, 0)[1]:
        raise OSError("this machine gives users no network namespace")
    _unshare()


def _unshare() -> None:
    import fcntl

    user, group = os.geteuid(), os.getegid()
    if ctypes.CDLL(None).unshare(CLONE_NEWUSER | CLONE_NEWNET):
        raise OSError("unshare was refused")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
