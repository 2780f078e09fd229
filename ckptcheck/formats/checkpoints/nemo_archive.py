"""A `.nemo` file: a tar archive of NeMo's files."""

from __future__ import annotations

from dataclasses import replace
from typing import NoReturn

from ckptcheck.formats.checkpoints import nemo_folder
from ckptcheck.formats.checkpoints.bad_downloads import refuse
from ckptcheck.formats.checkpoints.file_readers import GZIP_MAGIC
from ckptcheck.formats.checkpoints.parts import by_name
from ckptcheck.formats.checkpoints.tar_members import open_tar
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import COPY_AGAIN, CannotCheck, broken
from ckptcheck.records.source import Source
from ckptcheck.records.wording import command, path_word


def read(source: Source, key: str | None) -> Checkpoint:
    if source.read(0, len(GZIP_MAGIC)) == GZIP_MAGIC:
        _refuse_compressed(source)
    folder = open_tar(source)
    files = by_name(folder)
    # An archive that was packed again by hand may have one top folder.
    if len(files) == 1 and (top := next(iter(files.values()))).is_dir():
        folder, files = top, by_name(top)
    checkpoint = nemo_folder.read(folder, files, key)
    if checkpoint is None and nemo_folder.CONFIG in files:
        raise broken(source, f"has a {nemo_folder.CONFIG} and no weights", COPY_AGAIN)
    if checkpoint is None:
        refuse(source)
    return replace(checkpoint, source=source, format="nemo", files=(source,), pickled=None)


def _refuse_compressed(source: Source) -> NoReturn:
    """Its files cannot be reached without inflating all that lies before them."""
    path = source.path if source.is_local else source.name
    packed, plain = (command(path_word(name)) for name in (path, f"{path.removesuffix('.nemo')}.plain.nemo"))
    raise CannotCheck(
        f"{source} is gzipped, as older NeMo archives are, and cannot be read where it lies; "
        f"check an uncompressed copy: gzip -dc < {packed} > {plain}"
    )
