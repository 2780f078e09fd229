"""An `.idx` file and the `.bin` that it indexes. All numbers are little-endian.

mmap: `MMIDIDX\\0\\0`, u64 version, u8 dtype, u64 N, i32 lengths[N], i64 byte offsets[N].
lazy: `TNTIDX\\0\\0`, u64 version, dtype, item size, N and S, i64 dimension offsets[N+1], i64 item
offsets[N+1], i64 lengths[S]. Its `.bin` holds each id plus one.
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.checkpoints.impostors import refuse_failed_download
from ckptcheck.datasets.binary import binary_chunks
from ckptcheck.records.dataset import Shard
from ckptcheck.records.errors import broken, cut_short
from ckptcheck.records.source import Source

_MMAP = struct.Struct("<9sQBQ")
_LAZY = struct.Struct("<8sQQQQQ")
_DTYPES = {1: "<u1", 2: "<i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4", 10: "<u8"}


def read_shard(index: Source, split: str) -> Shard:
    data = index.parent.child(index.name.removesuffix(".idx") + ".bin")
    refuse_failed_download(index)
    if not data.is_file():
        raise broken(index, f"has no {data.name} beside it", "Copy or binarize the data again")
    head = index.read(0, _LAZY.size)
    if head.startswith(b"MMIDIDX\0\0") and len(head) >= _MMAP.size:
        _, version, code, sequences = _MMAP.unpack_from(head)
        dtype, shift = _dtype(index, version, code), 0
        _require_size(index, _MMAP.size + 12 * sequences)
        lengths = _numbers(index, _MMAP.size, "<i4", sequences)
    elif head.startswith(b"TNTIDX\0\0") and len(head) == _LAZY.size:
        _, version, code, _, sequences, sizes = _LAZY.unpack(head)
        dtype, shift = _dtype(index, version, code), -1
        _require_size(index, _LAZY.size + 8 * (2 * sequences + 2 + sizes))
        lengths = np.diff(_numbers(index, _LAZY.size + 8 * (sequences + 1), "<i8", sequences + 1))
    else:
        raise broken(index, "does not start as a fairseq index does")
    if len(lengths) and lengths.min() < 0:
        raise broken(index, "is damaged: it gives a sequence a negative length")
    total = int(lengths.sum(dtype=np.int64))
    chunks = binary_chunks(data, 0, dtype, total, shift)
    needed = total * np.dtype(dtype).itemsize
    if data.size() > needed:
        damage = f"has {data.size()} bytes, but {index.name} describes {needed}: they are from different runs"
        raise broken(data, damage, "Binarize the data again")
    return Shard(data.path, split, np.dtype(dtype).name, total, chunks, lambda: lengths)


def _dtype(index: Source, version: int, code: int) -> str:
    if version != 1 or code not in _DTYPES:
        raise broken(index, f"has version {version} and dtype code {code}, which is no index of ids")
    return _DTYPES[code]


def _require_size(index: Source, needed: int) -> None:
    if index.size() < needed:
        raise cut_short(index, needed, index.size())


def _numbers(index: Source, offset: int, dtype: str, number: int) -> NDArray[Any]:
    return np.frombuffer(index.read(offset, number * np.dtype(dtype).itemsize), dtype)
