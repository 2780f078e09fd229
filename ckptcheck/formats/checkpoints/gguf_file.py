"""GGUF, versions 2 and 3.

`GGUF`, a version, two counts, the metadata, then each tensor's name, dimensions (fastest first), type and
offset. The data starts at the next multiple of the alignment. A large model is split into numbered files.
"""

from __future__ import annotations

import math
import struct
from dataclasses import replace
from typing import Any

from ckptcheck.formats.checkpoints.parts import SHARD_NAME, join, require_all, side_by_side
from ckptcheck.formats.checkpoints.weight_sets import below
from ckptcheck.records.checkpoint import ByteRange, Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck, broken, cut_short, over_limit
from ckptcheck.records.source import Source

MAX_HEADER_BYTES = 256 << 20
MAX_ARRAY_DEPTH = 4
MAX_RANK = 8
# Longer arrays, such as the tokens, are kept out of the settings.
MAX_SETTING_ITEMS = 16

_FIRST_READ_BYTES = 1 << 16
_DEFAULT_ALIGNMENT = 32
_STRING, _ARRAY = 8, 9
_NUMBER_CODES = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
# By id: the name, and the values and bytes in one block.
_TYPES = {
    0: ("float32", 1, 4),
    1: ("float16", 1, 2),
    2: ("Q4_0", 32, 18),
    3: ("Q4_1", 32, 20),
    6: ("Q5_0", 32, 22),
    7: ("Q5_1", 32, 24),
    8: ("Q8_0", 32, 34),
    9: ("Q8_1", 32, 40),
    10: ("Q2_K", 256, 84),
    11: ("Q3_K", 256, 110),
    12: ("Q4_K", 256, 144),
    13: ("Q5_K", 256, 176),
    14: ("Q6_K", 256, 210),
    15: ("Q8_K", 256, 292),
    16: ("IQ2_XXS", 256, 66),
    17: ("IQ2_XS", 256, 74),
    18: ("IQ3_XXS", 256, 98),
    19: ("IQ1_S", 256, 50),
    20: ("IQ4_NL", 32, 18),
    21: ("IQ3_S", 256, 110),
    22: ("IQ2_S", 256, 82),
    23: ("IQ4_XS", 256, 136),
    24: ("int8", 1, 1),
    25: ("int16", 1, 2),
    26: ("int32", 1, 4),
    27: ("int64", 1, 8),
    28: ("float64", 1, 8),
    29: ("IQ1_M", 256, 56),
    30: ("bfloat16", 1, 2),
    34: ("TQ1_0", 256, 54),
    35: ("TQ2_0", 256, 66),
    39: ("MXFP4", 32, 17),
    40: ("NVFP4", 64, 36),
    41: ("Q1_0", 128, 18),
}


def read(source: Source, key: str | None) -> Checkpoint:
    checkpoint = _read_one(source)
    shard = SHARD_NAME.fullmatch(source.name)
    if shard and "split.count" in checkpoint.settings and int(shard[3]) > 1:
        numbers = range(1, int(shard[3]) + 1)
        files = [source.parent.child(f"{shard[1]}-{n:05}-of-{shard[3]}{shard[4]}") for n in numbers]
        require_all(source, files)
        checkpoint = join(source, side_by_side(_read_one, files, source), None)
    if key is None:
        return checkpoint
    return replace(checkpoint, tensors=below(checkpoint.tensors, key, source), key=key)


def read_metadata(source: Source) -> dict[str, Any]:
    """Every pair as plain values. The vocabulary is the list at `tokenizer.ggml.tokens`."""
    return _Header(source).metadata


def _read_one(source: Source) -> Checkpoint:
    header = _Header(source)
    entries = [header.tensor_entry() for _ in range(header.tensor_count)]
    alignment = header.metadata.get("general.alignment", _DEFAULT_ALIGNMENT)
    if type(alignment) is not int or alignment < 1:
        raise broken(source, "is damaged: its general.alignment is not a positive number")
    start = -(-header.position // alignment) * alignment
    tensors, end = {}, 0
    for name, shape, kind, offset in entries:
        if kind not in _TYPES:
            raise CannotCheck(f"{source} stores {name} as GGUF type {kind}, which ckptcheck does not know")
        dtype, values, size = _TYPES[kind]
        if name in tensors or math.prod(shape[-1:]) % values:
            raise broken(source, f"is damaged: {name} is listed twice, or its rows are not whole blocks")
        storage = ByteRange(source, start + offset, math.prod(shape) // values * size, header.order == ">")
        tensors[name], end = Tensor(shape, dtype, storage), max(end, storage.offset + storage.size)
    if end > source.size():
        raise cut_short(source, end, source.size())
    long = {n: v for n, v in header.metadata.items() if type(v) is list and len(v) > MAX_SETTING_ITEMS}
    settings = {name: value for name, value in header.metadata.items() if name not in long}
    return Checkpoint(source, "gguf", tensors, files=(source,), settings=settings, saved=long)


class _Header:
    """Nothing gives the header's length, so more of the file is read as it turns out to be needed."""

    def __init__(self, source: Source) -> None:
        self._source, self._data, self.position = source, b"", 4
        marked = self._take(4)
        self.order = ">" if marked[:2] == b"\0\0" else "<"
        (version,) = struct.unpack(f"{self.order}I", marked)
        if version not in (2, 3):
            raise CannotCheck(f"{source} is GGUF version {version}; ckptcheck reads versions 2 and 3")
        self._length = struct.Struct(f"{self.order}Q").unpack
        self.tensor_count, pairs = self._numbers("Q", 2)
        self._expect(8 * (self.tensor_count + pairs))
        self.metadata = {self._text(): self._values(self._numbers("I")[0], 1, 0)[0] for _ in range(pairs)}

    def tensor_entry(self) -> tuple[str, tuple[int, ...], int, int]:
        name, (rank,) = self._text(), self._numbers("I")
        if rank > MAX_RANK:
            raise broken(self._source, f"is damaged: it gives {name} {rank} dimensions")
        return name, self._numbers("Q", rank)[::-1], self._numbers("I")[0], self._numbers("Q")[0]

    def _values(self, kind: int, number: int, depth: int) -> list[Any]:
        if kind in _NUMBER_CODES:
            return list(self._numbers(_NUMBER_CODES[kind], number))
        self._expect(8 * number)
        if kind == _STRING:
            return [self._text() for _ in range(number)]
        if kind != _ARRAY:
            raise broken(self._source, f"is damaged: its metadata has a value of the unknown type {kind}")
        if depth == MAX_ARRAY_DEPTH:
            raise over_limit(self._source, "nested arrays", MAX_ARRAY_DEPTH)
        return [self._values(self._numbers("I")[0], self._numbers("Q")[0], depth + 1) for _ in range(number)]

    def _text(self) -> str:
        return self._take(self._length(self._take(8))[0]).decode("utf-8", "backslashreplace")

    def _numbers(self, code: str, number: int = 1) -> tuple[Any, ...]:
        data = self._take(number * struct.calcsize(code))
        return struct.unpack(f"{self.order}{number}{code}", data)

    def _take(self, length: int) -> bytes:
        end = self.position + length
        if end > len(self._data):
            self._expect(length)
            wanted = max(end - len(self._data), len(self._data) // 2, _FIRST_READ_BYTES)
            self._data += self._source.read(len(self._data), wanted)
        start, self.position = self.position, end
        return self._data[start:end]

    def _expect(self, length: int) -> None:
        end = self.position + length
        if end > self._source.size():
            raise cut_short(self._source, end, self._source.size())
        if end > MAX_HEADER_BYTES:
            raise over_limit(self._source, "bytes of GGUF header", MAX_HEADER_BYTES)
