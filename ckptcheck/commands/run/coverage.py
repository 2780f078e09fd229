"""Say how far a dry run got, so that a pass claims no more than was run."""

from __future__ import annotations

from ckptcheck.commands.run.limits import limit_met
from ckptcheck.records.log import Log
from ckptcheck.records.run import Trace
from ckptcheck.records.wording import count, listing


def unwatched(trace: Trace, seconds: float) -> str | None:
    """Why the run shows nothing about training, where it does not."""
    if trace.stopped == "signal":
        return "the dry run was ended from outside"
    if trace.steps or ("forward" in trace.reached and trace.stopped != "time"):
        return None
    if trace.stopped == "upload":
        return (
            "the command writes to the Hugging Face Hub before it trains, so it was stopped; leave that out"
        )
    if trace.stopped == "time" and "python" in trace.reached:
        return f"no optimizer step was taken in {seconds:g} seconds; raise --timeout, or use a smaller batch"
    if "python" not in trace.reached:
        return "no Python that the command started could be watched; python -I, -E, -S and env -i prevent it"
    if "torch" not in trace.reached:
        return "the command ended without importing torch in a Python that could be watched"
    return "the command ended without calling a model or taking a step"


def describe(trace: Trace, seconds: float, log: Log) -> None:
    if trace.steps:
        validation = " and validation" if "validation" in trace.reached else ""
        cut = ", with each data loader cut short" if trace.cuts else ""
        log.check(f"{count(trace.steps, 'optimizer step')}{validation} on the CPU{cut}")
    if "cuda" in trace.reached:
        log.check("the device of each tensor, as on a machine with one GPU")
    elif trace.steps or "forward" in trace.reached:
        log.skip("run", "devices", "the command put nothing on the GPU", matters=False)
    if "lookup" in trace.reached:
        log.check("the ids given to embeddings and losses, in the batches that ran")
        if trace.cuts or trace.status is None:
            log.skip(
                "run",
                "the ids in all other batches",
                "ckptcheck vocab reads every id of a data set",
                matters=False,
            )
    if any(batch.labelled for batch in trace.batches):
        log.check("the labels of the batches that ran")
    if "loss" in trace.reached:
        log.check("each loss for NaN and infinity")
    if trace.read:
        log.check(f"reading {listing(dict.fromkeys(trace.read))}")
    _describe_end(trace, seconds, log)
    if trace.containment == "landlock-only":
        log.skip(
            "run",
            "protection of your files' modes, owners and times",
            "this machine has Landlock, but no seccomp",
            matters=False,
        )
    if trace.containment == "partial":
        log.skip(
            "run",
            "full protection of your files",
            "it was partial: this machine has neither overlay mounts nor Landlock, "
            "so writes by C libraries and other programs may have reached them",
            matters=False,
        )


def _describe_end(trace: Trace, seconds: float, log: Log) -> None:
    if "forward" in trace.reached and not trace.steps and trace.status == 0:
        log.skip("run", "training", "the command ended without an optimizer step")
    if trace.steps and "validation" not in trace.reached:
        more = {"steps": "; raise --steps", "time": "; raise --timeout"}.get(trace.stopped or "", "")
        log.skip("run", "validation", f"none was reached after a step{more}", matters=False)
    if trace.stopped == "steps":
        log.skip("run", f"all that the command does after step {trace.steps}", "raise --steps", matters=False)
    elif trace.stopped == "time":
        log.skip(
            "run", f"all that the command does after {seconds:g} seconds", "raise --timeout", matters=False
        )
    elif trace.stopped == "upload":
        log.skip(
            "run",
            "all that the command does from its upload on",
            "a dry run is kept from writing to the Hub",
            matters=False,
        )
    elif trace.stopped == "fault" or (trace.failed and not limit_met(trace)):
        log.skip(
            "run",
            "all that the command does after the failure",
            "run it again once that is fixed",
            matters=False,
        )
