"""Run one check so that whatever stops it still ends in a report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ckptcheck.files.changes import InputChanged
from ckptcheck.records.errors import CannotCheck, Fault, NotDescribed, NotFound, cause_of
from ckptcheck.records.inputs import recording
from ckptcheck.records.locking import current_lock
from ckptcheck.records.log import Log
from ckptcheck.reports.report import Report, conclude


def answer(check: Callable[[Log], object], log: Log | None = None) -> Report:
    with recording() as inputs:
        try:
            report = _concluded(check, log or Log())
        except Exception:
            # A reader may fail in any way on a file that is rewritten under it.
            if path := inputs.changed():
                return _spoiled(path)
            raise
        path = inputs.changed()
        return _spoiled(path) if path else report


def _spoiled(path: str) -> Report:
    """Whatever was found may be true of neither version of the file."""
    return conclude(Log(), str(InputChanged(path)))


def _concluded(check: Callable[[Log], object], log: Log) -> Report:
    reason = absent = None
    try:
        check(log)
    except Fault as fault:
        log.add(fault.fact)
        log.stopped_early = True
    except NotFound as absence:
        log.add(absence.fact)
        reason, absent = str(absence), absence.fact
    except NotDescribed as absence:
        log.skipped.append(absence.gap)
        log.check_routine("what the lock knows of its files")
    except CannotCheck as obstacle:
        reason = str(obstacle)
    except OSError as error:
        cause = cause_of(error)
        reason = f"{error.filename}: {cause}" if error.filename else cause
    if (lock := current_lock()) and lock.review(log):
        reason = absent = None
    return replace(conclude(log, reason), not_found=absent)
