"""A shard index: JSON whose `weight_map` gives the file of each tensor.

Only its set of file names counts. The loader reads every tensor of those files, wherever the index puts it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ckptcheck.checkpoints import read_file, reader_for
from ckptcheck.checkpoints.companions import read_table
from ckptcheck.checkpoints.parts import named_parts, require_all, side_by_side
from ckptcheck.checkpoints.weight_sets import below
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import broken
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.source import Source
from ckptcheck.records.wording import count, evidence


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
    notes = {getattr(remark, "rule", remark): remark for shard in shards for remark in shard.remarks}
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


def _unheld(index: Source, places: Mapping[str, str], whole: Checkpoint) -> list[Finding]:
    names = [name for name in places if name not in whole.tensors and name not in whole.opaque]
    if not names:
        return []
    return [
        Finding(
            "broken-file",
            "error",
            f"{index} lists {count(len(names), 'tensor')} that none of its shards holds",
            index.path,
            keys=tuple(names),
            evidence=evidence(names, lambda name: f"not in {places[name]}"),
            effect="from_pretrained would leave them random and go on",
            fixes=(Fix("Copy or save the whole folder again; its files come from different saves"),),
        )
    ]
