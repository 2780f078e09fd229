"""The checked load."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.api import live
from ckptcheck.api.questions import Weights, opened
from ckptcheck.commands.answer import answer
from ckptcheck.commands.comparing import check_fit, log_what_the_target_lacks
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.compare.differences import Renamed
from ckptcheck.compare.matching import Match
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.circumstances import LoadedRenamed
from ckptcheck.records.facts.loading import ExtraStateAbsent
from ckptcheck.records.log import Log
from ckptcheck.records.option_kinds import several
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.wording import count, listing
from ckptcheck.reports.python_wording import in_python_terms
from ckptcheck.reports.report import Report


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
        stored = open_checkpoint(opened(checkpoint, key), key, log, values, is_for_torch=False)
        target = live.module_target(model, own)
        # Filling one of a tied pair fills both, and safetensors files hold only one.
        target = replace(target, ties=live.ties(target.tensors or {}), checkpoint=None)
        comparison = check_fit(stored, target, DiffOptions(key=key, allow=several(allow), values=values), log)
        log_what_the_target_lacks(comparison, log)
        log.add(*(_for_loading(difference, rename) for difference in comparison.differences))
        match = comparison.match
        if not values:
            log.skip("values", "NaN and infinity", "pass values=True", matters=False)
        if not log.has_errors:
            _require_extra_state(own, stored, match, log)
        if not log.has_errors:
            _fill(model, own, stored, match, log)

    report = in_python_terms(answer(check))
    report.raise_for_errors()
    return report


def _for_loading(difference: Fact, rename: bool) -> Fact:
    if isinstance(difference, Renamed) and not difference.match.reinterpreted:
        return difference.given(LoadedRenamed(rename), "note" if rename else "error")
    return difference


def _require_extra_state(own: Mapping[str, Any], stored: Checkpoint, match: Match, log: Log) -> None:
    """What is not a tensor is not compared, but `load_state_dict` would miss it."""
    known = {*match.new, *stored.opaque, *stored.tensors}
    if absent := [name for name in own if name not in known and not match.allows(name)]:
        log.add(ExtraStateAbsent(stored.path, keys=tuple(absent)))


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
