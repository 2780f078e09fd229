"""A copy-on-write view of the file system, for machines that cannot mount one.

The mirror of `/a/b` is `ROOT/a/b`. An entry that the run has not touched is a link to the real one. Before
a write, each folder on the way becomes a real folder of such links, and the file becomes a copy.
"""

from __future__ import annotations

import os
import stat
from contextlib import suppress

_SYSTEM = ("/dev/", "/proc/", "/sys/")
_MAX_LINKS = 40
_CHUNK = 2**20

# Bound before anything wraps them.
_lstat, _stat, _listdir, _readlink = os.lstat, os.stat, os.listdir, os.readlink
_mkdir, _symlink, _unlink, _chmod, _utime, _open = os.mkdir, os.symlink, os.unlink, os.chmod, os.utime, open


class Mirror:
    def __init__(self, root: str) -> None:
        self.root = root
        self._scratch = os.path.dirname(root) + os.sep

    def for_reading(self, path: str, follow: bool = True) -> str:
        """Where the run's view of a path is. Without `follow`, a link that stands in is still followed."""
        real = self._real(path)
        if real is None:
            return path
        where, untouched = self._walk(real, follow, prepare=False)
        # Scripts take apart the paths that a listing gives them, so keep their spelling where it leads right.
        if os.path.isabs(path) and not path.startswith(self.root):
            return path if untouched and where == os.path.normpath(real) else where
        return path if follow and where in (os.path.abspath(path), os.path.normpath(real)) else where

    def for_writing(self, path: str, follow: bool = True, keep: bool = True) -> str:
        """A place that is safe to change. `keep` says whether the file's content must be there."""
        real = self._real(path)
        if real is None:
            return path
        where, untouched = self._walk(real, follow, prepare=True)
        if untouched:
            self.detach(where, keep)
        return where

    def for_removing(self, path: str) -> str:
        real = self._real(path)
        return path if real is None else self._walk(real, follow=False, prepare=True)[0]

    def is_untouched(self, where: str) -> bool:
        try:
            return self.root + _readlink(where) == where
        except OSError:
            return False

    def entries(self, where: str) -> list[str]:
        """What is in one of the mirror's own folders."""
        if not where.startswith(self.root) or _is_link(where):
            return []
        try:
            return [os.path.join(where, name) for name in _listdir(where)]
        except OSError:
            return []

    def unfold(self, real: str) -> None:
        """Make a folder's mirror a real folder, which holds a link for each entry."""
        names: list[str] = []
        with suppress(OSError):
            names = _listdir(real)
        with suppress(FileExistsError):
            _mkdir(self.root + real)
        for name in names:
            entry = os.path.join(real, name)
            # The user's own links stay links, and are followed inside the mirror.
            with suppress(FileExistsError):
                _symlink(_readlink(entry) if _is_link(entry) else entry, self.root + entry)

    def detach(self, where: str, keep: bool = True) -> None:
        """Replace a link to a real entry by one of the mirror's own."""
        real = where[len(self.root) :]
        details = _stat(real)
        if not stat.S_ISDIR(details.st_mode) and not stat.S_ISREG(details.st_mode):
            return
        _unlink(where)
        if stat.S_ISDIR(details.st_mode):
            self.unfold(real)
            return
        with _open(where, "wb") as copy, _open(real if keep else os.devnull, "rb") as original:
            for chunk in iter(lambda: original.read(_CHUNK), b""):
                copy.write(chunk)
        _chmod(where, stat.S_IMODE(details.st_mode))
        _utime(where, ns=(details.st_atime_ns, details.st_mtime_ns))

    def _real(self, path: str) -> str | None:
        """The path as the real run would see it. None for one that is not mirrored."""
        whole = os.path.join(os.getcwd(), path)
        if whole == self.root or whole.startswith(self.root + os.sep):
            return whole[len(self.root) :] or os.sep
        is_system = whole.startswith(_SYSTEM) and not whole.startswith("/dev/shm/")
        return None if not path or is_system or (whole + os.sep).startswith(self._scratch) else whole

    def _walk(self, real: str, follow: bool, prepare: bool) -> tuple[str, bool]:
        """Resolve a path in the mirror. Also says whether it ends at an untouched entry."""
        todo, done, links = real.split(os.sep)[::-1], "", 0
        while todo:
            name = todo.pop()
            if name in ("", os.curdir, os.pardir):
                done = done.rpartition(os.sep)[0] if name == os.pardir else done
                continue
            where = self.root + done + os.sep + name
            if self.is_untouched(where):
                if not prepare:
                    return self._beyond(done + os.sep + name, todo[::-1], follow), True
                if not any(todo):
                    return where, True
                self.detach(where)
            elif _is_link(where) and (follow or todo) and links < _MAX_LINKS:
                target, links = _readlink(where), links + 1
                if os.path.isabs(target):
                    inside = self._real(target)
                    if inside is None:
                        return os.path.join(target, *todo[::-1]), False
                    target, done = inside, ""
                todo += target.split(os.sep)[::-1]
                continue
            done += os.sep + name
        return self.root + done, False

    def _beyond(self, real: str, rest: list[str], follow: bool) -> str:
        """Below an untouched folder all is real, unless the path climbs out again."""
        whole = os.path.join(real, *rest)
        if os.pardir in rest:
            return self._walk(os.path.normpath(whole), follow, prepare=False)[0]
        return whole


def _is_link(path: str) -> bool:
    try:
        return stat.S_ISLNK(_lstat(path).st_mode)
    except OSError:
        return False
