"""Another checkpoint as the target: the model is taken to have exactly its tensors."""

from __future__ import annotations

from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.formats.checkpoints.file_readers import reader_for
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts.files import NeedsClasses
from ckptcheck.records.model import Model
from ckptcheck.targets import vocabulary
from ckptcheck.targets.request import Request


def load(request: Request) -> Model | None:
    source = request.source
    if not source.is_dir() and reader_for(source) is None:
        return None
    other = read_checkpoint(source)
    # Two files of one trainer keep the same part under the same key.
    key = request.checkpoint.key if request.checkpoint and request.options.key else None
    if key in other.other_keys:
        other = read_checkpoint(source, key)
    if _is_encoded_text(other) and not (request.checkpoint and _is_encoded_text(request.checkpoint)):
        return vocabulary.load(request) or as_target(other)
    return as_target(other) if other.tensors else None


def _is_encoded_text(other: Checkpoint) -> bool:
    """A list of sentences as ids, which a data file keeps beside its dictionaries."""
    tensors = other.tensors.items()
    return bool(other.saved and tensors) and all(name.isdigit() and "int" in t.dtype for name, t in tensors)


def as_target(other: Checkpoint) -> Model:
    # How torch would load the target's own file is beside the point.
    remarks = tuple(r for r in other.remarks if not isinstance(r, NeedsClasses))
    return Model(other.path, other.tensors, settings=other.settings, checkpoint=other, remarks=remarks)
