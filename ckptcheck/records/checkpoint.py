"""The description of a checkpoint: names, shapes and settings, and where the bytes are."""

from __future__ import annotations

import errno
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any, NamedTuple, Protocol

from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Skipped
from ckptcheck.records.frozen import Frozen
from ckptcheck.records.locking import current_lock
from ckptcheck.records.source import Source

Shape = tuple[int, ...]

ITEM_BYTES = {
    **dict.fromkeys(("bool", "int8", "uint8", "qint8", "quint8", "quint4x2", "quint2x4"), 1),
    **dict.fromkeys(("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"), 1),
    **dict.fromkeys(("float8_e8m0fnu", "float4_e2m1fn_x2", "bits8", "bits1x8", "bits2x4", "bits4x2"), 1),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16", "bits16"), 2),
    **dict.fromkeys(("int32", "uint32", "float32", "qint32", "complex32"), 4),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), 8),
    "complex128": 16,
}
# Layouts whose values can be read one by one, and so edited or stored in another format.
READABLE_LAYOUTS = ("dense", "embedded", "array", "pieces")


class Storage(Protocol):
    """A run of bytes that one or more tensors view. Tensors that share one hold the same object."""

    @property
    def source(self) -> Source: ...

    @property
    def size(self) -> int: ...

    @property
    def big_endian(self) -> bool: ...

    def start(self) -> int | None:
        """The offset of the first byte in `source`, or None where the bytes are compressed."""

    def read(self, offset: int, length: int) -> bytes: ...


class ByteRange(NamedTuple):
    """A storage that lies in its file as it is."""

    source: Source
    offset: int
    size: int
    big_endian: bool = False

    def start(self) -> int:
        return self.offset

    def read(self, offset: int, length: int) -> bytes:
        return self.source.read(self.offset + offset, min(length, self.size - offset))


class _Elsewhere(Source):
    is_local = False


class AbsentStorage:
    """Of a tensor that only a lock describes."""

    size = 1 << 62
    big_endian = False

    def __init__(self, source: Source) -> None:
        self.source: Source = _Elsewhere(source.path)
        # Values are read in threads, which are in no command's context.
        self._lock = current_lock()

    def start(self) -> None:
        return None

    def read(self, offset: int, length: int) -> bytes:
        if self._lock:
            self._lock.opening(self.source)
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.source.path)


class Tensor(NamedTuple):
    """`offset` and `strides` count elements; no strides means contiguous."""

    shape: Shape
    dtype: str
    storage: Storage | None = None
    offset: int = 0
    strides: Shape | None = None
    # dense, quantized, sparse, nested, meta, lazy, subclass, shard, or a reader's own word.
    layout: str = "dense"
    # The node of the pickle that builds it, or whatever else its reader needs to reach the numbers.
    origin: Any = None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def identity(self) -> tuple[Any, ...] | None:
        """Equal for tied tensors, which are the same view of the same storage."""
        if self.storage is None or not self.elements:
            return None
        return (id(self.storage), self.offset, self.shape, self.strides)


def strides_of(tensor: Tensor) -> Shape:
    if tensor.strides is not None:
        return tensor.strides
    return tuple(math.prod(tensor.shape[axis + 1 :]) for axis in range(len(tensor.shape)))


def is_contiguous(tensor: Tensor) -> bool:
    usual = strides_of(tensor._replace(strides=None))
    return all(n == 1 or a == b for n, a, b in zip(tensor.shape, strides_of(tensor), usual, strict=True))


class Piece(NamedTuple):
    """One rank's part of a tensor whose layout is "pieces". Its `origin` holds a tuple of these."""

    corner: Shape
    shape: Shape
    load: Callable[[], Tensor]


class Pickled(NamedTuple):
    """The lossless graph of a torch file, kept so that a copy can be written."""

    root: Any
    protocol: int
    storages: Mapping[str, Storage]
    # The state dict or module, within `root`, that holds the chosen weights.
    weights: Any = None


class Checkpoint(Frozen):
    """One set of weights, and what was saved with it."""

    # What the user named, and the files that hold the weights.
    source: Source
    format: str
    tensors: Mapping[str, Tensor]
    files: tuple[Source, ...] = ()
    # Where the weights were found, and the number of tensors in each other set that `--key` could pick.
    key: str | None = None
    other_keys: Mapping[str, int] = field(default_factory=dict)
    # Entries of the state dict that are not tensors, such as a module's extra state.
    opaque: tuple[str, ...] = ()
    # The state dict's `_metadata`: module path to version. None where it has none.
    versions: Mapping[str, int] | None = None
    # Saved settings as nested plain values.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # The wrapper's other entries and those of companion files, as graph nodes or plain values.
    saved: Mapping[str, Any] = field(default_factory=dict)
    # Files that belong with the weights, by role: config, optimizer, infos and so on.
    companions: Mapping[str, Source] = field(default_factory=dict)
    # Other weight files of the folder that the loader passes over because this set comes first.
    shadowed: tuple[Source, ...] = ()
    # In a copy that `fix` wrote: for each fitted tensor, the fingerprint of its vocabulary.
    fitted: Mapping[str, str] = field(default_factory=dict)
    pickled: Pickled | None = None
    remarks: tuple[Fact | Skipped, ...] = ()

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def paths(self) -> list[str]:
        """Of its files, and of those that belong with them."""
        return [source.path for source in (*self.files, *self.companions.values())]

    @property
    def folder(self) -> Source:
        return self.source if self.source.is_dir() else self.source.parent


def as_torch_counts(tensor: Tensor) -> Tensor:
    """safetensors counts the values of a float4 tensor, and torch the bytes, each of which holds two."""
    if tensor.dtype != "F4" or not tensor.shape or tensor.shape[-1] % 2:
        return tensor
    return tensor._replace(shape=(*tensor.shape[:-1], tensor.shape[-1] // 2), dtype="float4_e2m1fn_x2")
