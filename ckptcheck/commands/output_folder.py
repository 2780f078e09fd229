"""List the checkpoints in a run's folder, and say which is the newest that is intact."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.formats.checkpoints.runs import Run, Save, find_saves, read_run
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault, NoCheckpoint, SeveralCheckpoints
from ckptcheck.records.facts.circumstances import InNewestSave
from ckptcheck.records.facts.files import UnsafePickle
from ckptcheck.records.findings import Table
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source
from ckptcheck.records.wording import count, listing


def choose_in_folder(folder: Source, key: str | None, log: Log) -> Checkpoint | None:
    """The folder's own weights, or else the newest whole save in it. None where there is no such one."""
    try:
        return _choose(folder, key, log)
    except SeveralCheckpoints as several:
        # Its advice is to run this very command.
        raise NoCheckpoint(several.choice) from None


def _choose(folder: Source, key: str | None, log: Log) -> Checkpoint | None:
    sources = find_saves(folder)
    if not sources:
        return read_checkpoint(folder, key)
    run = read_run(folder, sources)
    if run.saves:
        _report(folder, run, log)
    for why in dict.fromkeys(run.unopened.values()):
        log.skip("file", listing(name for name, reason in run.unopened.items() if reason == why), why)
    if own := _own_weights(folder, key, run):
        return own
    if run.newest_whole is None:
        return None
    try:
        return read_checkpoint(run.newest_whole.source, key)
    except NoCheckpoint:
        log.skip(
            "file", f"what is in {run.newest_whole.source}", "it holds several sets of weights; name one"
        )
        return None


def _own_weights(folder: Source, key: str | None, run: Run) -> Checkpoint | None:
    if not run.saves:
        return read_checkpoint(folder, key)
    try:
        own = read_checkpoint(folder, key)
    except CannotCheck:
        return None
    except Fault as fault:
        if not any(save.fault and save.fault.path == fault.fact.path for save in run.saves):
            raise
        return None
    return own if own.tensors else None


def _report(folder: Source, run: Run, log: Log) -> None:
    newest, best = run.newest, run.newest_whole
    rows = [
        (save.source.name, "" if save.step is None else str(save.step), _state(save, best))
        for save in run.saves
    ]
    log.tables.append(Table(f"checkpoints in {folder}", ("name", "step", "state"), tuple(rows)))
    log.extra["run"] = {
        "checkpoints": [{"path": s.source.path, "step": s.step, "whole": not s.fault} for s in run.saves],
        "newest_whole": best.source.path if best else None,
    }
    log.check(f"whether each of {count(len(run.saves), 'checkpoint')} in {folder} is intact")
    for save in run.saves:
        if save.fault is None:
            continue
        if best is None or isinstance(save.fault, UnsafePickle):
            log.add(save.fault)
        elif save is newest:
            log.add(save.fault.given(InNewestSave(save.source, best.source.path, best.step)))
        else:
            log.add(replace(save.fault, severity="warning"))


def _state(save: Save, best: Save | None) -> str:
    return save.fault.rule if save.fault else "the newest intact one" if save is best else "intact"
