"""What is in this file or folder, and is it intact?"""

from __future__ import annotations

from ckptcheck.commands.answer import answer
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.files.locate import locate
from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.formats.checkpoints.companions import check_state_files, damage_beside
from ckptcheck.frameworks import conventions_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import Fault
from ckptcheck.records.facts.loading import NoWeights
from ckptcheck.records.log import Log
from ckptcheck.records.wording import listing
from ckptcheck.reports.checkpoint_tables import checkpoint_fields, checkpoint_tables
from ckptcheck.reports.report import Report


def inspect(path: str | Checkpoint, key: str | None = None, values: bool = False) -> Report:
    def check(log: Log) -> None:
        found = _chosen(path, key, log) if isinstance(path, str) else path
        if found is None:
            return
        checkpoint = open_checkpoint(found, key, log, values)
        describe(checkpoint, log)
        _check_state_files(checkpoint, log)
        if values:
            from ckptcheck.commands.values import check_values

            check_values(conventions_of(checkpoint), log)
        elif checkpoint.tensors:
            log.skip("values", "NaN, infinity and checksums", "pass --values", matters=False)

    return answer(check)


def describe(checkpoint: Checkpoint, log: Log) -> None:
    log.tables.extend(checkpoint_tables(conventions_of(checkpoint)))
    log.extra["checkpoint"] = checkpoint_fields(checkpoint)
    if not checkpoint.tensors:
        log.add(NoWeights(checkpoint.path, severity="warning"))


def _chosen(path: str, key: str | None, log: Log) -> Checkpoint | None:
    source = locate(path)
    if not source.is_dir():
        return read_checkpoint(source, key)
    from ckptcheck.commands.output_folder import choose_in_folder

    return choose_in_folder(source, key, log)


def _check_state_files(checkpoint: Checkpoint, log: Log) -> None:
    try:
        files = check_state_files(checkpoint)
    except Fault as fault:
        log.add(damage_beside(checkpoint, fault.fact))
        return
    if files:
        log.check(f"the state for resuming is intact: {listing((file.name for file in files), 6)}")
