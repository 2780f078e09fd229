"""Plan a base model with an adapter merged in."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.conversions import lora
from ckptcheck.conversions.base import (
    PLAIN_FLOATS,
    Compound,
    LoraSettings,
    Transfer,
    Unconvertible,
    Weight,
    weights_of,
)
from ckptcheck.conversions.formulas import unchanged
from ckptcheck.conversions.lora_config import USE_PEFT, require_plain_lora, require_untouched_base
from ckptcheck.fixes.converting import convert
from ckptcheck.fixes.edits import Edit, Fitted, Plan
from ckptcheck.fixes.rows import RowMap
from ckptcheck.frameworks import conventions_of
from ckptcheck.records.checkpoint import READABLE_LAYOUTS, Checkpoint, Shape, Tensor
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.settings import setting
from ckptcheck.records.wording import listing, shape_text

_CAUSAL_LM = re.compile(r"(ForCausalLM|LMHeadModel)$")
_HAS_OUTPUT_LAYER = re.compile(r"LM|ConditionalGeneration|PreTraining")
_OUTPUT_LAYER = "lm_head.weight"
_OWN_BASE = "Use the base that it was trained on"


def merge_plan(adapter: Checkpoint, base: Checkpoint, names: Mapping[str, str], scale: float | None) -> Plan:
    """`names` gives each of the base's tensors the name by which the adapter knows it."""
    plan = Plan({names[name]: Edit.keeping(name, tensor) for name, tensor in base.tensors.items()})
    try:
        require_plain_lora(adapter.settings)
        require_untouched_base(adapter.settings)
        _merge(adapter, base, plan, scale)
    except Unconvertible as obstacle:
        why = f"{adapter.path} cannot be merged into {base.path}: {obstacle}"
        plan.refuse("renamed-keys", why, advice=obstacle.advice)
    if len(plan.edits) == len(base.tensors):
        # Only a new head needs the names of the class that it belongs to.
        own = {name: stored for stored, name in names.items()}
        plan.edits = {own[name]: edit for name, edit in plan.edits.items()}
    return plan


def _merge(adapter: Checkpoint, base: Checkpoint, plan: Plan, scale: float | None) -> None:
    tensors = {lora.plain_name(name): tensor for name, tensor in adapter.tensors.items()}
    factors = {name: tensor for name, tensor in tensors.items() if ".lora_" in name}
    if not factors:
        raise Unconvertible("it has no LoRA matrices", "Name the folder that PEFT's save_pretrained wrote")
    if odd := [name for name, tensor in tensors.items() if not _is_readable(tensor, name in factors)]:
        raise Unconvertible(f"{listing(odd, 2)} is empty, or is not stored plainly", "Save the adapter again")
    saved_whole = adapter.settings.get("modules_to_save") or ()
    for name in tensors.keys() - factors.keys() - plan.edits.keys() - {_OUTPUT_LAYER}:
        if not any(f"{module}." in name for module in saved_whole):
            raise Unconvertible(f"the base's files have no {name}", _OWN_BASE)
    _untie(base, tensors, adapter.settings, plan)
    _replace({name: tensor for name, tensor in tensors.items() if name not in factors}, base, plan)
    present = {name: edit.tensor for name, edit in plan.edits.items() if edit.tensor}
    weights = lora.merged(weights_of(present | factors))
    if homeless := [name for name in factors if name in weights]:
        raise Unconvertible(_why_homeless(homeless[0], factors, present), _OWN_BASE)
    transfers = [
        Transfer(weight, Weight(name, weight.tensor))
        for name, weight in weights.items()
        if isinstance(weight, Compound)
    ]
    if packed := [each.old.name for each in transfers if each.old.tensor.dtype not in PLAIN_FLOATS]:
        raise Unconvertible(f"{listing(packed, 2)} is quantized", "Use the base in full or half precision")
    plan.edits |= {name: Edit.keeping(name, tensor) for name, tensor in factors.items()}
    made = convert(transfers, plan, LoraSettings(adapter.settings, scale))
    parts = (made.get(name, {name: edit}) for name, edit in plan.edits.items() if name not in factors)
    plan.edits = {name: edit for part in parts for name, edit in part.items()}


def _is_readable(tensor: Tensor, is_factor: bool) -> bool:
    is_plain = tensor.dtype in PLAIN_FLOATS or (not is_factor and tensor.dtype.startswith(("int", "bool")))
    return is_plain and tensor.layout in READABLE_LAYOUTS and tensor.elements > 0


def _why_homeless(name: str, factors: Mapping[str, Tensor], base: Mapping[str, Tensor]) -> str:
    layer = name.partition(".lora_")[0]
    if f"{layer}.weight" not in base:
        return f"the base's files have no {layer}.weight"
    own = (shape_text(t.shape) for other, t in factors.items() if other.startswith(f"{layer}.lora_"))
    return f"{layer} is {shape_text(base[f'{layer}.weight'].shape)}, and its LoRA is {listing(own)}"


def _untie(base: Checkpoint, tensors: Mapping[str, Tensor], config: Mapping[str, Any], plan: Plan) -> None:
    """PEFT changes an embedding or an output layer by itself, so the two no longer hold the same numbers."""
    tables = [each for each in conventions_of(base).embeddings() if each.role in WORD_ROLES and each.axes]
    stored = {name for table in tables for name in table.axes if len(base.tensors[name].shape) == 2}
    names = [name for name, edit in plan.edits.items() if edit.stored in stored]
    changed = {name.partition(".lora_")[0].removesuffix(".weight") + ".weight" for name in tensors}
    classes = " ".join(map(str, base.settings.get("architectures") or ()))
    is_tied = setting(base.settings, "tie_word_embeddings") is not False and _HAS_OUTPUT_LAYER.search(classes)
    if not (is_tied and names) or changed.isdisjoint((*names, _OUTPUT_LAYER)):
        return
    if not _CAUSAL_LM.search(classes) or config.get("ensure_weight_tying"):
        raise Unconvertible("it changes an embedding or an output layer that the base ties", USE_PEFT)
    if len(names) == 1:
        table = plan.edits[names[0]]
        plan.edits[_OUTPUT_LAYER] = table._replace(stored=None)
    plan.settings["tie_word_embeddings"] = False
    plan.tell("setting-changed", "untie the output layer from the embedding, since the adapter changes one")


def _replace(whole: Mapping[str, Tensor], base: Checkpoint, plan: Plan) -> None:
    """What the adapter saved in full: `modules_to_save`, biases and resized embeddings."""
    if not whole:
        return
    before = {name: edit.shape for name, edit in plan.edits.items()}
    for name, tensor in whole.items():
        own = plan.edits.get(name, Edit(None, None, tensor.shape, tensor.dtype))
        # A loader takes one dtype for the model, and PEFT saves what it trained in float32.
        plan.edits[name] = own._replace(tensor=tensor, shape=tensor.shape, formula=unchanged(tensor))
    after = replace(base, tensors={name: Tensor(edit.shape, edit.dtype) for name, edit in plan.edits.items()})
    resizable = set()
    for table in conventions_of(after).embeddings():
        if not whole.keys().isdisjoint(table.axes):
            name, axis = next(iter(table.axes.items()))
            was = before[name][axis] if name in before else 0
            plan.fitted.append(Fitted(RowMap(was, table.rows, table.role), ()))
            own_axes = ((name, axis) for name, axis in table.axes.items() if name in whole)
            resizable |= {n for n, a in own_axes if _but(before.get(n), a) == _but(whole[n].shape, a)}
    for name, tensor in whole.items():
        if before.get(name, tensor.shape) != tensor.shape and name not in resizable:
            shapes = f"{shape_text(tensor.shape)} in the adapter and {shape_text(before[name])} in the base"
            raise Unconvertible(f"{name} is {shapes}", _OWN_BASE)
    plan.tell("renamed-keys", f"take {listing(whole)} from the adapter, which saved them in full", whole)


def _but(shape: Shape | None, axis: int) -> Shape | None:
    return shape and shape[:axis] + shape[axis + 1 :]
