"""A `.npy` array of ids: one stream, or one sequence in each row."""

from __future__ import annotations

import math

from ckptcheck.records.dataset import Field, Shard
from ckptcheck.records.errors import Fault, broken
from ckptcheck.records.findings import Log
from ckptcheck.records.source import Source

MAGIC = b"\x93NUMPY"


def find(source: Source, log: Log) -> list[Field]:
    files = (
        [child for child in source.children() if child.name.endswith(".npy")] if source.is_dir() else [source]
    )
    fields = []
    for file in files:
        if file.is_file() and (file.name.endswith(".npy") or file.read(0, len(MAGIC)) == MAGIC):
            try:
                fields += _read(file, log)
            except Fault as fault:
                log.add(fault.finding)
    return fields


def _read(source: Source, log: Log) -> list[Field]:
    import numpy as np

    from ckptcheck.datasets.binary import binary_chunks

    layout = np.lib.format
    try:
        with source.open() as stream:
            is_first_version = layout.read_magic(stream) == (1, 0)
            read_header = layout.read_array_header_1_0 if is_first_version else layout.read_array_header_2_0
            shape, by_column, dtype = read_header(stream)
            start = stream.tell()
    except Exception:  # numpy lets its tokenizer's and parser's errors through.
        raise broken(source, "has no valid .npy header") from None
    if dtype.kind not in "iu" or min(shape, default=0) < 0:
        log.skip(source.path, f"it holds {dtype.name} values, not ids")
        return []
    total = math.prod(shape)
    chunks = binary_chunks(source, start, dtype.str, total)
    has_rows = len(shape) > 1 and total > 0 and not by_column
    lengths = (lambda: np.broadcast_to(total // shape[0], shape[0])) if has_rows else None
    return [Field(source.name, (Shard(source.path, "", dtype.name, total, chunks, lengths),))]
