"""torch's zip format, written since 1.6.

One top folder of any name holds `data.pkl`, `version`, and `data/<key>` for each storage.
"""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.files.zip_archive import Member, read_members
from ckptcheck.formats.checkpoints.pickled import describe, parse_checked
from ckptcheck.formats.checkpoints.torch_tensors import TensorReader, storage_sizes
from ckptcheck.formats.pickles.reader import MAX_PICKLE_BYTES, Pickle
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import broken
from ckptcheck.records.fitting import MAX_RECORD_BYTES, RECORD_NAME, read_record
from ckptcheck.records.source import Source


def read(source: Source, key: str | None) -> Checkpoint:
    members = inner_members(source, read_members(source))
    found = parse_checked(source, members["data.pkl"].read_all(MAX_PICKLE_BYTES))
    storages = find_storages(source, members, found)
    if "constants.pkl" in members:
        from ckptcheck.formats.checkpoints import torchscript

        return torchscript.describe(TensorReader(source, storages), found.root, members, source, key)
    record = members[RECORD_NAME].read(0, MAX_RECORD_BYTES) if RECORD_NAME in members else None
    return replace(describe(source, "torch-zip", found, storages, key), fitted=read_record(record))


def inner_members(source: Source, members: dict[str, Member]) -> dict[str, Member]:
    """By their names within the top folder."""
    top = next(iter(members), "").partition("/")[0] + "/"
    if top + "data.pkl" not in members:
        from ckptcheck.formats.checkpoints.foreign import foreign_archive

        raise foreign_archive(source, members)
    stray = next((name for name in members if not name.startswith(top) or "/../" in name), None)
    if stray is not None:
        raise broken(source, f"has the member {stray} outside its top folder, which torch refuses")
    inner = {name.removeprefix(top): member for name, member in members.items()}
    if "version" not in inner and ".data/version" not in inner:
        raise broken(source, "lacks the member 'version', which torch needs")
    return inner


def find_storages(source: Source, members: dict[str, Member], found: Pickle) -> dict[str, Member]:
    big_endian = "byteorder" in members and members["byteorder"].read(0, 16) == b"big"
    storages = {}
    for name, (size, _) in storage_sizes(source, found).items():
        member = members.get(f"data/{name}")
        if member is None:
            raise broken(source, f"is damaged: it lacks the storage data/{name}")
        if member.size != size:
            raise broken(source, f"is damaged: data/{name} has {member.size} bytes and should have {size}")
        member.big_endian = big_endian
        storages[name] = member
    return storages
