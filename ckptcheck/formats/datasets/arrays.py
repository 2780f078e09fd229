"""Arrays and tensors of any layout as fields."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptcheck.formats.checkpoints.numbers import Box, Numbers, block_elements, boxes
from ckptcheck.formats.datasets.binary import array_block, binary_chunks, row_ranges
from ckptcheck.records.checkpoint import ITEM_BYTES, Shape, Tensor, is_contiguous
from ckptcheck.records.dataset import Block, Chunk
from ckptcheck.records.source import Source


class StridedChunk(NamedTuple):
    """Rows of a tensor that is transposed, compressed or held in a pickle."""

    tensor: Tensor
    first: int
    shape: Shape

    @property
    def size(self) -> int:
        return self.tensor._replace(shape=self.shape).elements * ITEM_BYTES[self.tensor.dtype]

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        yield array_block(columns[0], self.shape, self._pieces())

    def _pieces(self) -> Iterator[NDArray[Any]]:
        with Numbers(self.tensor) as numbers:
            for corner, shape in boxes(self.shape, block_elements(self.tensor)):
                yield numbers.read(Box((corner[0] + self.first, *corner[1:]), shape)).reshape(-1)


def tensor_chunks(source: Source, tensor: Tensor) -> Sequence[Chunk]:
    """`tensor` is dense, and holds whole numbers."""
    if not tensor.shape:
        tensor = tensor._replace(shape=(1,), strides=None)
    storage, width = tensor.storage, ITEM_BYTES[tensor.dtype]
    start = storage.start() if storage else None
    if storage and start is not None and is_contiguous(tensor):
        dtype = np.dtype(tensor.dtype).newbyteorder(">" if storage.big_endian else "<").str
        return binary_chunks(storage.source, start + tensor.offset * width, dtype, tensor.shape)
    chunks = [StridedChunk(tensor, first, shape) for first, shape in row_ranges(source, tensor.shape, width)]
    # A compressed stream can only be read from its start.
    return [StridedChunk(tensor, 0, tensor.shape)] if chunks and start is None else chunks
