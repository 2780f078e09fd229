"""Is each restored checkpoint whole, and does it fit the same command's data and flags?"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ckptcheck.commands.diff import compare
from ckptcheck.commands.launch.auto_resume import (
    as_leftover,
    left_by_earlier,
    other_fusion,
    overridden,
    unasked,
)
from ckptcheck.commands.launch.data import check_data, length_settings, skip_data
from ckptcheck.commands.launch.doubts import resumes, weighed
from ckptcheck.commands.launch.model import target_of
from ckptcheck.commands.launch.paths import at
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.config.options import plain
from ckptcheck.frameworks.job import Job, RequiredPath
from ckptcheck.frameworks.restore_flags import ANY_PROGRAM, CHECKPOINT_SUFFIXES, INERT_FLAGS
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.findings import Finding
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import Word

MAX_COMPARISONS = 200

_RESTORES = ("weights", "resume", "part", "adapter")
_DIFF_ADVICE = r"is partial|the target"


class Fitter:
    def __init__(self, options: DiffOptions, log: Log) -> None:
        self._options, self._log = options, log
        self._opened: dict[str, tuple[Checkpoint | None, list[Finding]]] = {}
        self._done: set[object] = set()
        self._compared = 0
        self._reported: set[object] = set()

    def check(self, job: Job, present: Sequence[RequiredPath], earlier: Sequence[Job]) -> None:
        for need in job.needs:
            if need.implicit and need.found.state == "coming":
                self._report(job, need, left_by_earlier(job, need, earlier))
        restores = [need for need in present if need.role in _RESTORES]
        fits = [self._restore(job, need, present) for need in restores]
        for need in present:
            if need.role == "data" and all(fits):
                self._data(job, need, restores)
            elif need.role not in _RESTORES:
                self._report(job, need, self._whole(need))

    def open(self, need: RequiredPath) -> Checkpoint | None:
        path = shown(need.found.path)
        if path not in self._opened:
            opened: list[Checkpoint] = []
            key, values = self._options.key, self._options.values
            findings = self._attempt(
                f"what is in {path}", lambda log: opened.append(open_checkpoint(path, key, log, values))
            )
            self._opened[path] = (opened[0] if opened else None, findings)
        return self._opened[path][0]

    def _restore(self, job: Job, need: RequiredPath, present: Sequence[RequiredPath]) -> bool:
        checkpoint, path = self.open(need), shown(need.found.path)
        # A framework loads its own classes.
        is_own = job.trainer is not ANY_PROGRAM
        findings = [f for f in self._opened[path][1] if not (is_own and f.rule == "needs-class")]
        inputs = tuple(other.found.path for other in present if not other.implicit)
        flags = tuple(
            (o.flag, o.text)
            for o in job.options.given.values()
            if not re.fullmatch(INERT_FLAGS, plain(o.flag))
        )
        if checkpoint is None:
            self._log.check(f"{path} exists")
        elif (key := (path, need.role, inputs, flags, job.command.ranks)) not in self._done:
            self._done.add(key)
            findings += self._compare(job, need, checkpoint, present)
            if need.implicit:
                self._log.check(f"{path}, which {job.trainer.name} would resume without being asked")
                findings = as_leftover(job, need, findings) or overridden(job, need, checkpoint) or findings
        self._report(job, need, [unasked(job, need, f) for f in findings] if need.implicit else findings)
        return not any(finding.severity == "error" for finding in findings) and path not in self._reported

    def _compare(
        self, job: Job, need: RequiredPath, checkpoint: Checkpoint, present: Sequence[RequiredPath]
    ) -> list[Finding]:
        self._compared += 1
        if self._compared > MAX_COMPARISONS:
            self._log.skip("whether the later restores fit", f"the limit is {MAX_COMPARISONS} different ones")
            return []

        def fit(log: Log) -> None:
            ranks = self._options.world_size or job.command.ranks
            options = replace(self._options, resume=resumes(job, need, checkpoint), world_size=ranks)
            target = target_of(job, need, checkpoint, present, self.open)
            framework, _, pairings = compare(checkpoint, target, options, log)
            if log.has_errors and pairings:
                from ckptcheck.fixes.offers import for_vocabularies

                log.findings[:] = for_vocabularies(log.findings, framework, pairings, options)
            if not options.values:
                log.skip("NaN and infinity", "pass --values")
            if target.tensors is None or target.partial:
                # What `diff` advises for these is another target, and launch takes none.
                log.skipped = [skip for skip in log.skipped if not re.search(_DIFF_ADVICE, skip.why)]
                why = "launch builds no model; use ckptcheck diff with its class, or ckptcheck run"
                log.skip(f"whether {checkpoint.path} has every tensor that the script's model has", why)

        findings = self._attempt(f"whether {checkpoint.path} fits the model", fit)
        fusion = other_fusion(job, checkpoint) if need.role != "part" else []
        return [*fusion, *(weighed(job, need, finding) for finding in findings)]

    def _whole(self, need: RequiredPath) -> list[Finding]:
        """For a shard or an optimizer's file, which is no model by itself."""
        path, own = shown(need.found.path), Log()
        if ("file", path) in self._done or (need.role == "config" and not need.word.spot.content):
            return []
        self._done.add(("file", path))
        if path.endswith(CHECKPOINT_SUFFIXES):
            try:
                open_checkpoint(path, None, own)
            except Fault as fault:
                own.add(fault.finding)
            except (CannotCheck, OSError):
                pass
        self._log.check(f"{path} is whole" if own.checked else f"{path} exists")
        return [finding for finding in own.findings if finding.rule in ("broken-file", "unsafe-pickle")]

    def _data(self, job: Job, need: RequiredPath, restores: Sequence[RequiredPath]) -> None:
        path = shown(need.found.path)
        self._log.check(f"{path} exists")
        key = ("data", path, str(length_settings(job)))
        if not job.trainer.encoded_data:
            skip_data(path, shown(restores[0].found.path) if restores else None, self._log)
        elif key not in self._done:
            self._done.add(key)
            self._report(job, need, self._attempt(f"the ids in {path}", partial(check_data, job, path)))

    def _attempt(self, what: str, check: Callable[[Log], object]) -> list[Finding]:
        """Run one check. Whatever stops it leaves the rest of the script to be checked."""
        own = Log()
        try:
            check(own)
        except Fault as fault:
            own.add(fault.finding)
        except (CannotCheck, OSError) as obstacle:
            own.skip(what, str(obstacle))
        self._log.checked += own.checked
        self._log.skipped += own.skipped
        return own.findings

    def _report(self, job: Job, need: RequiredPath, findings: Sequence[Finding]) -> None:
        unsure = job.command.depends_on
        for finding in findings:
            # A loop repeats a line with other paths, and other lines repeat a message.
            keys = [
                (finding.rule, finding.message),
                (finding.rule, finding.keys, str(finding.data), need.word.spot),
            ]
            if finding.severity == "error":
                self._reported.add(shown(need.found.path))
            if not self._reported.isdisjoint(keys if finding.data or finding.keys else keys[:1]):
                continue
            self._reported.update(keys)
            word = _cause(job, need, finding)
            if finding.path and finding.path not in finding.message and word.spot.path:
                where = finding.path + (f":{finding.line}" if finding.line else "")
                finding = replace(finding, evidence=((f"in {where}", ""), *finding.evidence))
            if unsure and finding.severity == "error":
                effect = f"only running could tell if {unsure.label} leads here; {finding.effect or ''}"
                finding = replace(finding, severity="warning", effect=effect.rstrip("; "))
            self._log.add(at(replace(finding, data={"file": finding.path, **finding.data}), word))


def _cause(job: Job, need: RequiredPath, finding: Finding) -> Word:
    """The flag whose value has changed, or else the one that names the file."""
    setting = finding.data.get("setting")
    changed = job.options.get(plain(setting)) if isinstance(setting, str) and not need.implicit else None
    return changed.word if changed else need.word
