"""What `from_pretrained` does with each tensor of a checkpoint, worked out by transformers' own tables.

It refuses the meta device itself, so its steps are taken one at a time.
"""

from __future__ import annotations

import copy
import re
from typing import Any

from .describe import described, stand_in

try:
    from transformers import conversion_mapping, core_model_loading
except ImportError:  # transformers 4 only renames.
    core_model_loading = None

_OLD_NORM_NAMES = {r"LayerNorm\.gamma$": "LayerNorm.weight", r"LayerNorm\.beta$": "LayerNorm.bias"}
# Constants that older releases saved.
_REBUILT = r"(^|\.)(position_ids|rotary_emb\.inv_freq|(attn|attention)\.(masked_bias|bias|causal_mask))$"
# A counter, and the vector that masks audio in training, which published fine-tuned models leave out.
_DISPENSABLE = r"(^|\.)(num_batches_tracked|masked_spec_embed)$"


def load(model: Any, stored: dict[str, Any], saved_classes: Any) -> dict[str, Any]:
    state = model.state_dict()
    arrivals, renamed, failed = (_convert if core_model_loading else _rename)(model, state, stored)
    used = {origin for origins, _ in arrivals.values() for origin in origins}
    ignored = _any_of(_REBUILT, *(model._keys_to_ignore_on_load_unexpected or ()))
    buffers = {name for name, _ in model.named_buffers()}
    unused = _unused_parts(model, renamed, type(model).__name__ not in (saved_classes or ()))
    dropped = [
        name
        for name, new in renamed.items()
        if name not in used and name not in failed
        if ignored.search(new) or _placed(new, model, buffers) in buffers or (arrivals and name in unused)
    ]
    return {
        "arrivals": arrivals,
        "dropped": dropped,
        "optional": [name for name in _optional(model, state) if name not in arrivals],
        "unconverted": failed,
    }


def as_saved(model: Any, described_model: dict[str, Any]) -> dict[str, Any]:
    """The description under the names and shapes that `save_pretrained` writes."""
    state = model.state_dict()
    optional = _optional(model, state)
    if not core_model_loading:
        return {"optional": optional}
    saved = core_model_loading.revert_weight_conversion(model, dict(state))
    stored = {name: [*(described(value) or ()), None] for name, value in saved.items()}
    arrivals = _convert(model, state, stored)[0]
    names = {name: origins[0] for name, (origins, change) in arrivals.items() if change is None}
    dtypes = {
        origin: described_model["tensors"][name][1] for name in arrivals for origin in arrivals[name][0]
    }
    parameters = described_model["parameters"]
    return {
        "tensors": {name: [entry[0], dtypes.get(name, "")] for name, entry in stored.items()},
        "optional": [names.get(name, name) for name in optional],
        "ties": [[names.get(name, name) for name in tie] for tie in described_model["ties"]],
        "parameters": [names[name] for name in parameters] if names.keys() >= set(parameters) else None,
    }


def _optional(model: Any, state: dict[str, Any]) -> list[str]:
    pattern = _any_of(_DISPENSABLE, *(model._keys_to_ignore_on_load_missing or ()))
    return [name for name in state if pattern.search(name)]


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


def _placed(name: str, model: Any, names: Any) -> str:
    """With the base model's prefix added or taken off, where that finds it a place."""
    prefix = f"{model.base_model_prefix}."
    choices = (name, name[len(prefix) :] if name.startswith(prefix) else name, prefix + name)
    return next((choice for choice in choices if choice in names), name)


def _rename(model: Any, state: dict[str, Any], stored: dict[str, Any]) -> tuple[Any, Any, Any]:
    edits = {**_OLD_NORM_NAMES, **(getattr(model, "_checkpoint_conversion_mapping", None) or {})}
    renamed = {}
    for name in stored:
        edited = (re.sub(pattern, replacement, name) for pattern, replacement in edits.items())
        new = name if name in state else next((each for each in edited if each != name), name)
        renamed[name] = _placed(new, model, state)
    for name, new in renamed.items():
        if new.endswith(("weight_g", "weight_v")) and new not in state:
            part = "0" if new.endswith("g") else "1"
            renamed[name] = _placed(f"{new[:-8]}parametrizations.weight.original{part}", model, state)
    return {new: [[name], None] for name, new in renamed.items() if new in state}, renamed, {}


def _convert(model: Any, state: dict[str, Any], stored: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The arrivals, each stored name's new name, and the stored names whose conversion fails, with why."""
    core = core_model_loading
    steps = conversion_mapping.get_model_conversion_mapping(model)
    renamings = [step for step in steps if isinstance(step, core.WeightRenaming)]
    converters = [step for step in steps if isinstance(step, core.WeightConverter)]
    by_pattern = {pattern: step for step in converters for pattern in step.source_patterns}
    arrivals: dict[str, Any] = {}
    renamed, failed = {}, {}
    groups: dict[str, tuple[Any, list[str]]] = {}
    for name in sorted(stored, key=core.dot_natural_key):
        new, pattern = core.rename_source_key(name, renamings, converters, model.base_model_prefix, state)
        if new not in state and name in state:
            new, pattern = core.rename_source_key(name, [], [], model.base_model_prefix, state)
        renamed[name] = new
        if new in state and pattern is None:
            arrivals.setdefault(new, [[name], None])
        elif new in state:
            if new not in groups:
                groups[new] = (copy.deepcopy(by_pattern[pattern]), [])
            groups[new][0].add_tensor(new, name, pattern, stand_in(stored[name][0], stored[name][1], None))
            groups[new][1].append(name)
    for new, (converter, origins) in groups.items():
        try:
            made = converter.convert(new, model=model, config=model.config)
        except Exception:
            failed.update(dict.fromkeys(origins, new))
            continue
        for name, value in made.items():
            arrivals[name] = [origins, described(value[0] if isinstance(value, list) else value)]
    return {name: entry for name, entry in arrivals.items() if name in state}, renamed, failed


def _unused_parts(model: Any, renamed: dict[str, str], is_other_class: bool) -> set[str]:
    """Stored names in a task's head, or in a whole part that this class goes without, such as a pooler."""
    prefix = f"{model.base_model_prefix}."
    base = model.base_model
    parts = {name.partition(".")[0] for holder in (model, base) for name in holder.state_dict()}
    has_prefix = any(name.startswith(prefix) for name in renamed)
    unused = set()
    for name, new in renamed.items():
        part = (new[len(prefix) :] if new.startswith(prefix) else new).partition(".")[0]
        is_head = has_prefix and not name.startswith(prefix) and not new.startswith(prefix)
        # Under a wrapper's name, a part only seems to be one that the model lacks.
        is_wrapped = not parts.isdisjoint(new.split(".")[1:3]) and part.startswith(("_", "module"))
        if not is_wrapped and (is_head or (part not in parts and (is_other_class or part == "pooler"))):
            unused.add(name)
    return unused
