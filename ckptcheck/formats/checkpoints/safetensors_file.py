"""safetensors: an 8-byte length, that many bytes of JSON, then data that the tensors cover exactly.

The library's own reader imports a tensor framework first, which costs more than a whole check.
"""

from __future__ import annotations

import json
import math
from typing import Any

from ckptcheck.formats.checkpoints.weight_sets import below
from ckptcheck.records.checkpoint import ITEM_BYTES, ByteRange, Checkpoint, Tensor, as_torch_counts
from ckptcheck.records.errors import broken, cut_short
from ckptcheck.records.fitting import RECORD_NAME, read_record
from ckptcheck.records.source import Source

# The format's own limit.
MAX_HEADER_BYTES = 100_000_000
MAX_RANK = 64

DTYPES = {
    "BOOL": "bool",
    "U8": "uint8",
    "I8": "int8",
    "U16": "uint16",
    "I16": "int16",
    "U32": "uint32",
    "I32": "int32",
    "U64": "uint64",
    "I64": "int64",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}
_PACKED_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}


def read(source: Source, key: str | None) -> Checkpoint:
    length = int.from_bytes(source.read(0, 8), "little")
    if length > MAX_HEADER_BYTES:
        raise broken(source, f"claims a header of {length} bytes; safetensors allows {MAX_HEADER_BYTES}")
    start, size = 8 + length, source.size()
    if start > size:
        raise cut_short(source, start, size)
    try:
        header = json.loads(source.read(8, length).decode())
    except (ValueError, RecursionError):
        raise broken(source, "is damaged: its safetensors header is not valid JSON") from None
    metadata = header.pop("__metadata__", None) or {}
    if not isinstance(metadata, dict) or not all(isinstance(text, str) for text in metadata.values()):
        raise broken(source, "is damaged: its safetensors metadata is not a table of text")
    tensors = {name: _tensor(source, start, name, entry) for name, entry in header.items()}
    _check_coverage(source, start, header)
    if key is not None:
        tensors = below(tensors, key, source)
    fitted = read_record(metadata.pop(RECORD_NAME, None))
    saved = {"metadata": metadata} if metadata else {}
    return Checkpoint(source, "safetensors", tensors, files=(source,), key=key, saved=saved, fitted=fitted)


def _tensor(source: Source, start: int, name: str, entry: Any) -> Tensor:
    try:
        code, shape, (begin, end) = entry["dtype"], tuple(entry["shape"]), entry["data_offsets"]
        bits = _PACKED_BITS.get(code) or 8 * ITEM_BYTES[DTYPES[code]]
        sound = len(shape) <= MAX_RANK and all(
            type(n) is int and 0 <= n < 1 << 64 for n in (*shape, begin, end)
        )
    except (TypeError, KeyError, ValueError):
        sound = False
    if not sound:
        raise broken(source, f"is damaged: its header has no valid dtype, shape and offsets for {name}")
    if math.prod(shape) * bits != (end - begin) * 8:
        raise broken(source, f"is damaged: {name} has {end - begin} bytes, which is not what its shape needs")
    tensor = Tensor(shape, DTYPES.get(code, code), ByteRange(source, start + begin, end - begin))
    return as_torch_counts(tensor) if code == "F4" else tensor


def _check_coverage(source: Source, start: int, header: dict[str, Any]) -> None:
    covered = 0
    for begin, end in sorted(entry["data_offsets"] for entry in header.values()):
        if begin != covered:
            raise broken(source, f"is damaged: its tensors overlap or leave a gap at byte {start + covered}")
        covered = end
    size = source.size()
    if start + covered > size:
        raise cut_short(source, start + covered, size)
    if start + covered < size:
        extra = size - start - covered
        raise broken(source, f"has {extra} bytes after its last tensor, which safetensors refuses")
