"""A shard index: JSON whose `weight_map` gives the file of each tensor.

Only its set of file names counts. The loader reads every tensor of those files, wherever the index puts it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from ckptcheck.checkpoints import read_file, reader_for
from ckptcheck.checkpoints.companions import read_table
from ckptcheck.checkpoints.safetensors_file import below
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import Fault, broken
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.source import Source
from ckptcheck.records.wording import count, evidence, listing

REMOTE_THREADS = 8


def read(source: Source, key: str | None) -> Checkpoint:
    places = read_table(source).get("weight_map")
    if not isinstance(places, dict) or not places or not all(isinstance(n, str) for n in places.values()):
        raise broken(source, "is damaged: its weight_map is not a table of tensors and their files")
    whole = join(source, read_shards(source, sorted(set(places.values()))), key=None)
    remarks = (*whole.remarks, *_unheld(source, places, whole))
    tensors = whole.tensors if key is None else below(dict(whole.tensors), key, source)
    return replace(whole, tensors=tensors, key=key, remarks=remarks, companions={"index": source})


def read_shards(index: Source, names: Sequence[str]) -> list[Checkpoint]:
    for name in names:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\0" in name:
            raise broken(index, f"names the shard {name}, which is outside its folder")
    files = [index.parent.child(name) for name in names]
    if index.is_local:
        shards = [_read_shard(file) for file in files]
    else:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(REMOTE_THREADS) as pool:
            shards = list(pool.map(_read_shard, files))
    if absent := [name for name, shard in zip(names, shards, strict=True) if shard is None]:
        raise _absent(index, absent, len(names))
    return [shard for shard in shards if shard is not None]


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


def _read_shard(file: Source) -> Checkpoint | None:
    if not file.is_file():
        return None
    if reader_for(file) == "shard_index":
        raise broken(file, "is listed as a shard, and is itself an index")
    return read_file(file)


def _absent(index: Source, absent: Sequence[str], total: int) -> Fault:
    advice = "Copy or download the missing files" if len(absent) < total else "Save the model again"
    cause = "; it may be left from an earlier save" if len(absent) == total else ""
    verb = "is" if len(absent) == 1 else "are"
    return broken(
        index, f"lists {count(total, 'shard')}, and {listing(absent)} {verb} not there{cause}", advice
    )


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
