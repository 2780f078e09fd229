"""The checked load."""

from __future__ import annotations

import copy
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.api import live
from ckptcheck.api.questions import Weights, opened, several, without_commands
from ckptcheck.commands.answer import answer
from ckptcheck.commands.diff import compare
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.wording import count, listing
from ckptcheck.reports.report import Report
from ckptcheck.rules.matching import Match

_ALLOW_FLAGS = re.compile(r"(?<=pass )--allow (?!GLOB$).*")


def load(
    model: live.Module,
    checkpoint: Weights,
    *,
    key: str | None = None,
    allow: str | Iterable[str] = (),
    rename: bool = False,
    values: bool = False,
) -> Report:
    """Use in place of `model.load_state_dict(torch.load(checkpoint))`.

    Raises `CheckFailed`, with the model untouched, unless every tensor fits. Those that `allow` names are
    left out where they do not. `rename` loads tensors that the checkpoint has under other names.
    `values` also refuses NaN and infinity.
    """
    __tracebackhide__ = True
    if not live.is_module(model):
        raise TypeError(f"load() takes the model first, not {type(model).__name__}")
    own = model.state_dict()

    def check(log: Log) -> None:
        stored = open_checkpoint(opened(checkpoint, key), key, log, values)
        target = live.module_target(model, own)
        # Filling one of a tied pair fills both, and safetensors files hold only one.
        target = replace(target, ties=live.ties(target.tensors or {}), checkpoint=None)
        match = compare(stored, target, DiffOptions(key=key, allow=several(allow), values=values), log).match
        log.findings[:] = [_for_loading(one, rename) for one in log.findings if one.rule != "needs-class"]
        log.skipped[:] = [replace(skip, why=_in_python(skip.why)) for skip in log.skipped]
        if not values:
            log.skip("NaN and infinity", "pass values=True")
        if not log.has_errors:
            _require_extra_state(own, stored, match, log)
        if not log.has_errors:
            _fill(model, own, stored, match, log)

    report = without_commands(answer(check))
    report.raise_for_errors()
    return report


def _for_loading(finding: Finding, rename: bool) -> Finding:
    if finding.rule == "renamed-keys" and rename:
        return replace(finding, severity="note", effect="they are loaded under the new names", fixes=())
    if finding.rule == "renamed-keys":
        return replace(finding, fixes=(Fix("Pass rename=True to load them under the model's names"),))
    if finding.severity == "note":
        return replace(finding, message=finding.message.replace("--allow", "allow"), effect=None)
    return replace(finding, fixes=tuple(replace(fix, title=_in_python(fix.title)) for fix in finding.fixes))


def _in_python(advice: str) -> str:
    listed = _ALLOW_FLAGS.sub(lambda flags: f"allow={shlex.split(flags[0])[1::2]}", advice)
    return (
        listed.replace("--allow GLOB", "allow=GLOB")
        .replace("--allow", "name in allow=")
        .replace("--key", "key=")
    )


def _require_extra_state(own: Mapping[str, Any], stored: Checkpoint, match: Match, log: Log) -> None:
    """What is not a tensor is not compared, but `load_state_dict` would miss it."""
    known = {*match.new, *stored.opaque, *stored.tensors}
    if absent := [name for name in own if name not in known and not match.allows(name)]:
        message = f"the checkpoint lacks {listing(absent)}, which the model keeps beside its tensors"
        fix = Fix(f"If the model is meant to keep its own, pass allow={absent}")
        log.add(Finding("missing-keys", "error", message, stored.path, keys=tuple(absent), fixes=(fix,)))


def _fill(model: Any, own: Mapping[str, Any], stored: Checkpoint, match: Match, log: Log) -> None:
    from ckptcheck.api.state_dicts import read_values

    left_out = set(match.reshaped)
    names = {old: new for old, new in match.pairs.items() if old not in left_out}
    if hollow := [name for name in names.values() if match.new[name].layout == "meta"]:
        raise CannotCheck(f"the model has {listing(hollow)} on the meta device; call to_empty() first")
    if empty := [name for name in names if match.old[name].layout == "meta"]:
        raise CannotCheck(f"{stored.path} has no values for {listing(empty)}, which are on the meta device")
    wanted = names | {name: name for name in stored.opaque if name in own}
    # Starting from the model's own state keeps its `_metadata`, so that it finds nothing to upgrade.
    state: Any = copy.copy(own)
    for name, tensor in match.new.items():
        if tensor.layout in ("lazy", "meta"):
            del state[name]
    state.update((wanted[name], value) for name, value in read_values(stored, wanted).items())
    model.load_state_dict(state, strict=len(state) == len(own))
    log.check(f"{len(names)} of the model's {count(len(match.new), 'tensor')} loaded")
