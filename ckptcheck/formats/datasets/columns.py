"""The columns of an Arrow schema that hold ids, and their values as blocks. Parquet is read through these."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptcheck.formats.datasets.search import Search
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.records.dataset import Block, Chunk, Field, Shard
from ckptcheck.records.errors import broken, needs_package
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

PIECE_IDS = 1 << 20


class Leaf(NamedTuple):
    # The column, and the members of structs on the way down.
    path: tuple[str, ...]
    type: Any
    is_listed: bool


@contextmanager
def reading(source: Source, format_name: str) -> Iterator[None]:
    try:
        import pyarrow
    except ImportError:
        raise needs_package(f"reading {source}", "pyarrow", "arrow") from None
    try:
        yield
    # A damaged length makes pyarrow ask for that much memory.
    except (pyarrow.ArrowException, OSError, ValueError, MemoryError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        cause = " ".join(str(error).split())[:200] or "it asks for more memory than there is"
        raise broken(source, f"cannot be read as {format_name}: {cause}", "Copy or write it again") from None


def leaves(schema: Any) -> dict[str, Leaf]:
    from pyarrow import types

    found = {}
    waiting = [Leaf((column.name,), column.type, False) for column in reversed(list(schema))]
    while waiting:
        path, kind, is_listed = waiting.pop()
        kind = getattr(kind, "storage_type", kind)
        if types.is_struct(kind):
            waiting += [Leaf((*path, member.name), member.type, is_listed) for member in reversed(list(kind))]
        elif hasattr(kind, "value_type"):
            waiting.append(Leaf(path, kind.value_type, is_listed or not types.is_dictionary(kind)))
        else:
            found[".".join(path)] = Leaf(path, kind, is_listed)
    return found


def fields_of(source: Source, schema: Any, chunks: Sequence[Chunk], search: Search) -> list[Field]:
    from pyarrow import types

    fields, features = [], _features(schema)
    for name, leaf in leaves(schema).items():
        if types.is_integer(leaf.type):
            shard = Shard(source.path, "", str(leaf.type), chunks, name)
            classes = _classes(features, leaf.path, source)
            fields.append(
                Field(name, (shard,), "sequences" if leaf.is_listed else "scalars", classes=classes)
            )
        else:
            search.pass_over(source, name, "text" if "string" in str(leaf.type) else str(leaf.type))
    return fields


def block_of(name: str, leaf: Leaf, batch: Any) -> Block:
    from pyarrow import types

    array, members = batch.column(batch.schema.names.index(leaf.path[0])), list(leaf.path[1:])
    # For each level of lists, where each list starts among the items of the next level.
    levels: list[NDArray[Any]] = []
    nulls: list[int] = []
    array.validate()
    while True:
        array = getattr(array, "storage", array)
        if types.is_dictionary(array.type) or array.null_count:
            array.validate(full=True)
        if types.is_dictionary(array.type):
            array = array.dictionary_decode()
        elif types.is_struct(array.type):
            array = array.flatten()[array.type.get_field_index(members.pop(0))]
        else:
            present = _without_nulls(array, levels, nulls)
            if types.is_integer(array.type):
                break
            starts, array = _unlisted(array)
            levels.append(starts)
    if array.null_count:
        kept = np.concatenate([[0], np.cumsum(present)])
        levels[-1:] = [kept[levels[-1]] if levels else kept]
        array = array.drop_null()
    ids = _numbers(array)
    starts = levels[0] if levels else np.arange(len(ids) + 1)
    for inner in levels[1:]:
        starts = inner[starts]
    pieces = (ids[at : at + PIECE_IDS] for at in range(0, len(ids), PIECE_IDS))
    return Block(
        name, pieces, np.diff(starts), np.diff(levels[-1]) if len(levels) > 1 else None, sorted(nulls)
    )


def _without_nulls(array: Any, levels: Sequence[NDArray[Any]], nulls: list[int]) -> Any:
    """Adds the rows of this level's nulls to `nulls`, and returns a mask of the other items."""
    if not array.null_count:
        return None
    present = array.is_valid().to_numpy(zero_copy_only=False)
    places = np.flatnonzero(~present)
    for starts in reversed(levels):
        places = np.searchsorted(starts, places, side="right") - 1
    nulls += places.tolist()
    return present


def _unlisted(array: Any) -> tuple[NDArray[Any], Any]:
    from pyarrow import types

    if not len(array):
        return np.zeros(1, np.int64), array.values[:0]
    if not array.null_count and (types.is_list(array.type) or types.is_large_list(array.type)):
        starts = _numbers(array.offsets)
        if (starts[1:] < starts[:-1]).any():
            raise ValueError("the offsets of a list run backwards")
        return starts - starts[0], array.values[int(starts[0]) : int(starts[-1])]
    from pyarrow import compute

    lengths = _numbers(compute.list_value_length(array).fill_null(0))
    return np.concatenate([[0], np.cumsum(lengths)]), array.flatten()


def _numbers(array: Any) -> NDArray[Any]:
    dtype = np.dtype(str(array.type))
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _features(schema: Any) -> Any:
    """`datasets` describes the columns in the schema's metadata."""
    try:
        return json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
    except (KeyError, TypeError, ValueError, RecursionError):
        return None


def _classes(feature: Any, path: Sequence[str], source: Source) -> Vocabulary | None:
    waiting = list(path)
    while isinstance(feature, dict | list) and feature:
        if isinstance(feature, list):
            feature = feature[0]
        elif feature.get("_type") == "ClassLabel" and isinstance(feature.get("names"), list):
            return listed_labels([str(name) for name in feature["names"]], source.path)
        else:
            feature = feature.get(waiting.pop(0) if waiting and "_type" not in feature else "feature")
    return None
