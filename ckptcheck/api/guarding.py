"""The guard for real runs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ckptcheck.compare.run.facts import AtSite, IdInBatch
from ckptcheck.probe.fake_cuda import session, stack
from ckptcheck.records.run import IdFault, Site
from ckptcheck.reports.report import CheckFailed, Report
from ckptcheck.rules import finding_of

if TYPE_CHECKING:
    from ckptcheck.probe.fake_cuda.ids import BadIds


class IdOutOfRange(CheckFailed, IndexError):
    """An embedding or a loss was about to be given an id that it cannot index."""


# Guards may nest and overlap; the checks are installed once, while any is open.
_lock = threading.Lock()
_open_guards = 0
_undo: list[Callable[[], None]] = []


@contextmanager
def guard() -> Iterator[None]:
    """Raise `IdOutOfRange`, with the module, the id and the limit, in place of a device-side assert.

    It holds for every thread. Each check waits for the ids to be ready on their device.
    """
    from ckptcheck.probe.fake_cuda import ids

    if session.plan:
        # A dry run makes the same checks, and has a report to put them in.
        yield
        return
    global _open_guards
    with _lock:
        if not _open_guards:
            _undo.append(ids.watch(_refuse))
        _open_guards += 1
    try:
        yield
    finally:
        with _lock:
            _open_guards -= 1
            if not _open_guards:
                _undo.pop()()


def _refuse(bad: BadIds) -> None:
    line = stack.here(past=__file__)
    site = Site(line.get("path"), line.get("line"), line.get("text", ""))
    finding = finding_of(IdInBatch(None, IdFault(site, *bad)).given(AtSite(site)))
    rows = "; ".join(what for what, _ in finding.evidence)
    raise IdOutOfRange(f"{finding.message} ({rows})", Report((finding,)))
