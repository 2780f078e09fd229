"""What happens in the first steps of this training command?"""

from __future__ import annotations

import os
import re
import shutil
import sys
import time
from collections.abc import Sequence

from ckptcheck.commands.answer import answer
from ckptcheck.commands.run import coverage
from ckptcheck.commands.run.limits import limit_met
from ckptcheck.commands.run.restores import explain_restores
from ckptcheck.compare.data.facts import BatchesIgnored
from ckptcheck.compare.resume.facts import OptimizerRefused
from ckptcheck.compare.run import lookups, starts
from ckptcheck.compare.run.batches import batch_faults, id_in_batch
from ckptcheck.compare.run.facts import (
    AtSite,
    Crashed,
    DeviceMismatch,
    Exited,
    LookedFor,
    LossNotFinite,
)
from ckptcheck.dryrun.execute import RunLimits, execute
from ckptcheck.files.locate import existing, suggest
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.starts import EntryAbsent
from ckptcheck.records.log import Log
from ckptcheck.records.run import Crash
from ckptcheck.records.run_wording import crash_line
from ckptcheck.records.scripts import DryRun
from ckptcheck.reports.report import Report

EVALUATION_BATCHES = 3
_INTERPRETERS = ("python", "bash", "sh", "zsh")
_OTHER_GROUPS = re.compile(r"loaded state dict (has a different number of|contains a) parameter group")
# A shorter epoch cannot be the cause of these.
_NOT_FROM_CUTTING = ("AttributeError", "ImportError", "ModuleNotFoundError", "NameError", "SyntaxError")


def run(command: Sequence[str], steps: int, seconds: float, allow: tuple[str, ...] = ()) -> Report:
    return answer(lambda log: _run(command, steps, seconds, allow, log))


def _run(command: Sequence[str], steps: int, seconds: float, allow: tuple[str, ...], log: Log) -> None:
    _require_program(command)
    # Two epochs, since many callbacks only compare from the second on.
    trace = _confirmed(command, RunLimits(steps, seconds, max(1, steps // 2), EVALUATION_BATCHES), log)
    log.add(*(DeviceMismatch(None, fault).given(AtSite(fault.site)) for fault in trace.device_faults))
    log.add(*(id_in_batch(fault, trace.batches) for fault in trace.id_faults), *batch_faults(trace))
    explain_restores(trace, allow, log)
    log.add(*lookups.absent_checkpoints(trace, suggest), *starts.passed_over(trace))
    # The mean of no labels is NaN.
    losses = () if any(isinstance(f, BatchesIgnored) and f.is_error for f in log.facts) else trace.bad_losses
    log.add(*(LossNotFinite(None, loss.value, loss.step).given(AtSite(loss.site)) for loss in losses))
    coverage.describe(trace, seconds, log)
    obstacle = trace.unable
    if trace.failed and not _is_explained(trace, log):
        obstacle = obstacle or limit_met(trace)
        if obstacle is None:
            log.add(_crashed(trace.crash, trace) if trace.crash else Exited(None, trace))
    elif trace.stopped == "time" and trace.crashes and not _is_explained(trace, log):
        # A thread that feeds the loop has died, and the loop waits for it.
        log.add(_crashed(trace.crashes[0], trace))
    obstacle = obstacle or (None if trace.failed else coverage.unwatched(trace, seconds))
    if obstacle and not log.has_errors:
        raise CannotCheck(obstacle)
    if obstacle and (trace.unable or trace.failed):
        log.skip("run", "the rest of the run", obstacle)


def _require_program(command: Sequence[str]) -> None:
    program, *rest = command
    if os.sep in program:
        existing(program)
    elif shutil.which(program) is None:
        hint = "; name its interpreter too, as in: python train.py" if os.path.isfile(program) else ""
        raise CannotCheck(f"{program} is not a command on PATH{hint}")
    if (
        os.path.basename(program).rstrip("0123456789.") in _INTERPRETERS
        and rest
        and not rest[0].startswith("-")
    ):
        existing(rest[0])


def _is_explained(trace: DryRun, log: Log) -> bool:
    """Whether a fact already names what made the command fail."""
    if trace.has_faults or any(batch.uneven for batch in trace.batches[-1:]):
        return True
    causes = trace.crash.causes if trace.crash else ()
    refusals = [restore.error for restore in trace.restores if restore.error]
    if refusals and (not causes or any(raised.message in refusals for raised in causes)):
        return log.has_errors
    return any(isinstance(fact, LookedFor) and fact.stops for fact in log.facts)


def _crashed(crash: Crash, trace: DryRun) -> Fact:
    site = AtSite(crash.site._replace(library=None))
    if any(_OTHER_GROUPS.match(raised.message) for raised in crash.causes):
        return OptimizerRefused(None, trace.refused_groups).given(site)
    if entry := trace.absent_entries[crash]:
        return EntryAbsent(entry.path, entry).given(site)
    return Crashed(None, crash, trace.steps, trace.absent_files[crash]).given(site)


def _confirmed(command: Sequence[str], limits: RunLimits, log: Log) -> DryRun:
    """Run the command. A crash that the shortened loaders may have caused must recur with longer ones."""
    deadline = time.monotonic() + limits.seconds
    first = execute(command, limits)
    if "preparation" in first.cuts and (first.id_faults or first.bad_losses):
        # Sizes and statistics may have been taken from the pass that was cut.
        again = _again(command, limits._replace(evaluation_batches=0), deadline)
        return first if again.stopped == "time" and again.steps <= first.steps else again
    if not _may_come_from_cutting(first):
        return first
    assert first.crash is not None
    failure = crash_line(first.crash)
    for epoch_steps in (limits.epoch_steps + 1, 0):
        again = _again(command, RunLimits(limits.steps + 2, limits.seconds, epoch_steps, 0), deadline)
        if not _may_come_from_cutting(again):
            break
        assert again.crash is not None
        if crash_line(again.crash) == failure and "StopIteration" not in failure:
            return first
    if again.stopped and not again.has_faults and not (again.stopped == "steps" and again.cuts):
        log.skip(
            "run",
            "the end of an epoch",
            f"with its data loaders cut short, the command stopped with {failure}",
            matters=False,
        )
    return again


def _again(command: Sequence[str], limits: RunLimits, deadline: float) -> DryRun:
    print("ckptcheck: running again with longer data loaders, to confirm the failure", file=sys.stderr)
    return execute(command, limits._replace(seconds=max(deadline - time.monotonic(), limits.seconds / 4)))


def _may_come_from_cutting(trace: DryRun) -> bool:
    if not trace.cuts or trace.crash is None or trace.has_faults or limit_met(trace):
        return False
    return trace.crash.causes[0].kind not in _NOT_FROM_CUTTING
