"""A checkpoint as `inspect` shows it: a summary, a tree of modules with repeats folded, and its settings."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby, islice
from typing import Any

from ckptcheck.conventions.general import Conventions, is_size_setting
from ckptcheck.conventions.implied import implied_settings
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.findings import Table
from ckptcheck.records.settings import leaves
from ckptcheck.records.wording import byte_size, count, listing, shape_text, shortened

MAX_TREE_ROWS = 80
MAX_TREE_DEPTH = 32
MAX_SETTING_ROWS = 16
MAX_VALUE_LENGTH = 60

_TELLING_SETTINGS = (
    "arch",
    "_name",
    "task",
    "model_type",
    "peft_type",
    "base_model_name_or_path",
    "lora_alpha",
    "target_modules",
    "architectures",
    "data",
    "layers",
    "heads",
    "activation",
)

_NUMBERED = re.compile(r"(0|[1-9][0-9]{0,8})\.")

_Tree = dict[str, Any]


def checkpoint_fields(checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        "format": checkpoint.format,
        "key": checkpoint.key,
        "other_keys": list(checkpoint.other_keys),
        "parameters": _parameters(checkpoint.tensors),
        "tensors": [
            {"name": n, "shape": list(t.shape), "dtype": t.dtype} for n, t in checkpoint.tensors.items()
        ],
        "settings": checkpoint.settings,
        "implied": {name: each.value for name, each in implied_settings(checkpoint.tensors).items()},
    }


def checkpoint_tables(conventions: Conventions) -> Iterator[Table]:
    checkpoint = conventions.checkpoint
    yield Table(checkpoint.path, (), tuple(_summary(conventions)))
    if checkpoint.tensors:
        rows = list(islice(_tree_rows(_tree(checkpoint.tensors), ""), MAX_TREE_ROWS + 1))
        if len(rows) > MAX_TREE_ROWS:
            rows[-1] = ("and more; --format json lists every tensor",)
        yield Table("modules", ("name", "shape", "dtype", "values"), tuple(rows))
    if embeddings := conventions.embeddings():
        rows = [(e.role, str(e.rows), listing(e.axes)) for e in embeddings[:MAX_SETTING_ROWS]]
        yield Table("embeddings", ("indexed by", "rows", "tensors"), tuple(rows))
    if implied := implied_settings(checkpoint.tensors):
        rows = [(name.replace("_", " "), str(each.value), each.tensor) for name, each in implied.items()]
        yield Table("what the shapes show", ("setting", "value", "seen in"), tuple(rows))
    if checkpoint.settings:
        yield Table("settings", (), tuple(_setting_rows(checkpoint.settings)))


def _parameters(tensors: Mapping[str, Tensor]) -> int:
    """Tied tensors count once."""
    return sum({tensor.identity or name: tensor.elements for name, tensor in tensors.items()}.values())


def _summary(conventions: Conventions) -> Iterator[tuple[str, str]]:
    checkpoint = conventions.checkpoint
    size = byte_size(sum(file.size() for file in checkpoint.files))
    shards = f" in {len(checkpoint.files)} files" if len(checkpoint.files) > 1 else ""
    origin = "" if type(conventions) is Conventions else f", saved by {conventions.name}"
    yield "format", f"{checkpoint.format}, {size}{shards}{origin}"
    where = f", at '{checkpoint.key}'" if checkpoint.key else ""
    yield (
        "weights",
        f"{count(len(checkpoint.tensors), 'tensor')}, {_parameters(checkpoint.tensors):,} values{where}",
    )
    dtypes = Counter(tensor.dtype for tensor in checkpoint.tensors.values())
    if dtypes:
        yield "dtypes", ", ".join(f"{dtype} ({number})" for dtype, number in dtypes.most_common())
    others = [
        f"{name} = {value}" if type(value) in (int, float) else name
        for name, value in checkpoint.saved.items()
        if value is not None
    ]
    if others:
        yield "also holds", listing(others, 12)
    if checkpoint.companions:
        yield "beside it", listing((source.name for source in checkpoint.companions.values()), 12)


def _tree(tensors: Mapping[str, Tensor]) -> _Tree:
    """Leaves are (shape, dtype, values), so that equal layers compare equal."""
    root: _Tree = {}
    for name, tensor in tensors.items():
        *modules, leaf = name.split(".", MAX_TREE_DEPTH)
        node = root
        for module in modules:
            node = node.setdefault(f"{module}.", {})
        node[leaf] = (shape_text(tensor.shape), tensor.dtype, tensor.elements)
    return root


def _values(node: Any) -> int:
    return sum(map(_values, node.values())) if isinstance(node, dict) else int(node[2])


def _tree_rows(tree: _Tree, indent: str) -> Iterator[tuple[str, ...]]:
    for name, node, repeats in _folded(tree):
        while isinstance(node, dict) and len(only := _folded(node)) == 1:
            name, node, repeats = name + only[0][0], only[0][1], repeats * only[0][2]
        values = f"{_values(node):,}" + (f" x {repeats}" if repeats > 1 else "")
        if not isinstance(node, dict):
            yield indent + name, node[0], node[1], values
        elif node.keys() == {"weight", "bias"}:
            yield indent + name[:-1], f"{node['weight'][0]} + bias", node["weight"][1], values
        else:
            yield indent + name[:-1], "", "", values
            yield from _tree_rows(node, indent + "  ")


def _folded(tree: _Tree) -> list[tuple[str, Any, int]]:
    """Runs of equal numbered children as one entry, such as `{0..11}`."""
    numbers = sorted(int(name[:-1]) for name in tree if _NUMBERED.fullmatch(name))
    entries = [(name, node, 1) for name, node in tree.items() if not _NUMBERED.fullmatch(name)]
    for _, run in groupby(enumerate(numbers), key=lambda pair: (pair[1] - pair[0], tree[f"{pair[1]}."])):
        first, *rest = (number for _, number in run)
        entries.append(
            (f"{{{first}..{rest[-1]}}}." if rest else f"{first}.", tree[f"{first}."], 1 + len(rest))
        )
    return entries


def _setting_rows(settings: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    every = [(path, value) for path, value in leaves(settings) if value is not None]
    shown = every
    if len(every) > MAX_SETTING_ROWS:
        telling = {path[-1]: (path, value) for path, value in reversed(every) if value and _is_telling(path)}
        shown = list(reversed(telling.values()))[:MAX_SETTING_ROWS] or every[:MAX_SETTING_ROWS]
    for path, value in shown:
        yield ".".join(path), shortened(str(value), MAX_VALUE_LENGTH)
    if len(shown) < len(every):
        yield (f"and {len(every) - len(shown)} more; --format json lists them all",)


def _is_telling(path: tuple[str, ...]) -> bool:
    return path == ("r",) or is_size_setting(path[-1]) or path[-1].endswith(_TELLING_SETTINGS)
