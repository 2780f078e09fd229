"""One reader for each format of encoded data. Each has `find(source, log) -> list[Field]`."""

from __future__ import annotations

from importlib import import_module

from ckptcheck.records.dataset import Field
from ckptcheck.records.findings import Log
from ckptcheck.records.source import Source

READERS = ("fairseq_folder", "npy")


def find_fields(source: Source, log: Log) -> list[Field]:
    """The fields in a file or folder. A damaged shard is logged, and the others are still returned."""
    return [field for name in READERS for field in import_module(f"{__name__}.{name}").find(source, log)]
