"""Run every check that a config lists, and give one report."""

from __future__ import annotations

import os

from ckptcheck.commands.answer import answer
from ckptcheck.commands.gate.config import find_config, read_entries
from ckptcheck.commands.gate.running import run_entries
from ckptcheck.locking.lock_file import LOCK_NAME, DamagedLock, LockFile, read_lock
from ckptcheck.locking.places import Checkout
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from ckptcheck.records.wording import count
from ckptcheck.reports.report import Report
from ckptcheck.reports.rewriting import merged


def check(config: str | None = None) -> Report:
    """The entries run in the config's folder, so this changes the working folder until it returns."""
    finished: list[Report] = []
    refusal = answer(lambda _log: finished.append(_run_all(config or find_config())))
    return finished[0] if finished else refusal


def _run_all(config: str) -> Report:
    entries, folder = read_entries(config), os.path.normpath(os.path.dirname(config))
    lock_file = Source(os.path.normpath(os.path.join(folder, LOCK_NAME)))
    try:
        lock = read_lock(lock_file) if lock_file.is_file() else LockFile()
    except DamagedLock as damage:
        raise CannotCheck(str(damage)) from None
    reports = run_entries(entries, Checkout(os.path.realpath(folder)), lock)
    title = f"{count(len(entries), 'entry', 'entries')} of {config}"
    if folder != os.curdir:
        title += f", with paths from {folder}"
    return merged(
        title, [(entry.name, report) for entry, report in zip(entries, reports, strict=True)], folder
    )
