"""Describe the files that a gate reads and git does not hold, so that it can run without them."""

from __future__ import annotations

import os
from typing import NamedTuple

from ckptcheck.commands.answer import answer
from ckptcheck.commands.gate.config import find_config, read_entries
from ckptcheck.commands.gate.entries import GateEntry
from ckptcheck.commands.gate.running import run_entries, working_in
from ckptcheck.files.output import resolve_output
from ckptcheck.files.staging import write_text
from ckptcheck.locking.lock_file import LOCK_NAME, LockFile
from ckptcheck.locking.passes import marks_of
from ckptcheck.locking.places import Checkout
from ckptcheck.locking.recorder import Recorder
from ckptcheck.records.findings import Table
from ckptcheck.records.inputs import recording
from ckptcheck.records.locking import with_lock
from ckptcheck.records.log import Log
from ckptcheck.records.wording import byte_size, count, listing
from ckptcheck.reports.outcomes import have_same_alarms, is_quiet
from ckptcheck.reports.report import Report
from ckptcheck.reports.terminal import outcome


class _RealRun(NamedTuple):
    entry: GateEntry
    report: Report
    read: list[str]


def lock(config: str | None = None) -> Report:
    return answer(lambda log: _write(config or find_config(), log))


def _write(config: str, log: Log) -> None:
    entries = read_entries(config)
    checkout = Checkout(os.path.realpath(os.path.dirname(config)))
    recorder = Recorder(checkout)
    with working_in(checkout.folder):
        runs = [_record(entry, recorder) for entry in entries]
        described = recorder.finish()
    # The proof: the same entries again, as a clone would run them.
    cloned = run_entries(entries, checkout, described, as_clone=True)
    rows = [
        (outcome(run.report), _settle(run, in_clone, described, checkout, log), run.entry.name)
        for run, in_clone in zip(runs, cloned, strict=True)
    ]
    path, text = os.path.normpath(os.path.join(os.path.dirname(config), LOCK_NAME)), described.text()
    write_text(resolve_output(path, force=True).through_link(), text)
    title = f"wrote {path} ({byte_size(len(text))}, {count(len(described.paths), 'path')}); commit it"
    log.tables.append(Table(title, ("here", "in a clone", "entry"), tuple(rows)))
    log.check(f"{count(len(entries), 'entry', 'entries')} of {config}, with the files and with the lock")
    if recorder.outside:
        why = "a lock holds no absolute path; name each through a link in the project"
        log.skip("file", listing(sorted(recorder.outside)), why)


def _record(entry: GateEntry, recorder: Recorder) -> _RealRun:
    with recording() as inputs, with_lock(recorder):
        report = entry.run()
    read = [file.shown for file in inputs.read.values()]
    recorder.touch_paths([*inputs.given.values(), *read])
    return _RealRun(entry, report, read)


def _settle(run: _RealRun, in_clone: Report, described: LockFile, checkout: Checkout, log: Log) -> str:
    """Notes in the lock what its descriptions cannot answer for this entry, and gives a clone's outcome."""
    entry, real, read = run
    is_faithful = have_same_alarms(real, in_clone)
    if is_faithful and in_clone.complete >= real.complete:
        return outcome(in_clone)
    if not is_faithful:
        described.unanswered.append(entry.name)
    has_passed = real.complete and is_quiet(real) and not entry.may_run_code
    if has_passed and (marks := marks_of(entry.keys_text, read, checkout)):
        described.passed[entry.name] = marks
        return "pass, while unchanged"
    why = "it needs more of its files than a lock describes, so a clone will call it incomplete"
    log.skip("file", f"{entry.name}, in a clone", why)
    return outcome(in_clone) if is_faithful else "incomplete"
