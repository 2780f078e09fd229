"""Carry a plan out on a pickle's graph, in place. Whatever the plan does not name stays as it was read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ckptcheck.conventions.general import WRAPPERS
from ckptcheck.fixes.edits import Edit, Plan
from ckptcheck.fixes.moments import Moments
from ckptcheck.fixes.saved_settings import slots
from ckptcheck.fixes.torch_writer import TorchWriter
from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.checkpoints.weight_sets import choose_weights
from ckptcheck.formats.pickles.graph import Call
from ckptcheck.formats.pickles.values import attributes, mapping, members, sequence
from ckptcheck.records.checkpoint import READABLE_LAYOUTS, Checkpoint, Pickled, Tensor
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.wording import listing


def edit_weights(
    node: Any, edits: Mapping[str, Edit], dropped: Mapping[str, object], writer: TorchWriter
) -> None:
    """`node` is a state dict or a module."""
    reshapes = dropped or any(edit.stored != name or edit.formula for name, edit in edits.items())
    if not reshapes and not any(edit.changes_values for edit in edits.values()):
        return
    if "_modules" in attributes(node) and not reshapes:
        _edit_module(node, edits, writer)
        return
    entries = None if "_modules" in attributes(node) else _own_entries(node)
    if entries is None:
        raise CannotCheck(
            "the weights are saved as an object and not as a state dict, so they cannot be changed like this "
            "in place; end OUT in .safetensors"
        )
    rename = ModuleNames({edit.stored: name for name, edit in edits.items() if edit.stored})
    names: dict[str | None, list[str]] = {}
    for name, edit in edits.items():
        names.setdefault(edit.stored, []).append(name)
    like = next(
        (edit.tensor.origin for edit in edits.values() if edit.tensor and edit.tensor.layout == "array"), None
    )
    edited = {}
    for key, value in entries.items():
        for name in names.get(str(key), ()):
            new = writer.tensor(edits[name], value) if edits[name].changes_values else value
            edited[key if name == str(key) else name] = new
        if str(key) not in names and str(key) not in dropped:
            edited[rename.entry(key)] = value
    edited |= {name: writer.tensor(edits[name], like) for name in names.get(None, ())}
    _refill(entries, edited)
    # Modules read their versions here, by their own paths.
    if reshapes and (metadata := _own_entries(attributes(node).get("_metadata"))):
        moved = {
            rename.module(path): facts for path, facts in metadata.items() if rename.module(path) != path
        }
        _refill(
            metadata, {path: facts for path, facts in metadata.items() if rename.module(path) == path} | moved
        )


def edit_other_sets(checkpoint: Checkpoint, pickled: Pickled, plan: Plan, writer: TorchWriter) -> None:
    """An average or a best copy of the weights has the same misfit. Call this before other edits."""
    moved = {_unwrapped(e.stored): e for e in plan.edits.values() if e.rows and e.stored and e.tensor}
    is_edited = plan.dropped or any(e.stored != name or e.changes_values for name, e in plan.edits.items())
    if plan.transfers and checkpoint.other_keys:
        why = "they are not converted; pick them with --key, and fix the copy again"
        plan.skipped.append(Skipped(f"the weights at {listing(checkpoint.other_keys)}", why, "copy", False))
    reader = TensorReader(checkpoint.source, pickled.storages)
    keys = checkpoint.other_keys if is_edited else {}
    for found in [choose_weights(pickled.root, reader, key, checkpoint.source)[0] for key in keys]:
        if found.node is pickled.weights:
            continue
        if (
            not plan.transfers
            and _is_twin(found.tensors, checkpoint)
            and "_modules" not in attributes(found.node)
        ):
            edits = {name: _for_twin(edit, found.tensors) for name, edit in plan.edits.items()}
            edit_weights(found.node, edits, plan.dropped, writer)
            rule = "vocab-order" if moved else "renamed-keys" if plan.renamed else "shape-mismatch"
            plan.tell(rule, f"make the same changes to the weights at '{found.key}'")
            continue
        if not moved:
            continue
        edits = {}
        for name, tensor in found.tensors.items():
            model = moved.get(_unwrapped(name))
            edits[name] = Edit.keeping(name, tensor)
            if (
                model
                and model.tensor
                and model.tensor.shape == tensor.shape
                and tensor.layout in READABLE_LAYOUTS
            ):
                edits[name] = model._replace(stored=name, tensor=tensor, dtype=tensor.dtype)
        if names := [name for name, edit in edits.items() if edit.rows]:
            edit_weights(found.node, edits, {}, writer)
            plan.tell("vocab-order", f"move the same rows of {listing(names)} at '{found.key}'")
        else:
            why = "they are copied as they are, since none has the name and shape of a fitted tensor"
            plan.skipped.append(Skipped(f"the rows of the weights at '{found.key}'", why, "copy"))


def _is_twin(tensors: Mapping[str, Tensor], checkpoint: Checkpoint) -> bool:
    own = checkpoint.tensors
    return tensors.keys() == own.keys() and all(
        tensor.shape == own[name].shape and tensor.layout in READABLE_LAYOUTS
        for name, tensor in tensors.items()
    )


def _for_twin(edit: Edit, tensors: Mapping[str, Tensor]) -> Edit:
    """It keeps its own dtype, unless the edit is a cast."""
    if edit.stored is None or edit.tensor is None:
        return edit
    tensor = tensors[edit.stored]
    return edit._replace(tensor=tensor, dtype=tensor.dtype if edit.dtype == edit.tensor.dtype else edit.dtype)


def edit_optimizer(root: Any, moments: Moments, renamed: Mapping[str, str], writer: TorchWriter) -> None:
    node = moments.optimizer.node
    if moments.removed:
        _remove(root, node)
        return
    entries = mapping(node) or {}
    state = _own_entries(entries["state"]) or {}
    for key, edits in moments.moved.items():
        own = _own_entries(state[key]) or {}
        own |= {name: writer.tensor(edit, own[name]) for name, edit in edits.items()}
    for key in moments.reset:
        del state[key]
    if renamed:
        _refill(state, {renamed.get(key, key): value for key, value in state.items()})
        for group in map(mapping, sequence(entries["param_groups"]) or ()):
            for listed in ((group or {}).get(name) for name in ("params", "param_names")):
                if type(listed) is list:
                    listed[:] = [renamed.get(key, key) if isinstance(key, str) else key for key in listed]


class ModuleNames:
    """What the modules are called, going by what their tensors are called."""

    def __init__(self, tensors: Mapping[str, str]) -> None:
        self._paths: dict[str, str] = {}
        for old, new in tensors.items():
            while old and new:
                (old, _, was), (new, _, now) = old.rpartition("."), new.rpartition(".")
                if was != now or old in self._paths:
                    break
                self._paths[old] = new

    def module(self, path: Any) -> Any:
        above = path if isinstance(path, str) else ""
        while above and above not in self._paths:
            above = above.rpartition(".")[0]
        if not isinstance(path, str) or self._paths.get(above, above) == above:
            return path
        return ".".join(filter(None, (self._paths[above], path[len(above) :].lstrip("."))))

    def entry(self, key: Any) -> Any:
        """Extra state and packed parameters follow their module. Other entries are no part of the model."""
        return self.module(key) if isinstance(key, str) and ("." in key or key == "_extra_state") else key


def _edit_module(root: Any, edits: Mapping[str, Edit], writer: TorchWriter) -> None:
    done = set()
    for name, edit in edits.items():
        node = edit.tensor.origin if edit.tensor else None
        if not edit.changes_values or node is None:
            continue
        if id(node) not in done:
            # Tied modules, and an optimizer beside them, hold this very object.
            done.add(id(node))
            new = writer.tensor(edit, node)
            node.function, node.args, node.state = new.function, new.args, new.state
        module = root
        *path, leaf = name.split(".")
        for part in path:
            module = (mapping(attributes(module).get("_modules")) or {}).get(part)
        state = attributes(module)
        if leaf == "weight" and isinstance(state, dict):
            for sizes in (("out_features", "in_features"), ("num_embeddings", "embedding_dim")):
                state |= {
                    size: value for size, value in zip(sizes, edit.shape, strict=False) if size in state
                }


def _own_entries(node: Any) -> dict[Any, Any] | None:
    """The very dict that will be written, so that a change to it counts."""
    entries = members(node)
    if type(node) is Call and node.entries is None and node.args and type(node.args[-1]) is list and entries:
        # Python 2 gave an OrderedDict its pairs as an argument.
        node.args, node.entries = (), dict(entries)
        return node.entries
    return entries if isinstance(entries, dict) and entries is members(node) else None


def _refill(entries: dict[Any, Any], content: Mapping[Any, Any]) -> None:
    entries.clear()
    entries.update(content)


def _remove(root: Any, optimizer: Any) -> None:
    """With the list that holds it, since a loader pairs such a list with its optimizers by position."""
    for slot in list(slots(root)):
        if isinstance(slot.holder, dict) and slot.key in slot.holder:
            held: Sequence[Any] = sequence(slot.value) or (slot.value,)
            if any(each is optimizer for each in held):
                del slot.holder[slot.key]


def _unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in WRAPPERS)
