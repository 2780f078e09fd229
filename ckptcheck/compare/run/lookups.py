"""Checkpoints that a dry run looked for and did not find. A first run looks for its own, and is healthy."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator

from ckptcheck.compare.run.facts import AtSite, LookedFor
from ckptcheck.records.facts import Severity
from ckptcheck.records.run import Absence, Trace

# What the name of a flag says about its path.
_OUTPUT = re.compile(r"save|out|log|cache|dump|export|result|dest|work|tmp|tensorboard|^-o$")
_SOMEONE_ELSES = re.compile(r"pretrain|pre[-_]train|init|fine[-_]?tun|warm|teacher|backbone|weights")
_RESTORES = re.compile(r"resum|restor|(?<!down)load|continue|from")
_EITHER_WAY = re.compile(r"ckpt|checkpoint|model|snapshot")


def absent_checkpoints(trace: Trace, suggest: Callable[[str], str | None]) -> Iterator[LookedFor]:
    told: set[str | None] = set()
    graded = [(_severity(absence, trace), absence) for absence in trace.absences]
    for severity, absence in sorted(graded, key=lambda pair: (pair[0] != "error", not pair[1].is_named)):
        # One wrong flag makes a script try several paths.
        causes = {absence.path, absence.flag or absence.path}
        if severity is not None and not causes & told:
            told |= causes
            meant = suggest(absence.path) if severity != "note" else None
            lookup = LookedFor(absence.path, absence, meant, stopped_by(absence, trace), severity=severity)
            yield lookup.given(AtSite(absence.site))


def stopped_by(absence: Absence, trace: Trace) -> bool:
    """Whether the command failed with an exception that names this path."""
    causes = trace.crash.causes if trace.crash else ()
    name = os.path.basename(absence.path)
    texts = [raised.filename or raised.message for raised in causes] or trace.last_output[-2:]
    return trace.failed and any(name in text for text in texts)


def _severity(absence: Absence, trace: Trace) -> Severity | None:
    flag = (absence.flag or "").lower()
    restores = bool(_SOMEONE_ELSES.search(flag) or _RESTORES.search(flag))
    if not (absence.is_checkpoint or restores or _EITHER_WAY.search(flag)):
        return None
    if absence.path in trace.written:
        return None
    if stopped_by(absence, trace):
        return "error"
    if _OUTPUT.search(flag) and not restores:
        return None
    if not absence.is_named:
        # A loader tries several names in a folder; it is a fault only if none of them served.
        served = trace.read or trace.restores
        if served:
            return None
        return "error" if restores and not _is_in_own_folder(absence, trace) else "note"
    if not absence.is_checkpoint and (trace.pretrained or absence.site.library):
        # Libraries look for a folder before they take the word for the name of a model on a hub.
        return None
    if _SOMEONE_ELSES.search(flag):
        return "error"
    # A run that has finished without writing the path would never resume from it.
    if _is_in_own_folder(absence, trace) and trace.status != 0:
        return "note"
    # `--checkpoint last.pt` may be where the run saves, later than a dry run gets.
    return "error" if restores or trace.status == 0 else "warning"


def _is_in_own_folder(absence: Absence, trace: Trace) -> bool:
    folder = os.path.dirname(absence.path)
    return bool(folder) and any(folder in (path, os.path.dirname(path)) for path in trace.written)
