"""Read all the numbers of a checkpoint, in threads and in bounded memory."""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ckptcheck.files.progress import progress
from ckptcheck.files.threads import thread_count
from ckptcheck.files.zip_archive import Member, read_members
from ckptcheck.formats.checkpoints import numbers
from ckptcheck.formats.checkpoints.distances import distance
from ckptcheck.formats.checkpoints.summaries import covered_member, is_inexact, summarise
from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.pickles.graph import Call
from ckptcheck.records.checkpoint import ITEM_BYTES, Checkpoint, Tensor
from ckptcheck.records.values import Distance, Summary

# Each thread holds a few blocks, so this bounds the memory.
MAX_THREADS = 4
MAX_INNER_NODES = 1000

_Result = TypeVar("_Result")
_Advance = Callable[[int], None]


class ValueScan(NamedTuple):
    summaries: dict[str, Summary]
    # A few words on why, for each tensor whose values could not be read.
    unread: dict[str, str]
    # Zip members: how many have a checksum that was verified, how many have none, and those that fail.
    verified: int
    unverified: int
    damaged: list[Member]
    damaged_tensors: list[str]


def scan(checkpoint: Checkpoint, watched_rows: Collection[str] = ()) -> ValueScan:
    parts, unread = _parts_to_scan(checkpoint)
    distinct = {_same(part): part for held in parts.values() for part in held}
    watched = {_same(checkpoint.tensors[name]) for name in watched_rows}

    # Reading a tensor gives the checksum of a member that it fills. The other members are read for theirs.
    covered = {same: member for same, part in distinct.items() if (member := covered_member(part))}
    members = {_place(member): member for member in _members(checkpoint)}
    seen = set(map(_place, covered.values()))
    rest = [member for place, member in members.items() if member.crc and place not in seen]

    jobs = [(_bytes(part), partial(summarise, part, same in watched)) for same, part in distinct.items()]
    jobs += [(member.size, partial(_checksum, member)) for member in rest]
    results = in_threads("reading values", jobs)
    found = dict(zip(distinct, results, strict=False))

    sums = [(member, found[same][1]) for same, member in covered.items()]
    sums += [(member, crc) for member, (_, crc) in zip(rest, results[len(distinct) :], strict=True)]
    damaged = {_place(member): member for member, crc in sums if crc != member.crc}
    return ValueScan(
        {name: _merged([found[_same(part)][0] for part in held]) for name, held in parts.items()},
        unread,
        verified=len(seen) + len(rest),
        unverified=sum(not member.crc and member.size > 0 for member in members.values()),
        damaged=list(damaged.values()),
        damaged_tensors=_stored_in(checkpoint, damaged),
    )


def _parts_to_scan(checkpoint: Checkpoint) -> tuple[dict[str, list[Tensor]], dict[str, str]]:
    """The floating-point parts of each tensor, and the reason for each tensor that cannot be read."""
    parts, unread = {}, {}
    for name, tensor in checkpoint.tensors.items():
        if stored := list(_stored_parts(checkpoint, tensor)):
            parts[name] = [part for part in stored if is_inexact(part.dtype)]
        else:
            unread[name] = str(numbers.why_unreadable(tensor))
    return parts, unread


def _stored_in(checkpoint: Checkpoint, places: Collection[tuple[str, int]]) -> list[str]:
    return [
        name
        for name, tensor in checkpoint.tensors.items()
        if any(_place(member) in places for member in _holders(tensor))
    ]


def distances(pairs: Mapping[str, tuple[Tensor, Tensor]]) -> dict[str, Distance]:
    distinct = {(_same(old), _same(new)): (old, new) for old, new in pairs.values()}
    jobs = [(_bytes(old), partial(distance, old, new)) for old, new in distinct.values()]
    found = dict(zip(distinct, in_threads("comparing values", jobs), strict=True))
    return {name: found[_same(old), _same(new)] for name, (old, new) in pairs.items()}


class _Abandoned(Exception):
    pass


def in_threads(title: str, jobs: Sequence[tuple[int, Callable[[_Advance], _Result]]]) -> list[_Result]:
    """Each job comes with its size in bytes. The largest go first, so that no thread is left with one."""
    stopping = threading.Event()
    with progress(title, sum(size for size, _ in jobs)) as show:

        def advance(done: int) -> None:
            if stopping.is_set():
                raise _Abandoned
            show(done)

        pool = ThreadPoolExecutor(min(MAX_THREADS, thread_count()))
        try:
            order = sorted(range(len(jobs)), key=lambda number: -jobs[number][0])
            futures = {number: pool.submit(jobs[number][1], advance) for number in order}
            return [futures[number].result() for number in range(len(jobs))]
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)


def _stored_parts(checkpoint: Checkpoint, tensor: Tensor) -> Iterator[Tensor]:
    """The tensor itself, or the plain ones inside it: a sparse one's values, a quantized one's scales."""
    if not numbers.why_unreadable(tensor):
        yield tensor
    elif checkpoint.pickled and tensor.layout in ("sparse", "nested", "subclass", "quantized"):
        reader = TensorReader(checkpoint.source, checkpoint.pickled.storages)
        nodes = [tensor.origin]
        for node in nodes:
            inner = reader.tensor(node)
            if inner is not None and not numbers.why_unreadable(inner):
                yield inner
            elif len(nodes) < MAX_INNER_NODES:
                nodes.extend(_children(node))


def _children(node: Any) -> Sequence[Any]:
    if type(node) is Call:
        return (*node.args, node.state)
    return list(node.values()) if type(node) is dict else node if type(node) in (list, tuple) else ()


def _members(checkpoint: Checkpoint) -> Iterator[Member]:
    if checkpoint.format not in ("torch-distributed", "nemo"):
        for file in checkpoint.files:
            yield from read_members(file).values() if file.read(0, 4) == b"PK\x03\x04" else ()
        return
    for tensor in checkpoint.tensors.values():
        yield from _holders(tensor)


def _holders(tensor: Tensor) -> list[Member]:
    parts = [piece.load() for piece in tensor.origin] if tensor.layout == "pieces" else [tensor]
    return [part.storage for part in parts if isinstance(part.storage, Member)]


def _checksum(member: Member, advance: _Advance) -> tuple[Summary, int]:
    crc = 0
    for block in member.blocks():
        crc = zlib.crc32(block, crc)
        advance(len(block))
    return Summary(), crc


def _merged(summaries: Sequence[Summary]) -> Summary:
    if len(summaries) == 1:
        return summaries[0]
    return Summary(
        sum(each.nans for each in summaries),
        sum(each.plus_infinities for each in summaries),
        sum(each.minus_infinities for each in summaries),
        max((each.largest for each in summaries), default=0.0),
    )


def _same(tensor: Tensor) -> object:
    return (tensor.identity, tensor.dtype) if tensor.identity else id(tensor)


def _place(member: Member) -> tuple[str, int]:
    return member.source.path, member.header_offset


def _bytes(tensor: Tensor) -> int:
    return tensor.elements * ITEM_BYTES.get(tensor.dtype, 1)
