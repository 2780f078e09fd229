"""What `fix` and `reindex` share: they pass only when OUT was written, and write it only when it passes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from ckptcheck.commands.answer import answer
from ckptcheck.files.output import Output
from ckptcheck.files.staging import staged
from ckptcheck.fixes.sink import File, write_files
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts.circumstances import InCopy
from ckptcheck.records.findings import Skipped
from ckptcheck.records.log import Log
from ckptcheck.records.options import WriteOptions
from ckptcheck.reports.report import Report, judged


def writing_answer(write: Callable[[Log], object], options: WriteOptions) -> Report:
    """The report's `output` is OUT, or None where nothing was written."""
    log = Log()
    report = answer(write, log)
    if "output" in report.extra:
        return report
    is_planned = options.dry_run and not log.has_errors
    report = replace(report, extra={**report.extra, "output": None})
    if is_planned or report.reason:
        return report
    if _passes(report, options):
        return replace(report, reason="nothing was written; --ignore cannot get past what stopped it")
    return replace(
        report, skipped=(*report.skipped, Skipped("the copy", "nothing was written", "copy", matters=False))
    )


def write_checked(
    output: Output,
    files: Mapping[str, File],
    check: Callable[[str, Log], object],
    options: WriteOptions,
    log: Log,
) -> bool:
    """OUT appears only if `check` passes what was written. Its results go into `log` either way."""
    second = Log()
    with staged(output) as stage:
        write_files(stage, files)
        report = answer(partial(check, stage.path), second)
        passes = _passes(report, options)
        if passes:
            stage.publish()

    def named(text: str) -> str:
        return text.replace(stage.path, stage.out)

    log.add(*(fact.given(InCopy(stage.path, stage.out)) for fact in second.facts))
    log.skipped += [replace(skip, what=named(skip.what), why=named(skip.why)) for skip in second.skipped]
    log.checked += map(named, second.checked)
    if report.reason:
        raise CannotCheck(f"the copy could not be checked: {named(report.reason)}")
    if passes:
        log.extra["output"] = stage.out
        log.check(f"wrote {stage.out}; these checks were made on the copy, as read back from the disk")
    return passes


def _passes(report: Report, options: WriteOptions) -> bool:
    """As the exit status would have it, so a copy is published exactly when the command succeeds."""
    return judged(report, options.ignore, options.fail_on).verdict == "pass"
