"""What is in this file or folder, and is it whole?"""

from __future__ import annotations

from ckptcheck.checks.answer import answer
from ckptcheck.checks.opening import open_checkpoint
from ckptcheck.frameworks import framework_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Finding, Log
from ckptcheck.reports.checkpoint_tables import checkpoint_fields, checkpoint_tables
from ckptcheck.reports.report import Report


def inspect(path: str | Checkpoint, key: str | None = None, values: bool = False) -> Report:
    return answer(lambda log: describe(open_checkpoint(path, key, log), log))


def describe(checkpoint: Checkpoint, log: Log) -> None:
    log.tables.extend(checkpoint_tables(framework_of(checkpoint)))
    log.extra["checkpoint"] = checkpoint_fields(checkpoint)
    if not checkpoint.tensors:
        log.add(Finding("nothing-loads", "warning", f"{checkpoint.path} holds no weights", checkpoint.path))
