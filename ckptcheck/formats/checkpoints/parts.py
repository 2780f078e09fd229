"""What the formats that span several files share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault, broken, dead_link, over_limit
from ckptcheck.records.facts.files import Broken
from ckptcheck.records.source import Source
from ckptcheck.records.wording import count, listing

MAX_PARTS = 100_000
REMOTE_THREADS = 8

SHARD_NAME = re.compile(r"(.+)-(\d{5})-of-(\d{5,6})((?:\.\w+)?\.(?:safetensors|bin|gguf))")

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def by_name(folder: Source) -> dict[str, Source]:
    return {child.name: child for child in folder.children()}


def read_table(source: Source) -> dict[str, Any]:
    """A JSON object that a loader needs, so that any damage to it is a fault."""
    from ckptcheck.files.text import read_json
    from ckptcheck.formats.checkpoints.bad_downloads import refuse_failed_download

    if not source.is_file():
        raise dead_link(source)
    refuse_failed_download(source)
    try:
        table = read_json(source)
    except CannotCheck as obstacle:
        raise Fault(Broken(source.path, str(obstacle))) from None
    if not isinstance(table, dict):
        raise broken(source, "holds no JSON object")
    return table


def join(source: Source, shards: Sequence[Checkpoint], key: str | None) -> Checkpoint:
    """The shards as one set of weights. Of a name that is stored twice, the later wins."""
    return replace(
        shards[0],
        source=source,
        tensors={name: tensor for shard in shards for name, tensor in shard.tensors.items()},
        files=tuple(shard.source for shard in shards),
        key=key,
        pickled=None,
        # One program saved them all, so what is said of one holds for the others.
        remarks=next((shard.remarks for shard in shards if shard.remarks), ()),
    )


def leaves_folder(name: str) -> bool:
    steps = name.replace("\\", "/").split("/")
    return not steps[0] or ".." in steps or ":" in steps[0] or "\0" in name


def named_parts(index: Source, names: Sequence[str]) -> list[Source]:
    """The files that `index` names. Only the name is judged: the hub's cache makes each file a link."""
    if len(names) > MAX_PARTS:
        raise over_limit(index, "files in one checkpoint", MAX_PARTS)
    for name in filter(leaves_folder, names):
        raise broken(index, f"names '{name}', which is outside its folder")
    folder = index.parent
    return [folder.child(name) for name in names]


def side_by_side(read: Callable[[_Item], _Result], items: Iterable[_Item], where: Source) -> list[_Result]:
    """Threads pay only where each read waits for a network."""
    if where.is_local:
        return [read(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(REMOTE_THREADS)
    try:
        return list(pool.map(read, items))
    finally:
        pool.shutdown(cancel_futures=True)


def require_all(index: Source, files: Sequence[Source]) -> None:
    present = side_by_side(lambda file: file.is_file(), files, index)
    if absent := [file.name for file, is_there in zip(files, present, strict=True) if not is_there]:
        raise _absent(index, absent, len(files))


def _absent(index: Source, absent: Sequence[str], total: int) -> Fault:
    advice = "Copy or download the missing files" if len(absent) < total else "Save the model again"
    cause = "; it may be left from an earlier save" if len(absent) == total else ""
    verb = "is" if len(absent) == 1 else "are"
    return broken(
        index, f"needs {count(total, 'shard')}, and {listing(absent)} {verb} not there{cause}", advice
    )
