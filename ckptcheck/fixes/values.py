"""The numbers of an edited tensor, a block at a time: moved rows, new rows, fresh values and casts."""

from __future__ import annotations

import math
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.fixes.edits import Edit
from ckptcheck.fixes.rows import NEW, RowMap
from ckptcheck.formats.checkpoints.numbers import (
    BLOCK_ELEMENTS,
    Numbers,
    block_elements,
    blocks,
    boxes,
    numpy_dtype,
)
from ckptcheck.formats.checkpoints.storage_reader import StorageReader
from ckptcheck.records.checkpoint import ITEM_BYTES, ByteRange, Tensor, is_contiguous
from ckptcheck.records.errors import Fault
from ckptcheck.records.facts.edits import EditRefused
from ckptcheck.records.source import Source

# A table up to this size is reordered in memory; a larger one is read row by row.
MAX_HELD_ELEMENTS = 1 << 22
FRESH_DEVIATION = 0.02

_STARTS_AT_ONE = re.compile(r"(weight|gamma|scale|running_var|\.g)$")
_STARTS_AT_ZERO = re.compile(r"bias|lora_B|lora_embedding_A")

Array = NDArray[Any]


def edited_blocks(edit: Edit, big_endian: bool) -> Iterator[bytes]:
    dtype = numpy_dtype(edit.dtype)
    if edit.parts:
        yield from (block for part in edit.parts for block in edited_blocks(part, big_endian))
        return
    if edit.formula:
        from ckptcheck.fixes.converted_values import converted_blocks

        arrays = converted_blocks(edit, edit.formula)
    elif edit.fresh or edit.tensor is None:
        arrays = _fresh(edit.fresh or "", edit.shape)
    elif edit.rows:
        arrays = _fitted(edit, edit.tensor, edit.rows)
    else:
        arrays = blocks(edit.tensor)
    for values in arrays:
        cast = values if values.dtype == dtype else _cast(values, dtype, edit)
        yield (cast.view(f"u{cast.itemsize}").byteswap() if big_endian else cast).tobytes()


def _cast(values: Array, dtype: Any, edit: Edit) -> Array:
    """Rounding a float is the only loss that a cast may have."""
    with np.errstate(all="ignore"):
        wide = values.astype(np.float64)
        cast: Array = wide.astype(dtype) if "float" in edit.dtype else values.astype(dtype)
        if "float" in edit.dtype:
            lost = np.isfinite(wide) & ~np.isfinite(cast.astype(np.float64))
        else:
            lost = cast.astype(np.float64) != wide
    if lost.any():
        name = edit.stored or edit.fresh or ""
        message = f"{name} holds {wide[lost].flat[0]:g}, which {edit.dtype} cannot hold"
        advice = f"Build the model with this tensor in {values.dtype.name}"
        raise Fault(EditRefused(None, "bad-values", message, advice, keys=(name,)))
    return cast


def _fresh(name: str, shape: tuple[int, ...]) -> Iterator[Array]:
    """Small random matrices, and norms and biases that change nothing. The name is the seed."""
    random = np.random.default_rng(zlib.crc32(name.encode("utf-8", "surrogatepass")))
    total = math.prod(shape)
    deviation = min(FRESH_DEVIATION, max(math.prod(shape[1:]), 1) ** -0.5)
    for first in range(0, total, BLOCK_ELEMENTS):
        size = min(BLOCK_ELEMENTS, total - first)
        if len(shape) < 2 or _STARTS_AT_ZERO.search(name):
            yield np.full(size, len(shape) < 2 and bool(_STARTS_AT_ONE.search(name)), np.float32)
        else:
            yield random.standard_normal(size, np.float32) * np.float32(deviation)


def _fitted(edit: Edit, tensor: Tensor, rows: RowMap) -> Iterator[Array]:
    if edit.axis == 0 and tensor.elements > MAX_HELD_ELEMENTS:
        with _row_by_row(tensor) as plain, closing(_StoredRows(plain)) as table:
            yield from _reordered(table, edit, rows)
        return
    # Each box spans the whole axis, so it can be reordered by itself.
    most = max(block_elements(tensor), math.prod(tensor.shape[edit.axis :]))
    with Numbers(tensor) as numbers:
        for box in boxes(tensor.shape, most):
            parts = _reordered(np.moveaxis(numbers.read(box), edit.axis, 0), edit, rows)
            yield np.ascontiguousarray(np.moveaxis(np.concatenate(list(parts)), 0, edit.axis))


class _StoredRows:
    """Stands for an array that is too large to hold. `tensor` lies in plain order in a file."""

    def __init__(self, tensor: Tensor) -> None:
        assert tensor.storage is not None
        self.shape = tensor.shape
        self._dtype: Any = numpy_dtype(tensor.dtype)
        self._start = tensor.offset * ITEM_BYTES[tensor.dtype]
        self._width = math.prod(tensor.shape[1:]) * ITEM_BYTES[tensor.dtype]
        self._reader = StorageReader(tensor.storage, tensor.storage.size)
        self._reader.read_ahead(self._start, self.shape[0] * self._width)

    def close(self) -> None:
        self._reader.close()

    def __getitem__(self, rows: Array) -> Array:
        """Rows that follow each other take one read."""
        firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
        offsets = self._start + rows[firsts] * self._width
        lengths = np.diff(firsts, append=len(rows)) * self._width
        values: Array = self._reader.gather(offsets.tolist(), lengths.tolist()).view(self._dtype)
        return values.reshape(len(rows), *self.shape[1:])


def _reordered(table: Array | _StoredRows, edit: Edit, rows: RowMap) -> Iterator[Array]:
    sources = np.array(rows.sources, np.int64)
    step = _rows_per_block(table.shape)
    start: Array | float = 0.0
    if edit.init != "zero" and (sources == NEW).any():
        start = _mean(table, _trained_rows(rows)) * _shortening(edit.directions)
    for first in range(0, rows.now, step):
        wanted = sources[first : first + step]
        is_new = wanted == NEW
        if not is_new.any():
            yield table[wanted]
            continue
        kept = table[wanted[~is_new] if not is_new.all() else np.zeros(1, np.int64)]
        block = np.empty((len(wanted), *table.shape[1:]), kept.dtype)
        block[~is_new] = kept
        block[is_new] = start
        for place in np.flatnonzero(is_new).tolist() if edit.init == "pieces" else ():
            if pieces := rows.spelling(first + place):
                block[place] = _mean(table, np.array(pieces))
        yield block


def _trained_rows(rows: RowMap) -> Array:
    """Rows that only round the size up have never been a token's."""
    old = rows.old
    named = [row for row, token in old.tokens.items() if token not in old.fillers] if old else []
    return np.array(sorted(row for row in named if 0 <= row < rows.was) or range(rows.was), np.int64)


def _mean(table: Array | _StoredRows, rows: Array) -> Array:
    """Its logit is the mean of the old logits, so it never tops them. Infinite biases are left out."""
    total, counted = np.zeros(table.shape[1:]), np.zeros(table.shape[1:])
    step = _rows_per_block(table.shape)
    for first in range(0, len(rows), step):
        block = table[rows[first : first + step]].astype(np.float64)
        finite = np.isfinite(block)
        total += block.sum(axis=0, where=finite)
        counted += finite.sum(axis=0)
    return total / np.maximum(counted, 1)


def _shortening(directions: Tensor | None) -> float:
    """The mean of many rows is shorter than they are. Weight norm would stretch it to full length again."""
    if directions is None or not directions.elements:
        return 1.0
    total, lengths = np.zeros(directions.elements // directions.shape[0]), 0.0
    with Numbers(directions) as numbers:
        for box in boxes(directions.shape, max(block_elements(directions), len(total))):
            block = numbers.read(box).reshape(-1, len(total)).astype(np.float64)
            total += block.sum(axis=0)
            lengths += float(np.linalg.norm(block, axis=1).sum())
    return float(np.linalg.norm(total)) / lengths if lengths > 0 else 1.0


def _rows_per_block(shape: tuple[int, ...]) -> int:
    return max(BLOCK_ELEMENTS // max(math.prod(shape[1:]), 1), 1)


@contextmanager
def _row_by_row(tensor: Tensor) -> Iterator[Tensor]:
    """The same values where any row takes one read: a transposed or scattered table goes through the disk."""
    storage = tensor.storage
    if storage and storage.start() is not None and not storage.big_endian and is_contiguous(tensor):
        yield tensor
        return
    with tempfile.TemporaryDirectory() as folder:
        spool = Source(folder).child("rows")
        with open(spool.path, "wb") as stream:
            for block in blocks(tensor):
                stream.write(block.tobytes())
        yield Tensor(tensor.shape, tensor.dtype, ByteRange(spool, 0, spool.size()))
