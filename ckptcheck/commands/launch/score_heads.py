"""A reward, critic or value model must hold the layer that turns its last state into one number."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from ckptcheck.commands.launch.reporter import LaunchReporter
from ckptcheck.files.suffixes import holds_weights
from ckptcheck.formats.checkpoints import read_file
from ckptcheck.jobs.input_facts import NoScalarHead
from ckptcheck.jobs.job import Job, RequiredPath, names_in
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.roles import words
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown

_ROLE_WORDS = {"reward": "reward", "rm": "reward", "critic": "critic", "value": "critic"}
# What a scoring model is built on, or goes with.
_OTHER_WORDS = frozenset({"base", "backbone", "tokenizer", "config", "init", "judge", "gen", "generative"})
_HEAD = re.compile(r"(^|\.)(score|classifier|(v|value|reward|regression)_(head|layer))\.")
_TRAINS_ONE = re.compile(r"reward|(?<![a-z])rm(?![a-z])")

Shapes = Mapping[str, Sequence[int]]


def check_score_heads(job: Job, present: Sequence[RequiredPath], reporter: LaunchReporter) -> None:
    stage = job.options.text("stage")
    if _TRAINS_ONE.search(job.program) or stage not in (None, "ppo"):
        return
    for role in ("reward", "critic"):
        needs = [need for need in job.needs if _role_of(need) == role]
        held = [_shapes(need.found.path) if need in present else None for need in needs]
        # The head may lie in any of them, such as an adapter that goes on a base.
        if not needs or None in held or any(shown(need.found.path) in reporter.failed for need in needs):
            continue
        shapes = {name: shape for each in held for name, shape in (each or {}).items()}
        _judge(job, role, needs[-1], shapes, reporter)


def _judge(job: Job, role: str, need: RequiredPath, shapes: Shapes, reporter: LaunchReporter) -> None:
    path = shown(need.found.path)
    wanted = job.trainer.reward_head if role == "reward" else None
    if wanted:
        # Early releases saved the head's own state dict, without its name.
        has_head = any(name.endswith(wanted[0].partition(".")[2]) for name in shapes)
    else:
        has_head = any(_is_head(name, shape) for name, shape in shapes.items())
    if has_head:
        reporter.log.check(f"that {path} holds a head that gives a score")
        return
    is_adapter = any("lora_" in name for name in shapes)
    is_language_model = any(re.search(r"lm_head|embed_tokens|\bwte\.", name) for name in shapes)
    # A critic usually starts from a language model, under a new head.
    if is_adapter or (is_language_model and role == "reward"):
        fact = NoScalarHead(
            path, need.flag, is_adapter, wanted, job.trainer.name, severity="error" if wanted else "warning"
        )
        reporter.report(job, need, [fact])


def _role_of(need: RequiredPath) -> str | None:
    named = words(need.flag)
    if need.role in ("data", "vocab", "config") or not _OTHER_WORDS.isdisjoint(named):
        return None
    return next((_ROLE_WORDS[word] for word in named if word in _ROLE_WORDS), None)


def _is_head(name: str, shape: Sequence[int]) -> bool:
    return bool(_HEAD.search(name)) or (len(shape) == 2 and shape[0] == 1 and "lora_" not in name)


def _shapes(path: str) -> Shapes | None:
    """Of all its files, since a head is often saved beside the model. None if one cannot be read."""
    files = [os.path.join(path, name) for name in names_in(path) if holds_weights(name)]
    try:
        read = [read_file(Source(shown(file))) for file in (files if os.path.isdir(path) else [path])]
    except (Fault, CannotCheck, OSError):
        return None
    return {name: tensor.shape for checkpoint in read for name, tensor in checkpoint.tensors.items()}
