"""OUT appears whole or not at all: it is written under another name, checked, and only then renamed."""

from __future__ import annotations

import errno
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType

from ckptcheck.files.paths import is_within
from ckptcheck.files.progress import progress
from ckptcheck.fixes.sink import File, new_file
from ckptcheck.records.errors import CannotCheck, cause_of

UNFINISHED = ".unfinished-"
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))


def require_free(out: str, inputs: Iterable[str], *, folder: bool, force: bool) -> None:
    """Even `--force` replaces only something of the same kind that is no input."""
    place = os.path.realpath(out)
    for path in inputs:
        given = os.path.realpath(path)
        if is_within(given, place) or _is_same(given, place):
            raise CannotCheck(f"writing {out} would replace the input {path}; choose another OUT")
    if not os.path.isdir(os.path.dirname(os.path.abspath(out))):
        raise CannotCheck(f"the folder of {out} does not exist")
    if not os.path.lexists(out):
        return
    if not force:
        raise CannotCheck(f"{out} exists; pass --force to replace it")
    if not (os.path.isdir(out) if folder else os.path.isfile(out)):
        raise CannotCheck(f"{out} exists and is not a {'folder' if folder else 'file'}; choose another OUT")
    if is_within(os.path.realpath(os.curdir), place):
        raise CannotCheck(f"{out} holds the working folder; choose another OUT")


def require_outside(out: str, folder: str) -> None:
    if os.path.isdir(folder) and is_within(os.path.realpath(out), os.path.realpath(folder)):
        raise CannotCheck(f"{out} lies inside the input {folder}, which is never changed; choose another OUT")


class Stage:
    """`path` is where to write. It keeps OUT's folder and ending, so that it is read as OUT will be."""

    def __init__(self, out: str) -> None:
        self.out = os.path.normpath(out)
        self.path = _unused_name(self.out)

    def write(self, files: Mapping[str, File]) -> None:
        """The files by their paths within OUT; the path "" is OUT itself."""
        with progress(f"writing {self.out}", sum(file.size for file in files.values())) as advance:
            for name, file in files.items():
                path = os.path.join(self.path, name) if name else self.path
                if name:
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                with new_file(path, advance) as sink:
                    file.write(sink)
                if file.finish:
                    file.finish(path)
                    with open(path, "r+b") as stream:
                        os.fsync(stream.fileno())

    def publish(self) -> None:
        if os.path.isdir(self.path):
            for folder, _, _ in os.walk(self.path):
                _sync_folder(folder)
        if os.path.isdir(self.out):
            # A folder cannot be renamed over another.
            former = _unused_name(self.out)
            os.rename(self.out, former)
            try:
                os.rename(self.path, self.out)
            except BaseException:
                os.rename(former, self.out)
                raise
            _remove(former)
        else:
            os.replace(self.path, self.out)
        _sync_folder(os.path.dirname(self.out) or os.curdir)


@contextmanager
def staged(out: str) -> Iterator[Stage]:
    """Whatever has not been published when the block ends is removed."""
    stage = Stage(out)
    with _termination_as_exit():
        try:
            yield stage
        except OSError as error:
            if error.errno in _NO_ROOM or str(error.filename).startswith(stage.path):
                cause = cause_of(error)
                raise CannotCheck(f"{out} could not be written: {cause}; nothing was changed") from None
            raise
        finally:
            _remove(stage.path)


@contextmanager
def _termination_as_exit() -> Iterator[None]:
    """A scheduler's SIGTERM would otherwise end the process without running any clean-up."""

    def leave(number: int, _frame: FrameType | None) -> None:
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _unused_name(out: str) -> str:
    folder, name = os.path.split(out)
    return os.path.join(folder, f"{UNFINISHED}{os.urandom(4).hex()}-{name[-50:]}")


def _is_same(one: str, other: str) -> bool:
    """Names that differ in case alone may be one file."""
    return (
        one.lower() == other.lower()
        and all(map(os.path.exists, (one, other)))
        and os.path.samefile(one, other)
    )


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            os.remove(path)


def _sync_folder(path: str) -> None:
    # Windows cannot open a folder, and some file systems cannot sync one.
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
