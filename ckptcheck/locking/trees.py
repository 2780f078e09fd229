"""What was saved beside the weights, as JSON: settings and optimizer states, without numbers or secrets.

A key that starts with `$` marks what JSON has no form for.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.pickles.graph import Call, Global
from ckptcheck.formats.pickles.values import (
    MAX_PLAIN_DEPTH,
    class_name,
    mapping,
    members,
    plain,
    scalar,
    sequence,
)
from ckptcheck.formats.vocabularies.maps import names_tokens
from ckptcheck.formats.vocabularies.saved_classes import names_classes
from ckptcheck.locking.folding import fold_lines, fold_numbers, unfold_lines, unfold_numbers
from ckptcheck.locking.places import Checkout
from ckptcheck.locking.privacy import is_secret, public_value
from ckptcheck.locking.remarks import Undescribable
from ckptcheck.locking.tensors import describe_tensors, recall_tensors, tensor_of, tensor_text
from ckptcheck.records.checkpoint import AbsentStorage, Tensor
from ckptcheck.records.errors import Fault
from ckptcheck.records.source import Source

# Longer lists are histories or data, unless their key says that they are names or parameters.
MAX_ITEMS = 128
MAX_ENTRIES = 25_000
MAX_NODES = 1_000_000

_PER_PARAMETER = ("params", "param_names", "param_groups")
_HISTORIES = ("log_history",)
_LEFT_OUT: Any = object()


class TreeWriter:
    def __init__(self, checkout: Checkout, reader: TensorReader) -> None:
        self._checkout, self._reader = checkout, reader
        self._open: set[int] = set()
        self._budget = MAX_NODES

    def table(self, entries: Mapping[Any, Any]) -> dict[str, Any]:
        described = ((str(scalar(key)), self._value(str(key), value)) for key, value in entries.items())
        return {
            f"${key}" if key.startswith("$") else key: value
            for key, value in described
            if value is not _LEFT_OUT and public_value(key, self._checkout) == key
        }

    def _value(self, key: str, node: Any) -> Any:
        self._budget -= 1
        if (tensor := self._tensor(node)) is not None:
            return {"$tensor": tensor_text(tensor)}
        node = scalar(node)
        if is_secret(key, node) or key in _HISTORIES or id(node) in self._open:
            return _LEFT_OUT
        if self._budget < 0 or len(self._open) > MAX_PLAIN_DEPTH:
            return _LEFT_OUT
        items, entries = sequence(node), members(node)
        if items is None and entries is None:
            return self._atom(plain(node))
        self._open.add(id(node))
        try:
            return self._list(key, items) if items is not None else self._members(key, node, entries or {})
        finally:
            self._open.discard(id(node))

    def _tensor(self, node: Any) -> Tensor | None:
        try:
            return self._reader.tensor(node)
        except Fault:
            raise Undescribable from None

    def _atom(self, value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": str(value)}
        if isinstance(value, str):
            public = public_value(value, self._checkout)
            return _LEFT_OUT if public is None else public
        return value

    def _list(self, key: str, items: Sequence[Any]) -> Any:
        is_wanted = key in _PER_PARAMETER or names_classes(key)
        if (len(items) > MAX_ITEMS and not is_wanted) or names_tokens(key, items):
            return _LEFT_OUT
        described = [self._value("", item) for item in items]
        if any(item is _LEFT_OUT for item in described):
            return _LEFT_OUT
        if key == "params" and described and all(type(item) is int for item in described):
            return {"$numbers": fold_numbers(described)}
        if key == "param_names" and all(type(item) is str for item in described):
            return {"$lines": fold_lines(described)}
        return described

    def _members(self, key: str, node: Any, entries: Mapping[Any, Any]) -> Any:
        if len(entries) > MAX_ENTRIES or names_tokens(key, node):
            return _LEFT_OUT
        if entries and all(type(name) is int for name in entries):
            return {"$numbered": self._numbered(entries)}
        tensors = {str(name): found for name, value in entries.items() if (found := self._tensor(value))}
        if tensors and len(tensors) == len(entries):
            return {"$tensors": describe_tensors(tensors)}
        table = self.table(entries)
        return table if mapping(node) is not None else {"$class": class_name(node), **table}

    def _numbered(self, entries: Mapping[int, Any]) -> dict[str, Any]:
        """Equal values stand once, under all their numbers."""
        alike: dict[str, list[int]] = {}
        for number, value in entries.items():
            if (described := self._value("", value)) is not _LEFT_OUT:
                alike.setdefault(json.dumps(described), []).append(number)
        return {fold_numbers(numbers): json.loads(text) for text, numbers in alike.items()}


def recall_tree(value: Any, source: Source) -> Any:
    if isinstance(value, list):
        return [recall_tree(item, source) for item in value]
    if not isinstance(value, dict):
        return value
    if "$tensor" in value:
        return tensor_of(value["$tensor"], AbsentStorage(source))
    if "$tensors" in value:
        return recall_tensors(value["$tensors"], source)
    if "$float" in value:
        return float(value["$float"])
    if "$numbers" in value:
        return unfold_numbers(value["$numbers"])
    if "$lines" in value:
        return unfold_lines(value["$lines"])
    if "$numbered" in value:
        pairs = [(n, entry) for numbers, entry in value["$numbered"].items() for n in unfold_numbers(numbers)]
        return {
            number: recall_tree(entry, source) for number, entry in sorted(pairs, key=lambda pair: pair[0])
        }
    table = {
        key.removeprefix("$"): recall_tree(entry, source) for key, entry in value.items() if key != "$class"
    }
    return as_object(value["$class"], table) if "$class" in value else table


def as_object(name: str, attributes: dict[str, Any]) -> Call:
    module, _, last = name.rpartition(".")
    node = Call(Global(module, last), (), creates=True)
    node.state = attributes
    return node
