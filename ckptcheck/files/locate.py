"""Turn a path from the command line into a source, or into a finding with the path that was meant."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from ckptcheck.records.errors import CannotCheck, NotFound
from ckptcheck.records.facts.files import Missing
from ckptcheck.records.inputs import note_given
from ckptcheck.records.source import Source

MIN_SIMILARITY = 70
# Shorter words, such as `mnist` and `qmnist`, are often a letter apart by design.
MIN_SLIP_LENGTH = 6
MAX_NEIGHBOURS = 5000


def locate(path: str) -> Source:
    """A local path, a URL, or the name of a model in the hub's cache. Only a URL reaches the network."""
    if os.path.lexists(path):
        return existing(path)
    if is_url(path):
        from ckptcheck.files.urls import open_url

        return open_url(path)
    from ckptcheck.files.hub_cache import HUB_NAME, cached

    if source := cached(path):
        return existing(source.path)
    missing = missing_file(path)
    owner, _, model = path.partition("/")
    is_hub_name = HUB_NAME.fullmatch(path) is not None and "/" not in model
    raise NotFound(
        replace(missing, may_be_on_hub=is_hub_name and not (missing.meant or os.path.exists(owner)))
    )


def is_url(path: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9]+://", path))


def without_secrets(path: str) -> str:
    """A URL as it may be shown: with no login, and no query, which may be a signature."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", path) if is_url(path) else path


def existing(path: str) -> Source:
    source = Source(path)
    if source.is_file() or source.is_dir():
        note_given(path)
        return source
    if os.path.exists(path):
        raise CannotCheck(f"{path} is a pipe or a device; ckptcheck needs a file that it can seek in")
    raise NotFound(missing_file(path))


def missing_file(path: str) -> Missing:
    if os.path.islink(path):
        return Missing(path, link_to=os.readlink(path))
    return Missing(path, suggest(path))


def suggest(path: str) -> str | None:
    """An existing path that differs by a slip in one name, or lies one folder down or across."""
    folder, name = os.path.split(os.path.normpath(path))
    if folder and not os.path.isdir(folder):
        other = suggest(folder) if folder != path else None
        if other is None or not os.path.isdir(other):
            return None
        moved = os.path.join(other, name)
        return moved if os.path.exists(moved) else _near_name(other, name)
    return _near_name(folder, name) or _same_name_nearby(folder, name)


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` is most likely a slip for."""
    from rapidfuzz import fuzz, process

    best = process.extractOne(
        word, sorted(candidates), scorer=fuzz.ratio, processor=str.lower, score_cutoff=MIN_SIMILARITY
    )
    return best[0] if best else None


def is_slip(word: str, name: str) -> bool:
    """Whether one letter is lost, added, changed or swapped. Names that differ in a digit are siblings."""
    if min(len(word), len(name)) < MIN_SLIP_LENGTH or abs(len(word) - len(name)) > 1:
        return False
    # Most names are far apart, and are not worth the import.
    if len(set(word) ^ set(name)) > 2:
        return False
    from rapidfuzz.distance import OSA

    has_same_digits = [*filter(str.isdigit, word)] == [*filter(str.isdigit, name)]
    return has_same_digits and OSA.distance(word, name) == 1


def _names(folder: str) -> list[str]:
    try:
        with os.scandir(folder or os.curdir) as entries:
            return sorted(entry.name for entry in islice(entries, MAX_NEIGHBOURS))
    except (OSError, ValueError):
        return []


def _near_name(folder: str, name: str) -> str | None:
    names = _names(folder)
    stem = name.partition(".")[0]
    best = nearest(name, names) or next((n for n in names if stem and n.partition(".")[0] == stem), None)
    return os.path.join(folder, best) if best else None


def _same_name_nearby(folder: str, name: str) -> str | None:
    homes = [folder, os.path.dirname(folder)] if folder else [folder]
    places = [os.path.join(home, other) for home in homes for other in _names(home)] + homes[1:]
    return next((os.path.join(p, name) for p in places if os.path.exists(os.path.join(p, name))), None)
