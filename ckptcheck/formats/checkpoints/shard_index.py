"""A shard index: JSON whose `weight_map` gives the file of each tensor.

Only its set of file names counts. The loader reads every tensor of those files, wherever the index puts it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ckptcheck.formats.checkpoints import read_file, reader_for
from ckptcheck.formats.checkpoints.companions import read_table
from ckptcheck.formats.checkpoints.parts import named_parts, require_all, side_by_side
from ckptcheck.formats.checkpoints.weight_sets import below
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import broken
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import TensorsNotInShards
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source


def read(source: Source, key: str | None) -> Checkpoint:
    places = read_table(source).get("weight_map")
    if not isinstance(places, dict) or not places or not all(isinstance(n, str) for n in places.values()):
        raise broken(source, "is damaged: its weight_map is not a table of tensors and their files")
    whole = join(source, read_shards(source, sorted(set(places.values()))), key=None)
    remarks = (*whole.remarks, *_unheld(source, places, whole))
    tensors = whole.tensors if key is None else below(whole.tensors, key, source)
    return replace(whole, tensors=tensors, key=key, remarks=remarks, companions={"index": source})


def read_shards(index: Source, names: Sequence[str]) -> list[Checkpoint]:
    files = named_parts(index, names)
    require_all(index, files)
    return side_by_side(_read_shard, files, index)


def join(source: Source, shards: Sequence[Checkpoint], key: str | None) -> Checkpoint:
    """The shards as one set of weights. Of a name that is stored twice, the later wins."""
    notes = {
        remark if isinstance(remark, Skipped) else type(remark): remark
        for shard in shards
        for remark in shard.remarks
    }
    return replace(
        shards[0],
        source=source,
        tensors={name: tensor for shard in shards for name, tensor in shard.tensors.items()},
        files=tuple(shard.source for shard in shards),
        key=key,
        pickled=None,
        remarks=tuple(notes.values()),
    )


def _read_shard(file: Source) -> Checkpoint:
    if reader_for(file) == "shard_index":
        raise broken(file, "is listed as a shard, and is itself an index")
    return read_file(file)


def _unheld(index: Source, places: Mapping[str, str], whole: Checkpoint) -> list[Fact]:
    names = [name for name in places if name not in whole.tensors and name not in whole.opaque]
    return [TensorsNotInShards(index.path, places, keys=tuple(names))] if names else []
