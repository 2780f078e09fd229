"""One matrix for query, key and value, or for gate and up, and a matrix for each of them."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ckptcheck.conversions.base import (
    BothSides,
    Compound,
    Conversion,
    LoraSettings,
    Weight,
    Weights,
    replaced,
)
from ckptcheck.conversions.formulas import Block, Formula, RowReader, Values
from ckptcheck.records.settings import setting

# By the word for a first part: the word for the fused layer, and those for all the parts in order.
_PARTS = {
    "q": ("qkv", ("q", "k", "v")),
    "query": ("qkv", ("query", "key", "value")),
    "gate": ("gate_up", ("gate", "up")),
}
_LAYER = re.compile(
    r"(?P<parent>(.*\.)?)(?P<front>[wW]_?|to_|linear_|proj_|fc_|)(?P<word>qkv|gate_up|q|query|gate)"
    r"(?P<back>_proj|_lin|_linear|_layer|)\.(?P<own>weight|bias)"
)
_OTHER_QKV = re.compile(r"(?P<parent>(.*\.)?)(c_attn\.|in_proj_)(?P<own>weight|bias)")
# These interleave their heads, as does every layer named query_key_value or linear_qkv.
_INTERLEAVING_FAMILIES = ("codegen", "internlm2", "gpt_bigcode", "phi3small", "moss")
# Both sides' layers go by one such name, which no module has.
_MARK = re.compile(r"<(qkv|gate_up)>")


class Concatenation(Compound):
    def __init__(self, parts: Mapping[str, Weight], word: str) -> None:
        shapes = [part.shape for part in parts.values()]
        super().__init__((sum(shape[0] for shape in shapes), *shapes[0][1:]), parts)
        self._spans = list(itertools.pairwise(itertools.accumulate((s[0] for s in shapes), initial=0)))
        order = "query, key and value" if word == "qkv" else "gate and up"
        assumption = f"{word} holds {order} one after another, and does not interleave them"
        self.applying = Conversion(
            "fuse", f"{order} apart where the model has one {word}", "fuse", assumption
        )
        self.undoing = Conversion(
            "split", f"one {word} where the model has {order} apart", "split", assumption
        )

    def apply(self, parts: Mapping[str, Values], lora: LoraSettings) -> Values:
        def start(*readers: RowReader) -> RowReader:
            import numpy as np

            def rows(wanted: slice) -> Block:
                first, last, _ = wanted.indices(self.shape[0])
                blocks = [
                    read(slice(max(first - low, 0), min(last, high) - low))
                    for read, (low, high) in zip(readers, self._spans, strict=True)
                    if first < high and low < last
                ]
                return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

            return rows

        return Formula(self.shape, tuple(parts.values()), start)

    def undo(self, weight: Values) -> Mapping[str, Values]:
        return {role: _rows(weight, *span) for role, span in zip(self.parts, self._spans, strict=True)}


def _rows(weight: Values, low: int, high: int) -> Values:
    def moved(wanted: slice) -> slice:
        first, last, _ = wanted.indices(high - low)
        return slice(low + first, low + last)

    return Formula((high - low, *weight.shape[1:]), (weight,), lambda read: lambda rows: read(moved(rows)))


def join(weights: Weights, sides: BothSides) -> Weights:
    settings = (sides.conventions.checkpoint.settings, sides.model.settings)
    if any(setting(side, "model_type") in _INTERLEAVING_FAMILIES for side in settings):
        return weights
    found: dict[str, list[Weight]] = defaultdict(list)
    for name, weight in _layers(weights):
        found[name].append(weight)
    return replaced(weights, {name: only for name, (only, *others) in found.items() if not others})


def are_alike(old_name: str, new_name: str) -> bool:
    """A layer that merely has the shape of three others together is not their fusion."""
    return _MARK.findall(old_name) == _MARK.findall(new_name)


def _layers(weights: Weights) -> Iterator[tuple[str, Weight]]:
    for name, weight in weights.items():
        if found := _OTHER_QKV.fullmatch(name):
            yield f"{found['parent']}<qkv>.{found['own']}", weight
        found = _LAYER.fullmatch(name)
        if found is None:
            continue
        parent, front, word, back, own = found.group("parent", "front", "word", "back", "own")
        if word not in _PARTS:
            if front != "linear_":
                yield f"{parent}<{word}>.{own}", weight
            continue
        fused, words = _PARTS[word]
        names = [f"{parent}{front}{each}{back}.{own}" for each in words]
        parts = {str(place): weights[each] for place, each in enumerate(names) if each in weights}
        kinds = {(part.shape[1:], part.tensor.dtype) for part in parts.values()}
        if len(parts) == len(names) and len(kinds) == 1 and all(any(p.shape[:1]) for p in parts.values()):
            yield f"{parent}<{fused}>.{own}", Concatenation(parts, fused)
