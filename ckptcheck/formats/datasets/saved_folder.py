"""A folder that `datasets` saved. `dataset_dict.json` lists splits, and `state.json` their shards."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.formats.checkpoints.parts import read_table
from ckptcheck.records.errors import Fault, broken
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_AGAIN = "Copy or save the data set again"


def listed_files(folder: Source, split: str, log: Log) -> Iterator[tuple[Source, str]]:
    """Each shard with its split. The cache files that `map` leaves beside them are not part of the data."""
    listing = folder.child("dataset_dict.json")
    try:
        names = _names(listing, "splits") if listing.is_file() else None
    except Fault as fault:
        log.add(fault.fact)
        return
    for home, name in [(folder, split)] if names is None else [(folder.child(n), n) for n in names]:
        try:
            yield from ((file, name) for file in _shards(home, log))
        except Fault as fault:
            log.add(fault.fact)


def _shards(folder: Source, log: Log) -> Iterator[Source]:
    state = folder.child("state.json")
    if not state.is_file():
        raise broken(folder, "lacks its state.json, though it is listed as a split", _AGAIN)
    for name in _names(state, "_data_files"):
        file = folder.child(name)
        if not file.is_file():
            log.add(broken(file, f"is missing, though {state} lists it", _AGAIN).fact)
        elif file.read(0, 4) == _END_OF_STREAM[:4] and file.read(file.size() - 8, 8) != _END_OF_STREAM:
            log.add(broken(file, "is cut short: it lacks the mark that ends an Arrow stream", _AGAIN).fact)
        else:
            yield file


def _names(source: Source, key: str) -> list[str]:
    entries = read_table(source).get(key)
    if isinstance(entries, list):
        names = [entry.get("filename") if isinstance(entry, dict) else entry for entry in entries]
        if all(isinstance(name, str) and "\0" not in name for name in names):
            return [str(name) for name in names]
    raise broken(source, f"has no list of names at {key}", _AGAIN)
