"""Run one check so that whatever stops it still ends in a report."""

from __future__ import annotations

from collections.abc import Callable

from ckptcheck.files.changes import InputChanged
from ckptcheck.records.errors import CannotCheck, Fault, NotFound, cause_of
from ckptcheck.records.inputs import recording
from ckptcheck.records.log import Log
from ckptcheck.reports.report import Report, conclude


def answer(check: Callable[[Log], object]) -> Report:
    with recording() as inputs:
        try:
            report = _concluded(check)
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


def _concluded(check: Callable[[Log], object]) -> Report:
    log = Log()
    try:
        check(log)
    except Fault as fault:
        log.add(fault.fact)
        log.stopped_early = True
    except NotFound as absence:
        log.add(absence.fact)
        return conclude(log, log.findings[-1].message)
    except CannotCheck as obstacle:
        return conclude(log, str(obstacle))
    except OSError as error:
        cause = cause_of(error)
        return conclude(log, f"{error.filename}: {cause}" if error.filename else cause)
    return conclude(log)
