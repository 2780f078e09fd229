"""torch's format before 1.6.

Five pickles in a row (a magic number, a version, facts about the machine, the object, the storage keys),
then each storage as an 8-byte count of elements and its bytes, always little-endian.
"""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.formats.checkpoints.pickled import describe, parse_leading
from ckptcheck.formats.checkpoints.torch_tensors import storage_sizes
from ckptcheck.records.checkpoint import ByteRange, Checkpoint
from ckptcheck.records.errors import broken, cut_short
from ckptcheck.records.fitting import RECORD_NAME, read_record
from ckptcheck.records.source import Source

PROTOCOL_VERSION = 1001


def read(source: Source, key: str | None) -> Checkpoint:
    _, version, machine, found, order = parse_leading(source, 5)
    if version.root != PROTOCOL_VERSION:
        raise broken(source, "is damaged: its second pickle is not the version that torch expects")
    sizes = storage_sizes(source, found)
    keys = order.root
    if type(keys) is not list or not all(isinstance(name, str) for name in keys) or set(keys) != set(sizes):
        raise broken(source, "is damaged: its list of storages does not match its tensors")
    storages = {}
    position = order.end
    for name in keys:
        storages[name] = ByteRange(source, position + 8, sizes[name][0])
        position += 8 + sizes[name][0]
    if position > source.size():
        raise cut_short(source, position, source.size())
    # Bytes lost or gained anywhere before the last count would have moved it.
    if keys and int.from_bytes(source.read(storages[keys[-1]].offset - 8, 8), "little") != sizes[keys[-1]][1]:
        raise broken(source, "is damaged: its storages are not where their sizes say")
    record = machine.root.get(RECORD_NAME) if type(machine.root) is dict else None
    return replace(describe(source, "torch-legacy", found, storages, key), fitted=read_record(record))
