"""Containment by mounts: in a private namespace, every folder is an overlay or else read-only.

A write to `/a/b` by any program lands in `SCRATCH/files/a/b`.
It needs Linux 5.12, and root or user namespaces.
"""

from __future__ import annotations

import os
import re
import stat
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ckptcheck.sandbox.linux import call

MAX_OVERLAYS = 200

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
_KERNEL_FOLDERS = (Path("/proc"), Path("/sys"), Path("/dev"))
_SHARED_MEMORY = Path("/dev/shm")


def enter(scratch: Path, named: Sequence[Path]) -> None:
    """Contain this process and its children. `named` are the paths that the run is likeliest to write to."""
    here = Path.cwd()
    anchors = [here, *named]
    unprivileged = _unshare()
    call("mount", None, b"/", None, _MS_REC | _MS_PRIVATE, None)
    mounts = _mounts()
    folders = [*_without_mounts(Path("/"), mounts, True), *filter(Path.is_dir, [_SHARED_MEMORY])]
    folders.sort(key=lambda folder: not any(anchor.is_relative_to(folder) for anchor in anchors))
    writable = {folder: os.access(folder, os.W_OK) for folder in folders[:MAX_OVERLAYS]}

    call("mount", bytes(scratch), bytes(scratch), None, _MS_BIND, None)
    _set_read_only(Path("/"), True, _AT_RECURSIVE)
    _set_read_only(scratch, False)
    with suppress(OSError):
        _set_read_only(Path("/proc"), False)
    # Named by descriptor, since the first overlay may hide the scratch folder.
    kept = Path(_handle(scratch))

    covered = []
    for number, folder in enumerate(writable):
        with suppress(OSError):
            upper = _prepare(kept / "files", folder, writable[folder], anchors if unprivileged else ())
            work = kept / "work" / str(number)
            work.mkdir(parents=True)
            layers = f"lowerdir={_handle(folder)},upperdir={_handle(upper)},workdir={work}"
            # Without `volatile`, leaving the namespace would flush the whole disk.
            options = f"{layers},volatile,{'userxattr' if unprivileged else 'redirect_dir=on'}"
            call("mount", b"overlay", bytes(folder), b"overlay", 0, options.encode())
            covered.append(folder)
    if not any(here.is_relative_to(folder) for folder in covered):
        raise OSError(f"no overlay could be mounted on {here}")
    if _SHARED_MEMORY not in covered:
        # Data loaders pass their batches through it.
        with suppress(OSError):
            call("mount", b"tmpfs", bytes(_SHARED_MEMORY), b"tmpfs", 0, None)
    call("mount", bytes(kept), bytes(scratch), None, _MS_BIND, None)
    os.chdir(here)


def _unshare() -> bool:
    """Returns whether it took a user namespace."""
    with suppress(PermissionError):
        call("unshare", _CLONE_NEWNS)
        return False
    user, group = os.geteuid(), os.getegid()
    call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    return True


def _mounts() -> dict[Path, bool]:
    """Each mount point, and whether the real run could write there."""
    mounts = {}
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        fields = line.split(b" ")
        point = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), fields[4])
        kind = fields[fields.index(b"-") + 1]
        mounts[Path(os.fsdecode(point))] = fields[5].startswith(b"rw") and kind != b"autofs"
    return mounts


def _without_mounts(folder: Path, mounts: dict[Path, bool], writable: bool) -> Iterator[Path]:
    """The largest folders with no mount inside them, which an overlay would hide."""
    writable = mounts.get(folder, writable)
    inside = {point: mode for point, mode in mounts.items() if folder in point.parents}
    if not inside:
        yield from [folder] if writable else []
        return
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            if Path(entry) not in _KERNEL_FOLDERS and entry.is_dir(follow_symlinks=False):
                yield from _without_mounts(Path(entry), inside, writable)


def _prepare(files: Path, folder: Path, writable: bool, anchors: Sequence[Path]) -> Path:
    upper = files / folder.relative_to("/")
    upper.mkdir(parents=True, exist_ok=True)
    # In a user namespace, the kernel cannot copy up a folder that someone else owns. So make them ahead.
    for anchor in anchors:
        for step in reversed([anchor, *anchor.parents]):
            if folder in step.parents and step.is_dir():
                (files / step.relative_to("/")).mkdir(exist_ok=True)
    mode = stat.S_IMODE(folder.stat().st_mode)
    upper.chmod(mode if writable else mode & ~stat.S_IWUSR)
    return upper


def _handle(folder: Path) -> str:
    return f"/proc/self/fd/{os.open(folder, getattr(os, 'O_PATH', os.O_RDONLY))}"


def _set_read_only(point: Path, read_only: bool, flags: int = 0) -> None:
    change = (_MOUNT_ATTR_RDONLY, 0) if read_only else (0, _MOUNT_ATTR_RDONLY)
    attributes = struct.pack("4Q", *change, 0, 0)
    call("syscall", _MOUNT_SETATTR, _AT_FDCWD, bytes(point), flags, attributes, len(attributes))
