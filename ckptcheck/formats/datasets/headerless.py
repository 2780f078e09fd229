"""A `.bin` of bare ids, as nanoGPT writes. llm.c puts 256 int32 before them: a magic number, a version, N."""

from __future__ import annotations

import struct

from ckptcheck.formats.datasets.search import Search
from ckptcheck.records.dataset import Field, Shard
from ckptcheck.records.errors import CannotCheck, broken
from ckptcheck.records.facts.files import WiderIds
from ckptcheck.records.id_types import DEFAULT_DTYPE, ID_DTYPES
from ckptcheck.records.source import Source

_LLM_C_DTYPES = {20240520: "uint16", 20240801: "uint32"}
_LLM_C_HEADER_BYTES = 1024
_SAMPLE_BYTES = 1 << 14
# Of a 32-bit id in a vocabulary of a million tokens.
_MAX_UPPER_HALF = 15


def read(source: Source, search: Search) -> list[Field] | None:
    # A file under another extension is taken for ids only on the user's word.
    is_named = source.name in search.named or source.path in search.named
    if not source.name.endswith(".bin") and not (is_named and search.dtype):
        return None
    if search.dtype not in (None, *ID_DTYPES):
        raise CannotCheck(f"'{search.dtype}' is no dtype of ids; choose one of {', '.join(ID_DTYPES)}")
    import numpy as np

    from ckptcheck.formats.datasets.binary import binary_chunks

    head, size = source.read(0, _SAMPLE_BYTES), source.size()
    magic, _, total = struct.unpack("<III", head[:12].ljust(12, b"\0"))
    stated = _LLM_C_DTYPES.get(magic)
    dtype = np.dtype(stated or search.dtype or DEFAULT_DTYPE).newbyteorder("<")
    is_assumed = not stated and not search.dtype
    if not stated:
        total, spare = divmod(size, dtype.itemsize)
        if spare:
            advice = "Copy the file again, or pass its real type as --dtype"
            raise broken(source, f"has {size} bytes, which is no whole number of {dtype.name} ids", advice)
    if is_assumed and (wider := _wider_dtype(head)):
        search.log.add(WiderIds(source.path, source.name, wider, severity="warning"))
        search.log.skip("data", f"the ids of {source}", "pass --dtype", source.path, source.name)
        return []
    chunks = binary_chunks(source, _LLM_C_HEADER_BYTES if stated else 0, dtype.str, (total,))
    shard = Shard(source.path, "", dtype.name, chunks)
    return [Field(source.name, (shard,), "packed", is_dtype_assumed=is_assumed)]


def _wider_dtype(head: bytes) -> str | None:
    """Read as halves, wide ids would all seem in range. Their upper halves give them away."""
    halves = struct.unpack_from(f"<{len(head) // 8 * 4}H", head)
    upper = max(halves[1::2], default=0)
    if len(halves) < 64 or upper > _MAX_UPPER_HALF or len(set(halves[::2])) < (64 if upper else 3):
        return None
    return "uint32" if any(halves[2::4]) else "int64"
