"""Write a file of encoded data again with other ids, in its own layout. The type widens where it must."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from ckptcheck.fixes.flat_writers import npy_header
from ckptcheck.fixes.recoding import Ids, Recoding
from ckptcheck.fixes.sink import File, Payload, copied_file, of_bytes, plain_file
from ckptcheck.formats.checkpoints.numbers import boxes
from ckptcheck.formats.datasets import READERS
from ckptcheck.formats.datasets.binary import pieces
from ckptcheck.formats.datasets.indexed import DTYPES, Index, read_index
from ckptcheck.formats.datasets.npy import MAX_HEADER_BYTES, read_header
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source

PIECE_IDS = 1 << 20
# fairseq stores ids in 16 bits below this many rows.
_NARROW_ROWS = 65500
_CODE_AT = 17


def recoded_files(source: Source, columns: Mapping[str, Recoding]) -> dict[str, File]:
    """By the paths of the files that they replace. A file that is one array has the column ""."""
    index = source.parent.child(source.name.removesuffix(".bin") + ".idx")
    head = source.read(0, 1024)
    if source.name.endswith(".bin") and index.is_file():
        return _indexed(read_index(index), columns[""])
    if READERS["npy"][0](head):
        return {source.path: _npy(source, columns[""])}
    if READERS["hdf5"][0](head):
        return {source.path: copied_file(source)._replace(finish=partial(_recode_hdf5, columns))}
    raise CannotCheck(f"reindex writes .idx with .bin, .npy and HDF5; encode {source} again from its text")


def _wide_enough(dtype: np.dtype[Any], rows: int) -> np.dtype[Any]:
    return dtype if rows - 1 <= np.iinfo(dtype).max else np.dtype("<i4")


def _mapped(
    source: Source,
    start: int,
    total: int,
    was: np.dtype[Any],
    now: np.dtype[Any],
    change: Callable[[Ids], Ids],
) -> Payload:
    def blocks() -> Iterator[bytes]:
        for numbers in pieces(source, start, total * was.itemsize, was.str):
            yield change(numbers).astype(now, copy=False).tobytes()

    return Payload(total * now.itemsize, blocks)


def _npy(source: Source, recoding: Recoding) -> File:
    shape, by_column, was, start = read_header(source.read(0, MAX_HEADER_BYTES), source)
    if source.size() > start + math.prod(shape) * was.itemsize:
        raise CannotCheck(f"{source} holds more after its first array; save each array in a file of its own")
    now = _wide_enough(was, recoding.wanted.size)
    header = of_bytes(npy_header(now.str, shape, by_column))
    return plain_file(header, _mapped(source, start, math.prod(shape), was, now, recoding.recode))


def _indexed(index: Index, recoding: Recoding) -> dict[str, File]:
    was, rows = np.dtype(index.dtype), recoding.wanted.size
    total = index.data.size() // was.itemsize
    if index.layout == "lazy":
        if _wide_enough(was, rows + 1) != was:
            raise CannotCheck(f"{index.data} holds {was.name}, which is too narrow for {rows} ids")
        ids = _mapped(index.data, 0, total, was, was, lambda stored: recoding.recode(stored - 1) + 1)
        return {index.data.path: plain_file(ids), index.source.path: copied_file(index.source)}
    # As the preprocessing would choose, but int32 stays: fairseq before 0.12 knows no uint32.
    now = _wide_enough(was, rows)
    if index.layout == "mmap":
        now = np.dtype("<u2") if rows < _NARROW_ROWS else np.dtype("<u4") if was.itemsize < 4 else was
    code = next(code for code, name in DTYPES.items() if np.dtype(name) == now)
    start = index.table + 4 * index.rows
    end, offsets = start + 8 * index.rows, np.dtype("<i8")
    table = plain_file(
        Payload(_CODE_AT, place=(index.source, 0)),
        of_bytes(bytes([code])),
        Payload(start - _CODE_AT - 1, place=(index.source, _CODE_AT + 1)),
        _mapped(
            index.source, start, index.rows, offsets, offsets, lambda at: at // was.itemsize * now.itemsize
        ),
        Payload(index.source.size() - end, place=(index.source, end)),
    )
    ids = _mapped(index.data, 0, total, was, now, recoding.recode)
    return {index.data.path: plain_file(ids), index.source.path: table}


def _recode_hdf5(columns: Mapping[str, Recoding], path: str) -> None:
    """In the copy, so that attributes, links and the other datasets stay as they are."""
    import h5py

    with h5py.File(path, "r+") as file:
        done = set()
        for name, recoding in columns.items():
            dataset = file[name]
            if dataset.external or dataset.is_virtual:
                raise CannotCheck(f"the ids of {name} lie in other files, which reindex does not change")
            if dataset.id not in done:
                done.add(dataset.id)
                _recode_dataset(file, name, recoding)


def _recode_dataset(file: Any, name: str, recoding: Recoding) -> None:
    import h5py

    old = new = file[name]
    is_ragged = old.dtype.kind == "O"
    was = np.dtype(old.dtype.metadata["vlen"]) if is_ragged else old.dtype
    now = _wide_enough(was, recoding.wanted.size)
    if now != was:
        new = file.create_dataset_like(None, old, dtype=h5py.vlen_dtype(now) if is_ragged else now)
        new.attrs.update(old.attrs)
    if is_ragged:
        for place in itertools.product(*map(range, old.shape)):
            new[place] = recoding.recode(old[place]).astype(now)
    for corner, shape in () if is_ragged else boxes(old.shape, PIECE_IDS):
        part = tuple(slice(at, at + length) for at, length in zip(corner, shape, strict=True))
        new[part] = recoding.recode(old[part]).astype(now)
    if new is not old:
        del file[name]
        file[name] = new
