"""Where a command may write. The path is resolved once, so what is checked is what is written."""

from __future__ import annotations

import errno
import os
import stat
from pathlib import Path
from typing import NamedTuple

from ckptcheck.files.paths import is_same, lies_in
from ckptcheck.records.errors import CannotCheck, cause_of
from ckptcheck.records.inputs import current_inputs


class Output(NamedTuple):
    # As the user typed it.
    shown: str
    # Absolute, with no link on the way. Its last name may be a link, which is then what gets replaced.
    place: str
    is_folder: bool
    force: bool

    def through_link(self) -> Output:
        """For a file that is kept up to date where it lies, such as a config."""
        return self._replace(place=os.path.realpath(self.place))

    def require_free(self) -> None:
        """Even `--force` replaces only something of the same kind that is no input."""
        if not os.path.lexists(self.place):
            return
        self.require_no_input()
        if not self.force:
            raise CannotCheck(f"{self.shown} exists; pass --force to replace it")
        is_same_kind = os.path.isdir if self.is_folder else os.path.isfile
        if not is_same_kind(self.place):
            kind = "folder" if self.is_folder else "file"
            raise CannotCheck(f"{self.shown} exists and is not a {kind}; choose another path")
        if lies_in(os.curdir, self.place):
            raise CannotCheck(f"{self.shown} holds the working folder; choose another path")

    def require_no_input(self) -> None:
        """What is there now must be nothing that the command has read or was given, nor a part of it."""
        inputs = current_inputs()
        if inputs is None or not os.path.exists(self.place):
            return
        read = {place: file.shown for place, file in inputs.read.items()}
        replaces = lies_in if os.path.isdir(self.place) else is_same
        for place, shown in (read | inputs.given).items():
            if replaces(place, self.place):
                raise self.replacing(shown)
        for place, shown in inputs.given.items():
            if os.path.isdir(place) and lies_in(self.place, place):
                raise self.replacing(f"{os.path.basename(self.place)} in {shown}")

    def require_outside(self, folder: str) -> None:
        """For a folder that is being copied, where even a new file would change the input."""
        if os.path.isdir(folder) and lies_in(self.place, folder):
            raise CannotCheck(
                f"{self.shown} lies inside the input {folder}, which is never changed; choose another path"
            )

    def replacing(self, path: str) -> CannotCheck:
        return CannotCheck(f"writing {self.shown} would replace the input {path}; choose another path")

    def unwritable(self, error: OSError) -> CannotCheck:
        return _unwritable(self.shown, error)


def resolve_output(path: str, *, is_folder: bool = False, force: bool = False) -> Output:
    """As the kernel would, except that folders on the way need not exist yet."""
    if not path or "\0" in path:
        raise CannotCheck(f"{path!r} is not a path that can be written")
    last = os.path.basename(path)
    if last in ("", os.curdir, os.pardir) and not is_folder:
        raise CannotCheck(f"{path} can only be a folder, and one file is to be written; give the file's name")
    try:
        if last in (os.curdir, os.pardir) or Path(path).name in ("", os.pardir):
            place = _existing_folder(path)
        else:
            place = os.path.join(_folder(Path(path).parent), Path(path).name)
    except OSError as error:
        raise _unwritable(path, error) from None
    return Output(path, place, is_folder, force)


def _folder(path: Path) -> str:
    missing: list[str] = []
    # Where `..` follows a missing folder, it leads nowhere.
    while not os.path.lexists(path) and path.name not in ("", os.pardir):
        missing.insert(0, path.name)
        path = path.parent
    return os.path.join(_existing_folder(str(path)), *missing)


def _existing_folder(path: str) -> str:
    if not stat.S_ISDIR(os.stat(path).st_mode):
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
    return os.path.realpath(path)


def _unwritable(path: str, error: OSError) -> CannotCheck:
    return CannotCheck(f"{path} could not be written: {cause_of(error)}; nothing was changed")
