"""What `fix` and `reindex` share: they pass only when OUT was written, and write it only when it passes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.commands.answer import answer
from ckptcheck.fixes.sink import File
from ckptcheck.fixes.staging import staged
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.log import Log
from ckptcheck.records.options import WriteOptions
from ckptcheck.reports.report import Report, judged


def writing_answer(write: Callable[[Log], object], options: WriteOptions) -> Report:
    """The report's `output` is OUT, or None where nothing was written."""
    report = answer(write)
    if "output" in report.extra:
        return report
    is_planned = options.dry_run and not report.errors
    report = replace(report, extra={**report.extra, "output": None})
    if is_planned or report.reason:
        return report
    if judged(report, options.ignore, options.fail_on).verdict == "pass":
        return replace(report, reason="nothing was written; --ignore cannot get past what stopped it")
    return replace(report, skipped=(*report.skipped, Skipped("the copy", "nothing was written")))


def write_checked(
    out: str, files: Mapping[str, File], check: Callable[[str, Log], object], options: WriteOptions, log: Log
) -> bool:
    """OUT appears only if `check` passes what was written. Its findings go into `log` either way."""
    with staged(out) as stage:
        stage.write(files)
        report = answer(lambda second: check(stage.path, second))
        passes = judged(report, options.ignore, options.fail_on).verdict == "pass"
        if passes:
            stage.publish()

    def named(value: Any) -> Any:
        if isinstance(value, str):
            return value.replace(stage.path, stage.out)
        if type(value) is tuple:
            return tuple(map(named, value))
        return {key: named(item) for key, item in value.items()} if isinstance(value, dict) else value

    for finding in report.findings:
        texts = {
            name: named(getattr(finding, name)) for name in ("message", "path", "evidence", "effect", "data")
        }
        # No command can be run on a copy that is gone.
        fixes = tuple(replace(fix, title=named(fix.title)) for fix in finding.fixes if not fix.command)
        log.add(replace(finding, fixes=fixes, **texts))
    log.skipped += [Skipped(named(skip.what), named(skip.why)) for skip in report.skipped]
    log.checked += map(named, report.checked)
    if report.reason:
        raise CannotCheck(f"the copy could not be checked: {named(report.reason)}")
    if passes:
        log.extra["output"] = stage.out
        log.check(f"wrote {stage.out}; these checks were made on the copy, as read back from the disk")
    return passes
