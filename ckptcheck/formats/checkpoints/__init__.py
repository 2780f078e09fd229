"""Checkpoints in every format, as files or as folders."""

from __future__ import annotations

from ckptcheck.formats.checkpoints.file_readers import LEGACY_MAGIC, is_torch_file, read_file, reader_for
from ckptcheck.formats.checkpoints.partial import refuse_partial, refuse_rank_file
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.source import Source

__all__ = ["LEGACY_MAGIC", "is_torch_file", "read_checkpoint", "read_file", "reader_for"]


def read_checkpoint(source: Source, key: str | None = None) -> Checkpoint:
    """A file or a folder, with the files that belong with it."""
    if source.is_dir():
        from ckptcheck.formats.checkpoints.folders import read_folder

        checkpoint = read_folder(source, key)
    else:
        from ckptcheck.formats.checkpoints.companions import beside_file

        refuse_rank_file(source)
        checkpoint = _with_other_parts(source, key) or beside_file(read_file(source, key))
    refuse_partial(checkpoint)
    return checkpoint


def _with_other_parts(file: Source, key: str | None) -> Checkpoint | None:
    from ckptcheck.formats.checkpoints.rank_names import FAIRSEQ_PART

    if not FAIRSEQ_PART.fullmatch(file.name):
        return None
    from ckptcheck.formats.checkpoints.rank_files import read_set_of

    return read_set_of(file, key)
