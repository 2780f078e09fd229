"""Run every check that a config lists, and give one report."""

from __future__ import annotations

import os

from ckptcheck.commands.answer import answer
from ckptcheck.commands.gate.config import find_config, read_entries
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
    outer = os.getcwd()
    # Checkpoints hold relative paths of their own, so joining the config's paths would not be enough.
    os.chdir(folder)
    try:
        parts = [(entry.name, entry.run()) for entry in entries]
    finally:
        os.chdir(outer)
    title = f"{count(len(entries), 'entry', 'entries')} of {config}"
    if folder != os.curdir:
        title += f", with paths from {folder}"
    return merged(title, parts, folder)
