"""A shard index: JSON whose `weight_map` gives the file of each tensor.

Only its set of file names counts. The loader reads every tensor of those files, wherever the index puts it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from ckptcheck.formats.checkpoints.parts import join, named_parts, read_table, require_all, side_by_side
from ckptcheck.formats.checkpoints.weight_sets import below
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import broken
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import TensorsNotInShards
from ckptcheck.records.source import Source


def read_index(source: Source, key: str | None, read_shard: Callable[[Source], Checkpoint]) -> Checkpoint:
    places = read_table(source).get("weight_map")
    if not isinstance(places, dict) or not places or not all(isinstance(n, str) for n in places.values()):
        raise broken(source, "is damaged: its weight_map is not a table of tensors and their files")
    files = named_parts(source, sorted(set(places.values())))
    require_all(source, files)
    whole = join(source, side_by_side(read_shard, files, source), key=None)
    remarks = (*whole.remarks, *_unheld(source, places, whole))
    tensors = whole.tensors if key is None else below(whole.tensors, key, source)
    return replace(whole, tensors=tensors, key=key, remarks=remarks, companions={"index": source})


def _unheld(index: Source, places: Mapping[str, str], whole: Checkpoint) -> list[Fact]:
    names = [name for name in places if name not in whole.tensors and name not in whole.opaque]
    return [TensorsNotInShards(index.path, places, keys=tuple(names))] if names else []
