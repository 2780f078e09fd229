"""An HDF5 file. Each dataset of whole numbers is a field, and a group may name its split."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ckptcheck.formats.checkpoints.numbers import boxes
from ckptcheck.formats.datasets.binary import array_block, binary_chunks, row_ranges
from ckptcheck.formats.datasets.field_names import field_role, split_in
from ckptcheck.formats.datasets.search import Search
from ckptcheck.records.checkpoint import Shape
from ckptcheck.records.dataset import Block, Chunk, Field, Shard
from ckptcheck.records.errors import broken, needs_package
from ckptcheck.records.source import Source

PIECE_IDS = 1 << 20
# Of a dataset whose rows have lengths of their own.
BLOCK_ROWS = 1 << 10
GUESSED_ROW_BYTES = 1 << 10


class DatasetChunk(NamedTuple):
    """Rows of a dataset that is compressed, or stored in parts."""

    source: Source
    first: int
    shape: Shape
    size: int

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        with _opened(self.source) as file:
            dataset = file[columns[0]]
            if dataset.dtype.kind != "O":
                yield array_block(columns[0], self.shape, self._pieces(dataset))
                return
            for start in range(self.first, self.first + self.shape[0], BLOCK_ROWS):
                rows = dataset[start : min(start + BLOCK_ROWS, self.first + self.shape[0])]
                sequences = np.array([len(sequence) for sequence in rows.flat])
                lengths = sequences.reshape(len(rows), -1).sum(axis=1)
                yield Block(columns[0], [np.concatenate(list(rows.flat))], lengths, sequences)

    def _pieces(self, dataset: Any) -> Iterator[Any]:
        with _as_damage(self.source):
            for (row, *rest), shape in boxes(self.shape, PIECE_IDS):
                sides = zip((row + self.first, *rest), shape, strict=True)
                yield dataset[tuple(slice(at, at + length) for at, length in sides)].reshape(-1)


def read(source: Source, search: Search) -> list[Field]:
    fields = []
    with _opened(source) as file:
        for path, dataset in _datasets(file, source, search):
            dtype = np.dtype((dataset.dtype.metadata or {}).get("vlen", dataset.dtype))
            if dtype.kind not in "iu":
                search.pass_over(source, path, dtype.name)
            elif dataset.is_virtual or dataset.external:
                # h5py would read zeros for whichever of those files is missing.
                search.log.skip(
                    "data",
                    f"{path} in {source}",
                    "its values lie in other files; name those as PATHs",
                    source.path,
                )
            elif dataset.shape and (path in search.named or not _holds_pixels(path, dtype, dataset.shape)):
                *groups, name = path.split("/")
                is_split = name == split_in(name) and bool(groups)
                shard = Shard(source.path, split_in(path), dtype.name, _chunks(source, dataset), path)
                has_rows = len(dataset.shape) > 1 or dataset.dtype.kind == "O"
                fields.append(
                    Field(groups[-1] if is_split else name, (shard,), "sequences" if has_rows else "flat")
                )
    return fields


def _holds_pixels(path: str, dtype: Any, shape: Shape) -> bool:
    """Bytes in a grid, under a name that promises no ids: a picture, or the frames of a video."""
    is_grid = len(shape) > 2 or (len(shape) == 2 and path.rpartition("/")[2].isdecimal())
    return bool(dtype == np.uint8) and is_grid and not field_role(path.rpartition("/")[2], ())


def _datasets(file: Any, source: Source, search: Search) -> Iterator[tuple[str, Any]]:
    import h5py

    waiting, seen = [("", file["/"])], set()
    while waiting:
        prefix, group = waiting.pop(0)
        for name in group:
            link = group.get(name, getlink=True)
            if isinstance(link, h5py.ExternalLink):
                search.log.skip(
                    "data",
                    f"{prefix}{name} in {source}",
                    f"it is a link; name {link.filename} as a PATH",
                    source.path,
                )
            elif (item := group.get(name)) is not None and item.id not in seen:
                if isinstance(item, h5py.Dataset):
                    yield f"{prefix}{name}", item
                elif isinstance(item, h5py.Group):
                    seen.add(item.id)
                    waiting.append((f"{prefix}{name}/", item))


def _chunks(source: Source, dataset: Any) -> Sequence[Chunk]:
    is_ragged = dataset.dtype.kind == "O"
    offset = None if is_ragged or dataset.file.userblock_size else dataset.id.get_offset()
    if offset is not None and dataset.id.get_type().get_precision() == 8 * dataset.dtype.itemsize:
        # h5py reads in one thread at a time, and these bytes need nothing from it.
        return binary_chunks(source, offset, dataset.dtype.str, dataset.shape)
    width = GUESSED_ROW_BYTES if is_ragged else dataset.dtype.itemsize
    return [
        DatasetChunk(source, first, shape, math.prod(shape) * width)
        for first, shape in row_ranges(source, dataset.shape, width)
    ]


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    try:
        import h5py
    except ImportError:
        raise needs_package(f"reading {source}", "h5py", "hdf5") from None
    with (
        source.open() as stream,
        _as_damage(source),
        h5py.File(stream.name if source.is_local else stream, "r") as file,
    ):
        yield file


@contextmanager
def _as_damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, RuntimeError, ValueError, TypeError) as error:
        raise broken(source, f"cannot be read as HDF5: {error}", "Copy or write the file again") from None
