"""The one way to write. An output is made under another name, and appears complete or not at all."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ckptcheck.files.changes import InputChanged
from ckptcheck.files.output import Output
from ckptcheck.files.signals import signals_as_exit
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.inputs import current_inputs

UNFINISHED = ".unfinished-"
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))


class Stage:
    """`path` is where to write. It has the output's folder and ending, so it is read as that will be."""

    def __init__(self, output: Output) -> None:
        self.output = output
        self._place = _unused_name(output.place)
        self._former = _unused_name(output.place)
        self._made_folders: list[Path] = []
        self._is_published = False
        self.path = self._place if os.path.isabs(output.shown) else os.path.relpath(self._place)
        # The name that reports give the output: tidied, unless that would make it another place.
        tidy = os.path.normpath(output.shown)
        self.out = output.shown if os.pardir in Path(output.shown).parts else tidy

    def make_folders(self) -> None:
        missing = [folder for folder in Path(self._place).parents if not os.path.lexists(folder)]
        for folder in reversed(missing):
            with suppress(FileExistsError):
                folder.mkdir()
                self._made_folders.append(folder)

    def publish(self) -> None:
        """Refuses if an input has changed, or if the output's place has been taken in the meantime."""
        inputs = current_inputs()
        try:
            _sync_all(self._place)
            if inputs and (path := inputs.changed()):
                raise InputChanged(path)
            if self.output.force:
                self.output.require_free()
                self._replace()
            else:
                _rename_to_free_name(self._place, self.output.place)
        except FileExistsError:
            raise CannotCheck(
                f"{self.out} appeared while this was being written, and is kept; pass --force to replace it"
            ) from None
        except OSError as error:
            raise self.output.unwritable(error) from None
        self._is_published = True
        for each in inputs.with_outer() if inputs else ():
            each.is_settled = True
        for entry in (Path(self.output.place), *self._made_folders):
            _sync_folder(str(entry.parent))

    def clean_up(self) -> None:
        if os.path.lexists(self._former) and not os.path.lexists(self.output.place):
            os.rename(self._former, self.output.place)
        # While the new folder has not taken its place, the former one may be the only copy.
        if not os.path.lexists(self._place):
            _remove(self._former)
        _remove(self._place)
        if not self._is_published:
            for folder in reversed(self._made_folders):
                with suppress(OSError):
                    folder.rmdir()

    def _replace(self) -> None:
        if self.output.is_folder and os.path.lexists(self.output.place):
            # A folder cannot be renamed over another.
            os.rename(self.output.place, self._former)
        elif os.path.isfile(self.output.place):
            with suppress(OSError):
                shutil.copymode(self.output.place, self._place)
        os.replace(self._place, self.output.place)


@contextmanager
def staged(output: Output) -> Iterator[Stage]:
    """Whatever has not been published when the block ends is removed, with the folders made for it."""
    output.require_free()
    stage = Stage(output)
    with signals_as_exit():
        try:
            try:
                stage.make_folders()
            except OSError as error:
                raise output.unwritable(error) from None
            yield stage
        except OSError as error:
            if error.errno in _NO_ROOM or str(error.filename).startswith(stage.path):
                raise output.unwritable(error) from None
            raise
        finally:
            stage.clean_up()


def write_text(output: Output, text: str) -> None:
    with staged(output) as stage:
        stage_text(stage, text)
        stage.publish()


def stage_text(stage: Stage, text: str) -> None:
    with open(stage.path, "x", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.write(text)


def _rename_to_free_name(old: str, new: str) -> None:
    """Raises FileExistsError. A file's old name may remain, for the caller to remove."""
    if os.path.isfile(old):
        try:
            os.link(old, new)
            return
        except FileExistsError:
            raise
        except OSError:
            pass  # Some file systems have no hard links.
    if os.path.lexists(new):
        raise FileExistsError
    # The kernel itself never renames a folder over a file, or over a folder that holds anything.
    os.rename(old, new)


def _unused_name(place: str) -> str:
    folder, name = os.path.split(place)
    return os.path.join(folder, f"{UNFINISHED}{os.urandom(4).hex()}-{name[-50:]}")


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            os.remove(path)


def _sync_all(path: str) -> None:
    if os.path.isfile(path):
        _sync_file(path)
    for folder, _, names in os.walk(path):
        for name in names:
            _sync_file(os.path.join(folder, name))
        _sync_folder(folder)


def _sync_file(path: str) -> None:
    with open(path, "r+b") as stream:
        os.fsync(stream.fileno())


def _sync_folder(path: str) -> None:
    # Windows cannot open a folder, and some file systems cannot sync one.
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
