"""Run a gate's entries in their folder, with the lock answering for the files that are absent."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ckptcheck.commands.gate.entries import GateEntry
from ckptcheck.locking.lock_file import LOCK_NAME, DamagedLock, LockFile
from ckptcheck.locking.mirror import CloneView, absent_paths
from ckptcheck.locking.places import Checkout
from ckptcheck.locking.replay import Replay
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.locking import with_lock
from ckptcheck.reports.outcomes import is_quiet
from ckptcheck.reports.report import Report
from ckptcheck.reports.rewriting import reworded, with_files_elsewhere


@contextmanager
def working_in(folder: str) -> Iterator[None]:
    """Checkpoints hold relative paths of their own, so joining the config's paths would not be enough."""
    outer = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(outer)


def run_entries(
    entries: Sequence[GateEntry], checkout: Checkout, lock: LockFile, as_clone: bool = False
) -> list[Report]:
    """`as_clone` has the lock answer for its files even where they are present."""
    absent = lock.paths if as_clone else absent_paths(lock, checkout)

    def is_as_it_passed(entry: GateEntry) -> bool:
        from ckptcheck.locking.passes import are_unchanged

        marks = lock.passed.get(entry.name)
        with with_lock(None):
            return marks is not None and are_unchanged(marks, entry.keys_text, checkout, set(absent))

    with ExitStack() as stack:
        try:
            mirror = None
            if absent:
                from tempfile import TemporaryDirectory

                mirror = CloneView(
                    lock, checkout, absent, stack.enter_context(TemporaryDirectory(prefix="ckptcheck-"))
                )
            replay = Replay(lock, checkout, mirror, hides_hub=as_clone)
            stack.enter_context(working_in(mirror.folder if mirror else checkout.folder))
            stack.enter_context(with_lock(replay))
            reports = [_run(entry, replay, lock, is_as_it_passed) for entry in entries]
        except DamagedLock as damage:
            raise CannotCheck(str(damage)) from None
    return [reworded(report, mirror.as_real) for report in reports] if mirror else reports


def _run(
    entry: GateEntry, replay: Replay, lock: LockFile, is_as_it_passed: Callable[[GateEntry], bool]
) -> Report:
    replay.start_entry()
    report = entry.run()
    is_unanswered = entry.name in lock.unanswered and bool(replay.notes.met)
    is_open = is_unanswered or (bool(replay.notes.met) and is_quiet(report) and not report.complete)
    if is_open and is_as_it_passed(entry):
        checked = f"that nothing it reads has changed since it passed, when {LOCK_NAME} was written"
        report = entry.judge(Report(checked=(checked,)))
    elif is_unanswered:
        gap = Skipped("its files", f"{LOCK_NAME} cannot stand in for them; run it where they are", "file")
        report = entry.judge(Report(checked=("that its files are in the lock",), skipped=(gap,)))
    if replay.notes.used:
        report = with_files_elsewhere(report)
    return replace(report, extra={**report.extra, "locked": list(replay.notes.used or replay.notes.met)})
