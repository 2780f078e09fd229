"""One reader for each format. Each has `read(source, key) -> Checkpoint`, and is chosen by content."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module

from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import broken
from ckptcheck.records.locking import lockable
from ckptcheck.records.source import Source

HEAD_BYTES = 1024
GZIP_MAGIC = b"\x1f\x8b"
LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_INDEX_NAME = re.compile(r"\.(safetensors|bin)\.index(\.\w+)?\.json$")
_INDEX_START = re.compile(rb'[^{\w]*\{.*"weight_map"', re.S)

# The module that reads a format, and how its files start. The first match wins.
READERS: dict[str, Callable[[bytes], bool]] = {
    "safetensors_file": lambda head: head[8:9] == b"{" and head[5:8] == b"\0\0\0",
    "npz": lambda head: head.startswith(b"PK\x03\x04") and _first_member(head).endswith(b".npy"),
    "torch_zip": lambda head: head.startswith(b"PK\x03\x04"),
    "torch_legacy": lambda head: head.startswith(b"\x80") and LEGACY_MAGIC in head[:32],
    "plain_pickle": lambda head: head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
    "gguf_file": lambda head: head.startswith(b"GGUF"),
    "shard_index": lambda head: bool(_INDEX_START.match(head)),
}


def _first_member(head: bytes) -> bytes:
    return head[30 : 30 + int.from_bytes(head[26:28], "little")]


def _is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


@lockable("format")
def reader_for(source: Source) -> str | None:
    head = source.read(0, HEAD_BYTES)
    # An index may be damaged, or have more metadata than the head holds.
    by_name = "shard_index" if _INDEX_NAME.search(source.name) else None
    # Most tar archives hold data, so one counts as weights only under this name, or when it is asked for.
    if source.name.endswith(".nemo") and (_is_tar(head) or head.startswith(GZIP_MAGIC)):
        return "nemo_archive"
    return next((name for name, recognises in READERS.items() if recognises(head)), by_name)


def is_torch_file(source: Source) -> bool:
    return reader_for(source) in ("torch_zip", "torch_legacy")


@lockable("checkpoint")
def read_file(source: Source, key: str | None = None) -> Checkpoint:
    """One file alone, without those that belong with it."""
    reader = reader_for(source)
    if reader is None and _is_tar(source.read(0, HEAD_BYTES)):
        reader = "nemo_archive"
    if reader is None:
        from ckptcheck.formats.checkpoints.bad_downloads import refuse

        refuse(source)
    if reader == "shard_index":
        from ckptcheck.formats.checkpoints.shard_index import read_index

        return read_index(source, key, _read_shard)
    checkpoint: Checkpoint = import_module(f"{__package__}.{reader}").read(source, key)
    return checkpoint


def _read_shard(file: Source) -> Checkpoint:
    if reader_for(file) == "shard_index":
        raise broken(file, "is listed as a shard, and is itself an index")
    return read_file(file)
