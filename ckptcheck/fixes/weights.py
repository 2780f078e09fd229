"""The file that holds the copy's weights, with everything that the input held beside them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ckptcheck.files.zip_archive import read_members
from ckptcheck.fixes.edits import ENTRIES_DROPPED, Edit, Plan
from ckptcheck.fixes.flat_writers import flat_file
from ckptcheck.fixes.formats import DISTRIBUTED, PICKLED
from ckptcheck.fixes.graph_edits import edit_optimizer, edit_other_sets, edit_weights
from ckptcheck.fixes.moments import Moments
from ckptcheck.fixes.saved_settings import Updater
from ckptcheck.fixes.sink import File, Payload, of_storage
from ckptcheck.fixes.torch_writer import TorchWriter
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.formats.checkpoints.torch_zip import inner_members
from ckptcheck.records.checkpoint import READABLE_LAYOUTS, Checkpoint, Pickled, Tensor
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.fitting import RECORD_NAME
from ckptcheck.records.wording import listing

# The first two promise a layout from which torch works offsets out; the others describe the old content.
_STALE_MEMBERS = (".format_version", ".storage_alignment", ".data/serialization_id", "data.pkl", RECORD_NAME)


@dataclass(frozen=True)
class Copy:
    """`checkpoint` is the input as it was read, under its own names."""

    checkpoint: Checkpoint
    plan: Plan
    updater: Updater
    moments: Sequence[Moments]

    @cached_property
    def fitted(self) -> dict[str, str]:
        """For each tensor that was fitted to a vocabulary, now or by an earlier fix, its fingerprint."""
        earlier = self.checkpoint.fitted
        marks = {
            n: earlier[e.stored]
            for n, e in self.plan.edits.items()
            if e.stored and e.stored in earlier and not e.rows
        }
        for rows, names, is_fresh in self.plan.fitted:
            differs = rows.old and rows.new and (rows.changes_rows or rows.old.ids != rows.new.ids)
            if rows.new and (is_fresh or differs):
                marks |= dict.fromkeys(names, rows.new.fingerprint)
        return marks

    def update_settings(self, root: Any, where: str, passed_over: Sequence[Any] = ()) -> bool:
        changed = self.updater.update(root, [id(node) for node in passed_over])
        if changed:
            self.plan.tell("setting-changed", f"update {listing(changed, 6)} in {where}")
        return bool(changed)


def weights_file(copy: Copy, format_name: str) -> File:
    checkpoint = copy.checkpoint
    if checkpoint.pickled and checkpoint.format == format_name:
        return _edited_pickle(copy, checkpoint.pickled, TorchWriter(format_name, checkpoint.pickled))
    if checkpoint.format == DISTRIBUTED and format_name in PICKLED:
        return _merged(copy)
    return flat_file(format_name, flat_edits(copy, format_name), metadata(copy, format_name), copy.fitted)


def flat_edits(copy: Copy, format_name: str) -> dict[str, Edit]:
    """For a copy that holds named tensors and nothing else. Tells what that leaves behind."""
    checkpoint, plan = copy.checkpoint, copy.plan
    for name, edit in plan.edits.items():
        if edit.tensor and edit.tensor.layout not in READABLE_LAYOUTS:
            raise CannotCheck(
                f"{name} is stored as {edit.tensor.layout}, which cannot be written as {format_name}"
            )
    has_wrapper = checkpoint.format not in ("safetensors", "npz")
    extras = [name for name in checkpoint.saved if has_wrapper and name not in checkpoint.companions]
    if behind := [*extras, *checkpoint.opaque]:
        plan.tell(
            "unexpected-keys",
            f"store the weights as {format_name}, without {listing(behind, 6)}",
            (),
            {ENTRIES_DROPPED: len(behind)},
        )
    if checkpoint.key is None or has_wrapper or checkpoint.format != format_name:
        return plan.edits
    # `--key` picked the names under a prefix. They keep it, and the other names stay.
    prefix = f"{checkpoint.key}."
    every = read_file(checkpoint.companions.get("index") or checkpoint.files[0]).tensors
    others = {
        name: Edit.keeping(name, tensor) for name, tensor in every.items() if not name.startswith(prefix)
    }
    return {prefix + name: edit for name, edit in plan.edits.items()} | others


def metadata(copy: Copy, format_name: str) -> Mapping[str, str]:
    """transformers refuses a safetensors file whose metadata does not name a framework."""
    if copy.checkpoint.format != format_name:
        return {"format": "pt"}
    own: Mapping[str, str] = copy.checkpoint.saved.get("metadata", {})
    return own or ({"format": "pt"} if copy.fitted else {})


def optimizer_file(copy: Copy, moments: Sequence[Moments]) -> File:
    """A file of its own that holds these optimizers."""
    holder = moments[0].holder
    assert holder.pickled is not None
    writer = TorchWriter(holder.format, holder.pickled)
    for each in moments:
        edit_optimizer(holder.pickled.root, each, copy.plan.renamed, writer)
    return writer.file(holder.pickled.root, {}, _other_members(holder))


def _edited_pickle(copy: Copy, pickled: Pickled, writer: TorchWriter) -> File:
    _edit_graph(copy, pickled, writer)
    return writer.file(pickled.root, copy.fitted, _other_members(copy.checkpoint))


def _edit_graph(copy: Copy, pickled: Pickled, writer: TorchWriter) -> None:
    checkpoint, plan = copy.checkpoint, copy.plan
    own = [each for each in copy.moments if each.holder is checkpoint]
    edit_other_sets(checkpoint, pickled, plan, writer)
    edit_weights(pickled.weights, plan.edits, plan.dropped, writer)
    for each in own:
        edit_optimizer(pickled.root, each, plan.renamed, writer)
    copy.update_settings(pickled.root, "the saved settings", [each.optimizer.node for each in own])


def _merged(copy: Copy) -> File:
    """The object that the ranks saved together, as one file."""
    checkpoint, writer = copy.checkpoint, TorchWriter("torch-zip")
    weights: dict[str, Any] = dict(checkpoint.tensors)
    root = weights if checkpoint.key is None else {n: v for n, v in checkpoint.saved.items() if n != "infos"}
    if checkpoint.key is not None:
        weights = _found_in(root, checkpoint.key) or root.setdefault(checkpoint.key, weights)
    _edit_graph(copy, Pickled(root, 2, {}, weights), writer)
    return writer.file(_with_nodes(root, writer), copy.fitted)


def _found_in(tree: Any, key: str) -> Any:
    children = tree.items() if type(tree) is dict else enumerate(tree) if type(tree) is list else ()
    for name, child in children:
        if key == str(name):
            return child
        if key.startswith(f"{name}.") and (found := _found_in(child, key.removeprefix(f"{name}."))):
            return found
    return None


def _with_nodes(tree: Any, writer: TorchWriter) -> Any:
    if type(tree) is Tensor:
        if tree.layout not in READABLE_LAYOUTS:
            raise CannotCheck(
                f"the checkpoint has a tensor that is stored as {tree.layout}, which is not read"
            )
        return writer.tensor(Edit.keeping("", tree))
    if type(tree) is dict:
        return {key: _with_nodes(value, writer) for key, value in tree.items()}
    return [_with_nodes(value, writer) for value in tree] if type(tree) is list else tree


def _other_members(checkpoint: Checkpoint) -> dict[str, Payload]:
    if checkpoint.format != "torch-zip":
        return {}
    members = inner_members(checkpoint.files[0], read_members(checkpoint.files[0]))
    return {
        name: of_storage(member)
        for name, member in members.items()
        if not name.startswith("data/") and name not in _STALE_MEMBERS
    }
