"""A part of a model: one rank's shard, flattened parameters, empty placeholders."""

from __future__ import annotations

import os

from ckptcheck.records.facts.files import OneRank, OneShard, Partial
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import command, count, evidence, path_word, shape_text
from ckptcheck.rules.base import finding, to_finding

_GATHER = Fix(
    "Save again with the full state dict: get_model_state_dict(model, "
    "options=StateDictOptions(full_state_dict=True)) from torch.distributed.checkpoint.state_dict"
)

_CAUSES = {
    "distributed file": "is one file of a distributed save",
    "zero optimizer": "is one rank's part of a ZeRO optimizer",
    "rank file": "is one rank's file",
    "rank's part": "holds only one rank's part of {tensors}",
    "zero placeholders": "holds empty placeholders for {tensors}",
    "placeholders": "holds empty placeholders for {tensors}",
    "flattened": "holds parameters that FSDP has flattened",
    "flat slice": "holds one FSDP rank's flat slice of {tensors}",
}


@to_finding.register
def _partial(fact: Partial) -> Finding:
    tensors = count(len(fact.keys), "tensor")
    rows = evidence(fact.keys, lambda name: shape_text(fact.tensors[name].shape))
    if fact.form == "zero without ranks":
        message = f"{fact.path} has no *_optim_states.pt, the files in which ZeRO stage 3 keeps the weights"
        return finding(fact, message, Fix("Copy the whole folder, with the files of every rank"))
    if fact.form == "meta":
        return finding(
            fact,
            f"{fact.path} has {tensors} saved from the meta device, with no values",
            Fix("Bring offloaded or unmaterialised weights to the CPU, and save again"),
            evidence=rows,
            effect="loading would stop with 'Cannot copy out of meta tensor'",
        )
    cause = _CAUSES[fact.form].format(tensors=tensors)
    return finding(fact, f"{fact.path} {cause}, not a whole model", *_fixes(fact), evidence=rows)


@to_finding.register
def _one_shard(fact: OneShard) -> Finding:
    return finding(fact, f"{fact.path} is one of {fact.shards} shards", _whole_folder(fact.folder))


@to_finding.register
def _one_rank(fact: OneRank) -> Finding:
    message = f"{fact.path} looks like one rank's part of a model that was split, as {fact.neighbour} does"
    return finding(fact, message, Fix("Join the parts with the converter of the code that trained it"))


def _fixes(fact: Partial) -> list[Fix]:
    folder = fact.folder
    if fact.form == "distributed file":
        tool = ("python", "-m", "torch.distributed.checkpoint.format_utils", "dcp_to_torch")
        return [
            _whole_folder(folder),
            Fix("Or merge it into one file", command(*tool, path_word(folder), "merged.pt")),
        ]
    if fact.form in ("zero optimizer", "zero placeholders"):
        tag, above = (
            os.path.basename(os.path.abspath(folder)),
            os.path.normpath(os.path.join(folder, os.pardir)),
        )
        # The installed module, since the copy of this script in the folder is a stranger's code.
        merge = command(
            "python", "-m", "deepspeed.utils.zero_to_fp32", path_word(above), "merged", f"--tag={tag}"
        )
        return [_whole_folder(folder), Fix("Or merge the ranks into whole weights", merge)]
    if fact.form == "rank file":
        return [_whole_folder(folder)]
    if fact.form == "placeholders":
        return [
            Fix("Under ZeRO stage 3, set stage3_gather_16bit_weights_on_model_save and save again"),
            _GATHER,
        ]
    return [_GATHER]


def _whole_folder(folder: str) -> Fix:
    return Fix(
        "Name the folder, with all its files in it", command("ckptcheck", "inspect", path_word(folder))
    )
