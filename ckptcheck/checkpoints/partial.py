"""Tell a part of a model from a whole one: one rank's shard, flattened parameters, empty placeholders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from ckptcheck.checkpoints.parts import SHARD_NAME
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import Fault
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.source import Source
from ckptcheck.records.wording import command, count, evidence, path_word, shape_text

_FLAT_NAME = re.compile(r"(^|\.)_?flat_param(_\d+)?$")
_ZERO_OPTIMIZER = re.compile(r".*zero_pp_rank_\d+.*_optim_states\.pt")
# Tensor parallelism leaves no mark inside a file: `consolidated.01.pth`, `mp_rank_01/model_optim_rng.pt`.
_RANK_IN_PATH = re.compile(r"(consolidated\.|mp_rank_|-model_part-)(\d+)(?=[^/]*(/[^/]*)?$)")
_GATHER = Fix(
    "Save again with the full state dict: get_model_state_dict(model, "
    "options=StateDictOptions(full_state_dict=True)) from torch.distributed.checkpoint.state_dict"
)


def refuse_rank_file(file: Source) -> None:
    """For files that make no sense alone, and so cannot be read first."""
    folder = file.parent
    if file.name.endswith(".distcp") or file.name == ".metadata":
        tool = ("python", "-m", "torch.distributed.checkpoint.format_utils", "dcp_to_torch")
        merge = Fix("Or merge it into one file", command(*tool, path_word(folder), "merged.pt"))
        raise _partial(file, "is one file of a distributed save", [], {}, (_whole_folder(folder), merge))
    if _ZERO_OPTIMIZER.fullmatch(file.name):
        raise _partial(file, "is one rank's part of a ZeRO optimizer", [], {}, _zero_fixes(folder))


def refuse_partial(checkpoint: Checkpoint) -> None:
    source, tensors = checkpoint.source, checkpoint.tensors
    if names := [name for name, tensor in tensors.items() if tensor.layout == "shard"]:
        cause = f"holds only one rank's part of {count(len(names), 'tensor')}"
        raise _partial(source, cause, names, tensors, (_GATHER,))
    if names := _placeholders(tensors):
        cause = f"holds empty placeholders for {count(len(names), 'tensor')}"
        if "param_shapes" in checkpoint.saved:
            raise _partial(source, cause, names, tensors, _zero_fixes(source.parent))
        zero = Fix("Under ZeRO stage 3, set stage3_gather_16bit_weights_on_model_save and save again")
        raise _partial(source, cause, names, tensors, (zero, _GATHER))
    if names := _flattened(tensors):
        raise _partial(source, "holds parameters that FSDP has flattened", names, tensors, (_GATHER,))


def signs_of_a_part(checkpoint: Checkpoint) -> Iterator[Finding]:
    """What leaves the names and shapes of use, so that the check can go on."""
    source, tensors = checkpoint.source, checkpoint.tensors
    if names := [name for name, tensor in tensors.items() if tensor.layout == "meta"]:
        yield Finding(
            "partial-checkpoint",
            "error",
            f"{source} has {count(len(names), 'tensor')} saved from the meta device, with no values",
            source.path,
            keys=tuple(names),
            evidence=evidence(names, lambda name: shape_text(tensors[name].shape)),
            effect="loading would stop with 'Cannot copy out of meta tensor'",
            fixes=(Fix("Bring offloaded or unmaterialised weights to the CPU, and save again"),),
        )
    if (shard := SHARD_NAME.fullmatch(source.name)) and int(shard[3]) > len(checkpoint.files):
        message = f"{source} is one of {int(shard[3])} shards"
        fixes = (_whole_folder(source.parent),)
        yield Finding("partial-checkpoint", "note", message, source.path, fixes=fixes)
    elif other := _other_rank(source):
        message = f"{source} looks like one rank's part of a model that was split, as {other} does"
        fixes = (Fix("Join the parts with the converter of the code that trained it"),)
        yield Finding("partial-checkpoint", "warning", message, source.path, fixes=fixes)


def _placeholders(tensors: Mapping[str, Tensor]) -> list[str]:
    """Observers, absent biases and device markers are empty on purpose; two empty weights are not."""
    empty = [name for name, tensor in tensors.items() if tensor.shape == (0,) and tensor.layout != "lazy"]
    weights = sum(name.rpartition(".")[2] == "weight" for name in empty)
    return empty if weights > 1 or len(empty) == len(tensors) > 1 else []


def _flattened(tensors: Mapping[str, Tensor]) -> list[str]:
    if names := [name for name in tensors if "flat_param" in name and _FLAT_NAME.search(name)]:
        return names
    if any(len(tensor.shape) > 1 for tensor in tensors.values()):
        return []
    # With `use_orig_params` the names stay, and each matrix becomes a slice that is unlike its bias.
    biases = {name: tensors.get(f"{name[:-6]}bias") for name in tensors if name.endswith(".weight")}
    is_sliced = any(bias and bias.shape != tensors[name].shape for name, bias in biases.items())
    return list(tensors) if is_sliced or any("_fsdp_wrapped_module" in name for name in tensors) else []


def _other_rank(source: Source) -> str | None:
    found = _RANK_IN_PATH.search(source.path) if source.is_local else None
    if found is None:
        return None
    rank = str(int(not int(found[2]))).zfill(len(found[2]))
    other = source.path[: found.start(2)] + rank + source.path[found.end(2) :]
    return other if os.path.exists(other) else None


def _whole_folder(folder: Source) -> Fix:
    return Fix(
        "Name the folder, with all its files in it", command("ckptcheck", "inspect", path_word(folder))
    )


def _zero_fixes(folder: Source) -> tuple[Fix, ...]:
    tag = os.path.basename(os.path.abspath(folder.path))
    # The installed module, since the copy of this script in the folder is a stranger's code.
    tool = ("python", "-m", "deepspeed.utils.zero_to_fp32")
    merge = command(*tool, path_word(folder.parent), "merged", f"--tag={tag}")
    return _whole_folder(folder), Fix("Or merge the ranks into whole weights", merge)


def _partial(
    source: Source, cause: str, names: Sequence[str], tensors: Mapping[str, Tensor], fixes: tuple[Fix, ...]
) -> Fault:
    return Fault(
        Finding(
            "partial-checkpoint",
            "error",
            f"{source} {cause}, not a whole model",
            source.path,
            keys=tuple(names),
            evidence=evidence(names, lambda name: shape_text(tensors[name].shape)),
            fixes=fixes,
        )
    )
