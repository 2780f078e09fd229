"""A folder that holds a checkpoint."""

from __future__ import annotations

from ckptcheck.checkpoints import read_file, reader_for
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing


def weight_files(folder: Source) -> list[Source]:
    files = [child for child in folder.children() if child.is_file()]
    return [file for file in files if reader_for(file) not in (None, "plain_pickle")]


def read_folder(folder: Source, key: str | None) -> Checkpoint:
    files = weight_files(folder)
    if len(files) != 1:
        held = f"{listing(file.name for file in files)}; name one of them" if files else "no checkpoint"
        raise CannotCheck(f"{folder} holds {held}")
    return read_file(files[0], key)
