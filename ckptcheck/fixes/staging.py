"""Staging by path, on top of `files.output` and `files.staging`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from ckptcheck.files import staging
from ckptcheck.files.output import Output, resolve_output
from ckptcheck.fixes.sink import File, write_files
from ckptcheck.records.inputs import note_given

_free: ContextVar[Output] = ContextVar("free")


def require_free(out: str, inputs: Iterable[str], *, folder: bool, force: bool) -> None:
    note_given(*inputs)
    _free.set(resolve_output(out, is_folder=folder, force=force))
    _free.get().require_free()


def require_outside(out: str, folder: str) -> None:
    resolve_output(out, is_folder=True).require_outside(folder)


class CopyStage:
    def __init__(self, stage: staging.Stage) -> None:
        self._stage = stage
        self.path, self.out, self.publish = stage.path, stage.out, stage.publish

    def write(self, files: Mapping[str, File]) -> None:
        write_files(self._stage, files)


@contextmanager
def staged(out: str) -> Iterator[CopyStage]:
    """`require_free` comes first, and says what kind of output it is and whether to force."""
    output = _free.get()
    assert output.shown == out
    with staging.staged(output) as stage:
        yield CopyStage(stage)
