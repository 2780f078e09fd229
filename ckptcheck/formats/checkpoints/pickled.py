"""What the pickle-based formats share: a safe parse, and the step from a graph to a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.formats.checkpoints.saved_settings import find_settings
from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.checkpoints.weight_sets import choose_weights
from ckptcheck.formats.pickles.reader import MAX_PICKLE_BYTES, BadPickle, HugePickle, Pickle, parse
from ckptcheck.formats.pickles.safety import further_modules, refused_globals, unsafe_globals
from ckptcheck.formats.pickles.values import members
from ckptcheck.records.checkpoint import Checkpoint, Pickled, Storage
from ckptcheck.records.errors import Fault, broken, over_limit
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import NeedsClasses, UnsafePickle
from ckptcheck.records.source import Source

_FIRST_READ_BYTES = 1 << 18


def parse_checked(source: Source, data: bytes) -> Pickle:
    """The graph of a whole pickle. One that is damaged or would run code is a fault."""
    try:
        return _safe(source, parse(data))
    except BadPickle as damage:
        raise _damaged(source, damage) from None


def parse_leading(source: Source, number: int) -> list[Pickle]:
    """The first pickles of a file, reading little more than they take up."""
    found: list[Pickle] = []
    size = source.size()
    data = source.read(0, _FIRST_READ_BYTES)
    while len(found) < number:
        try:
            found.append(_safe(source, parse(data, found[-1].end if found else 0)))
        except BadPickle as damage:
            if not damage.truncated or len(data) >= size:
                raise _damaged(source, damage) from None
            if len(data) >= MAX_PICKLE_BYTES:
                raise over_limit(source, "bytes of pickle", MAX_PICKLE_BYTES) from None
            data += source.read(len(data), 3 * len(data))
    return found


def describe(
    source: Source, format_name: str, found: Pickle, storages: Mapping[str, Storage], key: str | None
) -> Checkpoint:
    checkpoint, weights = _choose(source, format_name, found.root, TensorReader(source, storages), key)
    return replace(
        checkpoint,
        pickled=Pickled(found.root, found.protocol, storages, weights),
        remarks=tuple(_class_notes(source, found)) if format_name != "pickle" else (),
    )


def describe_tree(source: Source, format_name: str, root: Any, key: str | None) -> Checkpoint:
    """For a saved object that a reader has put together, with a `Tensor` for each tensor."""
    return _choose(source, format_name, root, TensorReader(source, {}), key)[0]


def _choose(
    source: Source, format_name: str, root: Any, reader: TensorReader, key: str | None
) -> tuple[Checkpoint, Any]:
    chosen, others = choose_weights(root, reader, key, source)
    outer = {} if chosen.key is None and chosen.tensors else members(root) or {}
    saved = {str(name): value for name, value in outer.items() if value is not chosen.node}
    checkpoint = Checkpoint(
        source,
        format_name,
        chosen.tensors,
        files=(source,),
        key=chosen.key,
        other_keys=others,
        opaque=chosen.opaque,
        versions=chosen.versions,
        settings=find_settings(saved, chosen.neighbours),
        saved=saved,
    )
    return checkpoint, chosen.node


def _safe(source: Source, found: Pickle) -> Pickle:
    if names := unsafe_globals(found):
        raise Fault(UnsafePickle(source.path, names))
    return found


def _damaged(source: Source, damage: BadPickle) -> Exception:
    _safe(source, damage.partial)
    if isinstance(damage, HugePickle):
        return over_limit(source, str(damage), damage.limit)
    if damage.truncated:
        return broken(source, "is cut short: its pickle ends early", "Copy or download the file again")
    return broken(source, f"has a damaged pickle: {damage}")


def _class_notes(source: Source, found: Pickle) -> Iterator[Fact]:
    names = refused_globals(found)
    if names or found.protocol not in (2, 3):
        yield NeedsClasses(source.path, names, found.protocol, further_modules(found), severity="note")
