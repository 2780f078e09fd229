"""Tensors whose bytes lie inside the pickle itself: numpy arrays, and tensors that `pickle.dump` wrote."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ckptcheck.formats.pickles.graph import Call
from ckptcheck.formats.pickles.reader import parse
from ckptcheck.formats.pickles.values import raw_bytes
from ckptcheck.records.checkpoint import Shape, Tensor
from ckptcheck.records.source import Source

_LEGACY_PICKLES = 5


class Inline(NamedTuple):
    """A storage in memory."""

    data: bytes
    big_endian: bool = False
    source: Source = Source("the pickle")

    @property
    def size(self) -> int:
        return len(self.data)

    def start(self) -> None:
        return None

    def read(self, offset: int, length: int) -> bytes:
        return self.data[offset : offset + length]


def with_storage(tensor: Tensor) -> Tensor:
    """The same tensor as a dense one, if its layout is `array` or `embedded`."""
    if tensor.layout not in ("array", "embedded"):
        return tensor
    node = tensor.origin
    while (inner := _unwrapped(node)) is not None:
        node = inner
    if tensor.layout == "embedded":
        found = _embedded(tensor, node)
    elif node.name.endswith("_frombuffer"):
        found = _array(tensor, node.args[0], node.args[1], node.args[3:4] == ("F",))
    else:
        found = _array(tensor, node.state[-1], node.state[2], bool(node.state[3]))
    return found._replace(layout="dense")


def column_strides(shape: Shape) -> Shape:
    """Those of Fortran order."""
    return tuple(math.prod(shape[:axis]) for axis in range(len(shape)))


def _unwrapped(node: Call) -> Call | None:
    if "_from_type" in node.name:
        return Call(node.args[0], node.args[2])
    is_wrapper = any(word in node.name for word in ("arameter", "_device_tensor", "_xla_tensor"))
    return node.args[0] if is_wrapper else None


def _array(tensor: Tensor, data: Any, dtype: Call, by_column: bool) -> Tensor:
    big_endian = type(dtype.state) is tuple and dtype.state[1:2] == (">",)
    strides = column_strides(tensor.shape) if by_column else None
    return tensor._replace(storage=Inline(raw_bytes(data) or b"", big_endian), strides=strides)


def _embedded(tensor: Tensor, node: Call) -> Tensor:
    """Its storage is a whole legacy torch file: five pickles, a count of elements, then the bytes."""
    storage, offset, _, strides = node.args[:4]
    data, position = raw_bytes(storage.args[0]) or b"", 0
    for _ in range(_LEGACY_PICKLES):
        position = parse(data, position).end
    return tensor._replace(storage=Inline(data[position + 8 :]), offset=offset, strides=tuple(strides))
