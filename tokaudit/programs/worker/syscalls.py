"""The seccomp filter. It lists what is allowed, so a system call that a newer kernel adds is refused too."""

import errno
import os
import socket
from collections.abc import Collection
from typing import Any

# Landlock decides which files these may touch.
FILES = """
    read write readv writev pread64 pwrite64 preadv pwritev lseek close close_range dup dup2 dup3 sendfile
    copy_file_range stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 symlink
    symlinkat ftruncate fsync fdatasync flock fadvise64 umask pipe pipe2 eventfd2
"""
MEMORY = "brk mmap munmap mremap mprotect madvise msync mincore membarrier mbind get_mempolicy"
THREADS = """
    futex set_robust_list set_tid_address rseq arch_prctl sched_yield sched_getaffinity sched_getparam
    sched_getscheduler sched_get_priority_max sched_get_priority_min rt_sigaction rt_sigprocmask rt_sigreturn
    sigaltstack restart_syscall exit exit_group
"""
WAITING = """
    nanosleep clock_nanosleep pause poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait alarm
    setitimer
"""
FACTS = """
    clock_gettime clock_getres gettimeofday time times getrusage getrlimit getrandom getcpu sysinfo uname getpid
    getppid gettid getuid geteuid getgid getegid getgroups getpgrp
"""
CHANNEL = "sendto recvfrom"  # no call that makes a socket is allowed, so these reach only the parent
# With the grants of an inference runtime.
EVENTS = "epoll_pwait2 timerfd_create timerfd_settime sendmsg recvmsg getsockname getpeername getsockopt shutdown"
LOOPBACK = "bind listen accept accept4 connect setsockopt"
PROGRAMS = "execve vfork fork wait4 waitid kill tgkill tkill capget"
PRETENDED = "chmod fchmod fchmodat fchmodat2 utimensat"  # Landlock allows them on any file, so they do nothing.

CLONE_NAMESPACES = 0x7E020000
CLONE_THREAD = 0x10000
HARMLESS_FCNTL = (0, 1, 2, 3, 4, 5, 6, 7, 1030)  # duplicate, flags and locks; F_SETOWN could signal another process
HARMLESS_IOCTL = (0x5401, 0x5413, 0x5421, 0x5450, 0x5451)  # TCGETS, TIOCGWINSZ, FIONBIO, FIONCLEX, FIOCLEX
PR_SET_NAME, PR_GET_AUXV = 15, 0x41555856


class _Rules:
    def __init__(self, seccomp: Any) -> None:
        self._seccomp = seccomp
        self.filter = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))

    def allow(self, names: str, *conditions: Any) -> None:
        self._add(self._seccomp.ALLOW, names, *conditions)

    def answer(self, names: str, error_number: int) -> None:
        """These calls do nothing, and return this."""
        self._add(self._seccomp.ERRNO(error_number), names)

    def equal(self, argument: int, value: int) -> Any:
        return self._seccomp.Arg(argument, self._seccomp.EQ, value)

    def masked(self, argument: int, mask: int, value: int) -> Any:
        return self._seccomp.Arg(argument, self._seccomp.MASKED_EQ, mask, value)

    def _add(self, action: int, names: str, *conditions: Any) -> None:
        for name in names.split():
            if self._seccomp.resolve_syscall(self._seccomp.Arch.NATIVE, name) != -1:
                self.filter.add_rule(action, name, *conditions)


def restrict(seccomp: Any, grants: Collection[str] = ()) -> None:
    rules = _Rules(seccomp)
    rules.allow(" ".join((FILES, MEMORY, THREADS, WAITING, FACTS, CHANNEL)))
    _allow_harmless_forms(rules)
    # A filter cannot read clone3's flags, and on ENOSYS libc falls back on clone.
    rules.answer("clone3", errno.ENOSYS)
    if "programs" in grants:
        rules.allow("clone", rules.masked(0, CLONE_NAMESPACES, 0))
        rules.allow("prctl", rules.equal(0, PR_GET_AUXV))
        rules.allow(PROGRAMS)
        rules.answer(PRETENDED, 0)
    else:
        rules.allow("clone", rules.masked(0, CLONE_THREAD, CLONE_THREAD))  # Threads but no processes.
        rules.allow("kill tgkill", rules.equal(0, os.getpid()))
    if grants:
        rules.allow(EVENTS)
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):  # A datagram could be sent to any socket's path.
            rules.allow("socketpair", rules.equal(0, socket.AF_UNIX), rules.masked(1, 0xF, kind))
    if "loopback" in grants:
        rules.allow(LOOPBACK)
        rules.allow("socket", rules.equal(0, socket.AF_INET), rules.masked(1, 0xF, socket.SOCK_STREAM))
    rules.filter.load()


def _allow_harmless_forms(rules: _Rules) -> None:
    # Before Landlock ABI 3, O_TRUNC empties a file that is opened only for reading.
    for name, flags in (("open", 1), ("openat", 2)):
        rules.allow(name, rules.masked(flags, os.O_TRUNC, 0))
        for mode in (os.O_WRONLY, os.O_RDWR):
            rules.allow(name, rules.masked(flags, os.O_TRUNC | os.O_ACCMODE, os.O_TRUNC | mode))
    for command in HARMLESS_FCNTL:
        rules.allow("fcntl", rules.equal(1, command))
    for request in HARMLESS_IOCTL:
        rules.allow("ioctl", rules.equal(1, request))
    rules.allow("prctl", rules.equal(0, PR_SET_NAME))
    rules.allow("prlimit64", rules.equal(0, 0), rules.equal(2, 0))  # read its own limits, set none
