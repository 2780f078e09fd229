"""PEFT's LoRA and DoRA layers, and the plain layers that compute the same. This cannot be undone."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Mapping

from ckptcheck.conversions.base import BothSides, Compound, Conversion, LoraSettings, Weights, replaced
from ckptcheck.conversions.formulas import ALL, Block, Formula, RowReader, Values, at_once, widened
from ckptcheck.conversions.lora_config import scale_of

MERGE = Conversion(
    "merge",
    "LoRA layers where the model has plain ones",
    "merge LoRA into",
    "the LoRA layers were trained on these weights, and are not in them yet",
)

# The adapter's name follows the part's in a model, and is left out in an adapter's own file.
_PART = re.compile(
    r"(?P<layer>.+)\.lora_(?P<role>A|B|embedding_A|embedding_B|magnitude_vector)"
    r"(?:\.(?!weight$|bias$)(?P<adapter>[^.]+))?(?:\.(?P<own>weight|bias))?"
)
_RETRAINED = re.compile(r"(?P<layer>.+)\.modules_to_save\.(?P<adapter>[^.]+)\.(?P<own>.+)")
_WRAPPERS = re.compile(r"(^|(?<=\.))(base_model\.model|base_layer)\.")


class LoraWeight(Compound):
    """`base` plus the scaled product of B and A. DoRA then gives each output its `magnitude_vector`."""

    applying = MERGE

    def __init__(self, layer: str, parts: Weights, is_by_input: bool | None) -> None:
        """`is_by_input` says that rows are inputs, as in Conv1D and embeddings. None leaves it to PEFT."""
        super().__init__(parts["base"].shape, parts)
        self._layer, self._is_by_input = layer, is_by_input

    def apply(self, parts: Mapping[str, Values], lora: LoraSettings) -> Values:
        rank = parts["A"].shape[0]
        scale = scale_of(self._layer, rank, lora, has_magnitudes="magnitude_vector" in parts)
        is_by_input = self._is_by_input
        if is_by_input is None:
            is_by_input = bool((lora.config or {}).get("fan_in_fan_out"))

        def start(base: RowReader, a: RowReader, b: RowReader, *magnitudes: RowReader) -> RowReader:
            left, right = widened(b(ALL)).reshape(-1, rank) * scale, widened(a(ALL)).reshape(rank, -1)
            if self.tensor.dtype == "float64":
                left = left.astype("float64")
            if is_by_input:
                left, right = right.T.copy(), left.T.copy()

            def added(rows: slice) -> Block:
                block = left[rows] @ right
                block += widened(base(rows)).reshape(block.shape)
                return block

            def stretched(block: Block, axis: int, lengths: Block) -> Block:
                norms = (block**2).sum(axis, keepdims=True) ** 0.5
                return block * (lengths.reshape(norms.shape) / norms)

            if not magnitudes:
                return lambda rows: added(rows).reshape(-1, *self.shape[1:])
            lengths = widened(magnitudes[0](ALL)).reshape(-1)
            if not is_by_input:
                return lambda rows: stretched(added(rows), 1, lengths[rows]).reshape(-1, *self.shape[1:])
            merged = stretched(added(ALL), 0, lengths)
            return lambda rows: merged[rows]

        return Formula(self.shape, tuple(parts.values()), start)


class LoraBias(Compound):
    """With `lora_bias`, B has a bias of its own."""

    applying = MERGE

    def __init__(self, layer: str, parts: Weights, rank: int) -> None:
        super().__init__(parts["base"].shape, parts)
        self._layer, self._rank = layer, rank

    def apply(self, parts: Mapping[str, Values], lora: LoraSettings) -> Values:
        scale = scale_of(self._layer, self._rank, lora, has_magnitudes=False)
        return at_once(self.shape, lambda base, b: widened(base) + scale * widened(b), *parts.values())


class Retrained(Compound):
    """For `modules_to_save`, PEFT trains a copy and keeps the unused original beside it."""

    applying = MERGE

    def apply(self, parts: Mapping[str, Values], lora: LoraSettings) -> Values:
        return parts["copy"]


def join(weights: Weights, sides: BothSides) -> Weights:
    return weights if any("lora_" in name for name in sides.new) else merged(weights)


def merged(weights: Weights) -> Weights:
    """Under plain names. With several adapters, nothing tells which were active, so none is merged."""
    found = [each for name in weights if "lora_" in name and (each := _PART.fullmatch(name))]
    if len({each["adapter"] for each in found}) != 1:
        return weights
    layers: dict[str, Weights] = defaultdict(dict)
    for each in found:
        # loralib has bare matrices, and adds them to the weight whenever the model is put in eval mode.
        if each["own"] or each["role"] not in ("A", "B"):
            layers[each["layer"]]["bias" if each["own"] == "bias" else each["role"]] = weights[each[0]]
    unwrapped = {plain_name(name): weight for name, weight in weights.items()}
    if len(unwrapped) < len(weights):
        return weights
    ways = _ways_round(unwrapped)
    joined = _retrained(unwrapped, found[0]["adapter"])
    for layer, parts in layers.items():
        joined |= _layer(plain_name(layer), parts, unwrapped, ways)
    return replaced(unwrapped, joined)


def plain_name(name: str) -> str:
    return _WRAPPERS.sub("", name)


def _layer(layer: str, found: Weights, weights: Weights, ways: Mapping[str, set[bool]]) -> Weights:
    is_table = "embedding_A" in found
    a, b = (found.get(f"embedding_{role}" if is_table else role) for role in "AB")
    base = weights.get(f"{layer}.weight")
    if not (base and a and b) or min(len(base.shape), len(a.shape), len(b.shape)) < 2 or 0 in a.shape:
        return {}
    product = (b.shape[0], *a.shape[1:])
    fitting = {way for way in (False, True) if base.shape == (product[::-1] if way else product)}
    if is_table or len(product) > 2:
        fitting &= {is_table}
    if not fitting or math.prod(b.shape[1:]) != a.shape[0]:
        return {}
    if len(fitting) > 1:
        fitting = ways.get(layer.rpartition(".")[0], fitting)
    parts = {"base": base, "A": a, "B": b}
    if magnitudes := found.get("magnitude_vector"):
        if math.prod(magnitudes.shape) != b.shape[0]:
            return {}
        parts["magnitude_vector"] = magnitudes
    is_by_input = next(iter(fitting)) if len(fitting) == 1 else None
    joined: Weights = {f"{layer}.weight": LoraWeight(layer, parts, is_by_input)}
    own, added = weights.get(f"{layer}.bias"), found.get("bias")
    if own and added and own.shape == added.shape:
        joined[f"{layer}.bias"] = LoraBias(layer, {"base": own, "B": added}, a.shape[0])
    return joined


def _ways_round(weights: Weights) -> dict[str, set[bool]]:
    """For each module, whether its layers have inputs as rows. A bias shows that, unless they are square."""
    ways: dict[str, set[bool]] = defaultdict(set)
    for name, weight in weights.items():
        layer = name.removesuffix(".weight")
        bias = weights.get(f"{layer}.bias")
        if bias and len(weight.shape) == len(set(weight.shape)) == 2 and "lora_" not in name:
            ways[layer.rpartition(".")[0]].add(bias.shape == weight.shape[1:])
    return ways


def _retrained(weights: Weights, adapter: str | None) -> Weights:
    joined: Weights = {}
    for name, copy in weights.items():
        found = _RETRAINED.fullmatch(name)
        if found and found["adapter"] == adapter:
            original = weights.get(f"{found['layer']}.original_module.{found['own']}")
            parts = {"copy": copy, **({"original": original} if original else {})}
            joined[f"{found['layer']}.{found['own']}"] = Retrained(copy.shape, parts)
    return joined
