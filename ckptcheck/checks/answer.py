"""Run one check so that whatever stops it still ends in a report."""

from __future__ import annotations

from collections.abc import Callable

from ckptcheck.records.errors import CannotCheck, Fault, cause_of
from ckptcheck.records.findings import Log
from ckptcheck.reports.report import Report, conclude


def answer(check: Callable[[Log], object]) -> Report:
    log = Log()
    try:
        check(log)
    except Fault as fault:
        log.add(fault.finding)
        log.stopped_early = True
    except CannotCheck as obstacle:
        if obstacle.finding:
            log.add(obstacle.finding)
        return conclude(log, str(obstacle))
    except OSError as error:
        cause = cause_of(error)
        return conclude(log, f"{error.filename}: {cause}" if error.filename else cause)
    return conclude(log)
