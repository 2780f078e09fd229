"""A checkpoint that lies in the save folder is resumed before anything else, whichever run left it there."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ckptcheck.frameworks.job import Job, RequiredPath
from ckptcheck.frameworks.restore_flags import FAIRSEQ_FUSES, FAIRSEQ_MODEL_FLAGS, FAIRSEQ_PASSED_OVER
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.settings import setting
from ckptcheck.records.wording import command
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known, spelled

# A finding of these rules says that the file is another model's. The first is the nearest to the cause.
_OTHER_MODEL = (
    *("setting-changed", "nothing-loads", "vocab-size", "vocab-order", "shape-mismatch"),
    *("missing-keys", "unexpected-keys", "renamed-keys"),
)


def as_leftover(job: Job, need: RequiredPath, findings: Sequence[Finding]) -> list[Finding]:
    """All that does not fit as one finding, since a new folder cures it all. Empty if the file fits."""
    misfits = [f for rule in _OTHER_MODEL for f in findings if f.rule == rule and f.severity != "note"]
    misfits.sort(key=lambda finding: finding.severity != "error")
    if not misfits:
        return []
    first, name = misfits[0], shown(need.path)
    merged = replace(
        first,
        message=f"{job.trainer.name} would resume {name}, left there by another run: {first.message}",
        keys=tuple(dict.fromkeys(key for finding in misfits for key in finding.keys)),
        evidence=(*first.evidence, *((f"also: {other.message}", "") for other in misfits[1:4])),
        effect=f"it is restored before anything else; {first.effect or 'loading would stop'}",
        fixes=(_new_folder(job),),
    )
    return [merged, *(f for f in findings if f not in misfits and f.rule != "resume-state")]


def unasked(job: Job, need: RequiredPath, finding: Finding) -> Finding:
    """No flag names the file, so say why it matters, and how to do without it."""
    if finding.severity != "error" or finding.rule not in ("broken-file", "resume-state"):
        return finding
    effect = f"{job.trainer.name} would resume {shown(need.path)} without being asked"
    effect += f"; {finding.effect}" if finding.effect else ", and stop"
    return replace(finding, effect=effect, fixes=(*finding.fixes, _new_folder(job)))


def other_fusion(job: Job, checkpoint: Checkpoint) -> list[Finding]:
    """The one flag that adds a whole frozen model, and that no other setting shows."""
    saved, asked = setting(checkpoint.settings, FAIRSEQ_FUSES), job.options.get(FAIRSEQ_FUSES)
    was, now = str(saved).lower() == "true", asked is not None and asked.text.lower() == "true"
    if job.trainer.habit != "fairseq" or saved is None or was == now or (asked and not now):
        return []
    finding = Finding(
        "setting-changed",
        "error",
        f"--{FAIRSEQ_FUSES} is {was} in the checkpoint and {now} in this run",
        checkpoint.path,
        data={"setting": FAIRSEQ_FUSES, "checkpoint": was, "target": now},
        effect="loading would stop with 'please ensure that the architectures match'",
    )
    return [finding]


def overridden(job: Job, need: RequiredPath, checkpoint: Checkpoint) -> list[Finding]:
    """A start that is passed over is healthy only for a restart of the run that began from it."""
    for name in FAIRSEQ_PASSED_OVER:
        asked, began = job.options.get(name), setting(checkpoint.settings, name)
        if (
            asked
            and is_known(asked.text)
            and not (isinstance(began, str) and _is_same(job, began, asked.text))
        ):
            origin = f"began from {began}" if began else "did not begin from it"
            return [_passed_over(job, need, asked.flag, asked.text, f"the run that left it {origin}")]
    return []


def left_by_earlier(job: Job, need: RequiredPath, earlier: Sequence[Job]) -> list[Finding]:
    """The same mistakes, where the other run is an earlier command of this script."""
    other = next((other for other in reversed(earlier) if other.save == job.save), None)
    if other is None:
        return []
    name, origin = spelled(shown(need.path)), other.command.words[0].spot
    changed = _changed(job, other, FAIRSEQ_MODEL_FLAGS)
    is_loop = origin == job.command.words[0].spot
    saver = "an earlier round" if is_loop else origin.label
    start = f"{job.trainer.name} would resume {name}, which {saver} saves"
    if changed:
        message = f"{start} with another {changed}"
        effect = "it is restored before anything else, and loading would stop"
        return [Finding("setting-changed", "error", message, fixes=(_new_folder(job),), effect=effect)]
    asked = job.options.get(*FAIRSEQ_PASSED_OVER)
    if asked and _changed(job, other, FAIRSEQ_PASSED_OVER):
        return [_passed_over(job, need, asked.flag, asked.text, f"{origin.label} saves it first")]
    if (
        is_loop
        and not _changed(job, other, ("max_epoch", "max_update"))
        and _changed(job, other, job.options.given)
    ):
        effect = "each round would go on from the one before, and train nothing once that has ended"
        return [Finding("resume-state", "warning", start, fixes=(_new_folder(job),), effect=effect)]
    return []


def _changed(job: Job, other: Job, names: Iterable[str]) -> str | None:
    for name in names:
        ours, theirs = job.options.get(*name.split("|")), other.options.get(*name.split("|"))
        if (ours and ours.text) != (theirs and theirs.text) and (given := ours or theirs):
            return given.flag
    return None


def _passed_over(job: Job, need: RequiredPath, flag: str, start: str, why: str) -> Finding:
    name = spelled(shown(need.path))
    return Finding(
        "stale-file",
        "error",
        f"{job.trainer.name} would resume {name} and pass over {flag} {spelled(start)}; {why}",
        name,
        fixes=(_new_folder(job),),
        effect="training would go on from the other run's weights and optimizer, without a word",
    )


def _is_same(job: Job, saved: str, given: str) -> bool:
    """The saved path may be from another machine, so its last two parts decide."""
    ends = [os.path.normpath(job.path(text)).split(os.sep)[-2:] for text in (saved, given)]
    return ends[0] == ends[1]


def _new_folder(job: Job) -> Fix:
    given = job.options.get(*job.trainer.saves)
    base = spelled(given.text if given else job.trainer.default_save or "run").rstrip("/")
    number = next(n for n in range(2, 1 << 30) if not job.exists(job.path(f"{base}-{n}")))
    flag = given.flag if given else "--" + job.trainer.saves[0].replace("_", "-")
    word = f"{flag}={base}-{number}"
    # Quotes would keep the script's own variables from being expanded.
    has_variables = given and not is_known(given.text)
    return Fix(f"Give this run a folder of its own, such as {word if has_variables else command(word)}")
