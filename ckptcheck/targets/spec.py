"""A model spec: the tensors of a model, written down, with sizes that may refer to vocabularies."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from ckptcheck.files.locate import existing, nearest
from ckptcheck.frameworks import framework_of
from ckptcheck.records.checkpoint import ITEM_BYTES, Tensor
from ckptcheck.records.errors import CannotCheck, over_limit
from ckptcheck.records.target import Binding, Target
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import listing
from ckptcheck.targets.request import Request
from ckptcheck.vocabularies import read_vocabularies

MAX_SPEC_TENSORS = 1_000_000

_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")


class _Size(NamedTuple):
    value: int
    vocabulary: Vocabulary | None = None


def load(request: Request) -> Target | None:
    document = request.document
    if document is None or not isinstance(document.get("tensors"), dict):
        return None
    path = request.source.path
    _known_keys(path, document, ("sizes", "tensors", "partial"))
    if not isinstance(document.get("sizes") or {}, dict) or type(document.get("partial", False)) is not bool:
        raise CannotCheck(f"{path}: sizes must be a table, and partial true or false")
    sizes = {
        str(name): _size(request, str(name), entry) for name, entry in (document.get("sizes") or {}).items()
    }
    tensors: dict[str, Tensor] = {}
    bound: dict[str, dict[str, int]] = {}
    for pattern, entry in document["tensors"].items():
        dimensions, dtype = _entry(f"{path}: {pattern}", entry, sizes)
        tensor = Tensor(tuple(sizes[d].value if isinstance(d, str) else d for d in dimensions), dtype)
        for name in _expand(path, str(pattern), MAX_SPEC_TENSORS - len(tensors)):
            tensors[name] = tensor
            for axis, dimension in enumerate(dimensions):
                if isinstance(dimension, str) and sizes[dimension].vocabulary:
                    bound.setdefault(dimension, {})[name] = axis
    if not tensors:
        raise CannotCheck(f"{path} lists no tensors")
    bindings = tuple(Binding(v, axes) for name, axes in bound.items() if (v := sizes[name].vocabulary))
    return Target(
        path,
        "spec",
        tensors,
        partial=document.get("partial", False),
        vocabularies=tuple(binding.vocabulary for binding in bindings),
        bindings=bindings,
        sizes={name: size.value for name, size in sizes.items()},
    )


def _known_keys(where: str, table: Mapping[Any, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise CannotCheck(f"{where} has the unknown key '{key}'; {_choices(str(key), known)}")


def _choices(word: str, known: Collection[str]) -> str:
    meant = nearest(word, known)
    return f"write '{meant}'" if meant else f"the choices are {listing(known, 8) or 'none'}"


def _size(request: Request, name: str, entry: Any) -> _Size:
    where = f"{request.source}: the size {name}"
    if type(entry) is int and entry >= 0:
        return _Size(entry)
    if not isinstance(entry, dict) or not isinstance(entry.get("vocab"), str):
        raise CannotCheck(f"{where} must be a whole number, or a table with 'vocab'")
    _known_keys(where, entry, ("vocab", "plus"))
    plus = entry.get("plus", 0)
    if type(plus) is not int:
        raise CannotCheck(f"{where} has a 'plus' that is not a whole number")
    found = read_vocabularies(existing(os.path.normpath(request.source.parent.child(entry["vocab"]).path)))
    # With `plus`, the spec's author counts the added rows.
    if request.checkpoint and "plus" not in entry:
        found = framework_of(request.checkpoint).at_run_time(found)
    named = found if len(found) == 1 else [v for v in found if name in v.name.split(".")]
    if len(named) != 1:
        choices = listing(vocabulary.name for vocabulary in found)
        raise CannotCheck(f"{where} refers to several vocabularies; name it after one of {choices}")
    return _Size(named[0].size + plus, named[0])


def _entry(where: str, entry: Any, sizes: Mapping[str, _Size]) -> tuple[list[int | str], str]:
    table = entry if isinstance(entry, dict) else {"shape": entry}
    _known_keys(where, table, ("shape", "dtype"))
    shape, dtype = table.get("shape"), table.get("dtype", "")
    if not isinstance(shape, list) or not all(
        isinstance(d, str) or (type(d) is int and d >= 0) for d in shape
    ):
        raise CannotCheck(f"{where} needs a shape: a list of whole numbers and names of sizes")
    for dimension in shape:
        if isinstance(dimension, str) and dimension not in sizes:
            raise CannotCheck(f"{where} uses the unknown size '{dimension}'; {_choices(dimension, sizes)}")
    dtype = dtype.removeprefix("torch.") if isinstance(dtype, str) else "?"
    if dtype and dtype not in ITEM_BYTES:
        raise CannotCheck(f"{where} has the unknown dtype '{dtype}'; {_choices(dtype, ITEM_BYTES)}")
    return shape, dtype


def _expand(path: str, pattern: str, room: int) -> list[str]:
    """`layers.{0..2}.weight` names three tensors."""
    parts = _RANGE.split(pattern)
    ranges = [range(int(first), int(last) + 1) for first, last in zip(parts[1::3], parts[2::3], strict=True)]
    total = 1
    for numbers in ranges:
        if not numbers:
            raise CannotCheck(f"{path}: {pattern} has a range that runs backwards")
        total *= len(numbers)
        if total > room:
            raise over_limit(path, "tensors", MAX_SPEC_TENSORS)
    texts = parts[::3]
    return [
        "".join(f"{text}{number}" for text, number in zip(texts, (*numbers, ""), strict=True))
        for numbers in itertools.product(*ranges)
    ]
