"""What `from_pretrained` needs of a folder, beyond intact weights."""

from __future__ import annotations

from ckptcheck.files.text import read_json
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact

# In the order in which they are looked for.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def refused_index(checkpoint: Checkpoint) -> Fact | None:
    if not checkpoint.source.is_dir():
        return None
    files = {file.name: file for file in checkpoint.source.children()}
    index = next((files[name] for name in _WEIGHTS if name in files), None)
    if index is None or not index.name.endswith(".json") or "metadata" in read_json(index):
        return None
    from ckptcheck.jobs.facts import LoaderRefuses

    advice = 'Add "metadata": {} beside its "weight_map"'
    return LoaderRefuses(index.path, "from_pretrained", "has no entry metadata", advice)
