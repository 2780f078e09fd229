"""The file that was meant, for one that a script names and that is not there."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from ckptcheck.files.locate import suggest
from ckptcheck.files.paths import is_within
from ckptcheck.files.suffixes import CHECKPOINT_SUFFIXES
from ckptcheck.jobs.common_flags import STEP_FOLDER
from ckptcheck.jobs.job import Job, Meant, RequiredPath, latest_step, names_in
from ckptcheck.shell.words import is_known

MAX_SEARCHED = 3000
MAX_DEPTH = 4
_MAX_EARLIER = 200
_MIN_SIMILARITY = 80
_COMMON_WORDS = frozenset(
    {"checkpoint", "checkpoints", "ckpt", "ckpts", "model", "models", "pt", "pth", "bin"}
)


def meant(need: RequiredPath, folder: str, earlier: Sequence[Job]) -> Meant | None:
    path = need.found.path
    if re.fullmatch(STEP_FOLDER, os.path.basename(path)) and (latest := latest_step(os.path.dirname(path))):
        return Meant(latest)
    if os.path.isdir(path):
        inside = latest_step(path) or _best_in(path)
        return Meant(inside) if inside else None
    near = suggest(path)
    # A folder is no stand-in for a file, nor a log for a checkpoint.
    is_astray = near and os.path.dirname(path) == folder and not is_within(os.path.abspath(near), folder)
    if near and _kind(near) == _kind(path) and not is_astray:
        return Meant(near)
    if need.role in ("data", "vocab", "config"):
        return None
    found = _saved_earlier(path, earlier[-_MAX_EARLIER:])
    return found or (
        Meant(other) if _kind(path) == "checkpoint" and (other := _searched(path, folder)) else None
    )


def _best_in(folder: str) -> str | None:
    names = [name for name in names_in(folder) if name.endswith(CHECKPOINT_SUFFIXES) and "args" not in name]
    return os.path.join(folder, max(names, key=lambda name: ("best" in name, name))) if names else None


def _kind(path: str) -> str:
    if path.endswith(CHECKPOINT_SUFFIXES):
        return "checkpoint"
    return "" if os.path.isdir(path) else os.path.splitext(path)[1] if os.path.exists(path) else ""


def _saved_earlier(path: str, earlier: Sequence[Job]) -> Meant | None:
    from rapidfuzz import fuzz

    candidates = [
        Meant(os.path.join(job.save, name) if name else job.save, job.command.words[0].spot)
        for job in earlier
        if job.save and is_known(job.save)
        for name in job.trainer.usual_names or ("", os.path.basename(path))
    ]

    usual = {name for job in earlier for name in job.trainer.usual_names}

    def closeness(candidate: Meant) -> tuple[float, int]:
        start = os.path.commonpath([path, candidate.path])
        ours, theirs = path[len(start) :], candidate.path[len(start) :]
        if os.path.basename(ours) == os.path.basename(theirs) not in usual:
            # That name was only copied from the path, so it is no likeness.
            ours, theirs = os.path.dirname(ours), os.path.dirname(theirs)
        return fuzz.ratio(ours, theirs), len(_words(ours) & _words(theirs))

    best = max((c for c in candidates if c.path != path), key=closeness, default=None)
    return best if best and (closeness(best)[0] >= _MIN_SIMILARITY or closeness(best)[1] >= 2) else None


def _searched(path: str, folder: str) -> str | None:
    """The checkpoint below the working folder, or the nearest that exists, that shares most words with it."""
    home = os.path.dirname(path)
    while not os.path.isdir(home) and home != os.path.dirname(home):
        home = os.path.dirname(home)
    wanted, scored = _words(os.path.relpath(path, home)), []
    for root in dict.fromkeys(
        root for root in (home, folder) if is_known(root) and root != os.path.dirname(root)
    ):
        for other in islice(_below(root), MAX_SEARCHED):
            if other.endswith(CHECKPOINT_SUFFIXES):
                shared = len(wanted & _words(os.path.relpath(other, root)))
                same_name = root == home and os.path.basename(other) == os.path.basename(path)
                if shared >= 2 or (same_name and shared == len(wanted)):
                    scored.append((-shared, len(other), other))
    return min(scored)[2] if scored else None


def _below(root: str) -> Iterator[str]:
    pending = deque([(root, 1)])
    while pending:
        folder, depth = pending.popleft()
        for path in (os.path.join(folder, name) for name in names_in(folder) if not name.startswith(".")):
            yield path
            if depth < MAX_DEPTH and os.path.isdir(path):
                pending.append((path, depth + 1))


def _words(path: str) -> set[str]:
    return (
        set(re.findall(r"[a-z]+\d*|\d+", re.sub(r"(?<=[a-z])[_-](?=\d)", "", path.lower()))) - _COMMON_WORDS
    )
