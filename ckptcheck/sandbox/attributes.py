"""Refuse changes to a file's mode, owner, times and extended attributes, which Landlock lets through.

A seccomp filter holds each such call, and a thread lets it go on if its file is in an allowed folder.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ckptcheck.sandbox.linux import call, renounce_privileges


class _Syscall(NamedTuple):
    # On x86_64, and on aarch64.
    numbers: tuple[int, int | None]
    # Which arguments hold the descriptor, the path and the AT_ flags.
    descriptor: int | None = None
    path: int | None = None
    flags: int | None = None
    follows_links: bool = True


_SYSCALLS = {
    "chmod": _Syscall((90, None), path=0),
    "fchmod": _Syscall((91, 52), descriptor=0),
    "fchmodat": _Syscall((268, 53), descriptor=0, path=1),
    "fchmodat2": _Syscall((452, 452), descriptor=0, path=1, flags=3),
    "chown": _Syscall((92, None), path=0),
    "lchown": _Syscall((94, None), path=0, follows_links=False),
    "fchown": _Syscall((93, 55), descriptor=0),
    "fchownat": _Syscall((260, 54), descriptor=0, path=1, flags=4),
    "utime": _Syscall((132, None), path=0),
    "utimes": _Syscall((235, None), path=0),
    "futimesat": _Syscall((261, None), descriptor=0, path=1),
    "utimensat": _Syscall((280, 88), descriptor=0, path=1, flags=3),
    "setxattr": _Syscall((188, 5), path=0),
    "lsetxattr": _Syscall((189, 6), path=0, follows_links=False),
    "fsetxattr": _Syscall((190, 7), descriptor=0),
    "setxattrat": _Syscall((463, 463), descriptor=0, path=1, flags=2),
    "removexattr": _Syscall((197, 14), path=0),
    "lremovexattr": _Syscall((198, 15), path=0, follows_links=False),
    "fremovexattr": _Syscall((199, 16), descriptor=0),
    "removexattrat": _Syscall((466, 466), descriptor=0, path=1, flags=2),
    # Landlock covers this one only from Linux 6.2.
    "truncate": _Syscall((76, 45), path=0),
}
# The column of `numbers`, the kernel's AUDIT_ARCH, and the number of seccomp itself.
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_MODE_FILTER, _SPEC_ALLOW, _NEW_LISTENER = 1, 4, 8
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _PATH_MAX = -100, 0x100, 4096
# struct seccomp_notif: its id, the thread, the call's number and its arguments.
_NOTICE = struct.Struct("=QI4xi12x6Q")


def allow_only(folders: Sequence[Path]) -> None:
    """Holds for the processes that this thread starts, for as long as this process lives."""
    machine = os.uname().machine
    if machine not in _MACHINES or sys.maxsize < 2**32:
        raise OSError(f"the system calls of {machine} are not known")
    column, architecture, seccomp = _MACHINES[machine]
    held = {number: one for one in _SYSCALLS.values() if (number := one.numbers[column])}
    steps = _filter(architecture, list(held))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    renounce_privileges()
    listener = call("syscall", seccomp, _SET_MODE_FILTER, _NEW_LISTENER | _SPEC_ALLOW, program)
    threading.Thread(target=_answer, args=(listener, held, folders), daemon=True).start()


def _filter(architecture: int, numbers: Sequence[int]) -> list[tuple[int, int, int, int]]:
    """Classic BPF. A step is an operation, the steps to skip if true and if false, and a value."""
    count = len(numbers)
    return [
        (_LOAD, 0, 0, 4),
        (_JUMP_IF_EQUAL, 0, count + 1, architecture),
        (_LOAD, 0, 0, 0),
        *((_JUMP_IF_EQUAL, count - at, 0, number) for at, number in enumerate(numbers)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]


def _answer(listener: int, held: dict[int, _Syscall], folders: Sequence[Path]) -> None:
    while True:
        # Either request fails if the caller has been killed meanwhile.
        with suppress(OSError):
            notice = ctypes.create_string_buffer(_NOTICE.size)
            call("ioctl", listener, _RECEIVE, ctypes.addressof(notice))
            identity, thread, number, *arguments = _NOTICE.unpack(notice.raw)
            is_allowed = _is_allowed(thread, held[number], arguments, folders)
            error, flags = (0, _CONTINUE) if is_allowed else (-errno.EACCES, 0)
            call("ioctl", listener, _SEND, struct.pack("=QqiI", identity, 0, error, flags))


def _is_allowed(thread: int, syscall: _Syscall, arguments: Sequence[int], folders: Sequence[Path]) -> bool:
    try:
        file = _file(f"/proc/{thread}", syscall, arguments)
        # Without a name it is a pipe or a deleted file, or else the call fails by itself.
        return any(map(Path(file).is_relative_to, folders)) or not os.path.lexists(file)
    except (OSError, OverflowError):
        return False


def _file(process: str, syscall: _Syscall, arguments: Sequence[int]) -> str:
    """The file that a call would change."""
    start = f"{process}/cwd"
    if syscall.descriptor is not None:
        descriptor = ctypes.c_int(arguments[syscall.descriptor]).value
        if descriptor != _AT_FDCWD:
            start = f"{process}/fd/{descriptor}"
    path = "" if syscall.path is None else _text_at(process, arguments[syscall.path])
    if not path:
        return os.readlink(start)
    for own, theirs in (("/proc/self/", "/"), ("/proc/thread-self/", "/"), ("/dev/fd/", "/fd/")):
        if path.startswith(own):
            path = process + theirs + path.removeprefix(own)
    path = os.path.join(start, path)
    flags = 0 if syscall.flags is None else arguments[syscall.flags]
    if (flags & _AT_SYMLINK_NOFOLLOW or not syscall.follows_links) and os.path.islink(path):
        folder, name = os.path.split(path)
        return os.path.join(os.path.realpath(folder), name)
    return os.path.realpath(path)


def _text_at(process: str, address: int) -> str:
    if not address:
        return ""
    with open(f"{process}/mem", "rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), _PATH_MAX, address).partition(b"\0")[0])
