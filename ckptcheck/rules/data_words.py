"""Phrases about encoded data that several rules share."""

from __future__ import annotations

import os

from ckptcheck.records.dataset import GIVEN_NUMBER, Place, Tally

STOPS_AT_ID = "training would stop there with an index error, or on CUDA a device-side assert"


def where(place: Place, shown_path: str, position: bool = False) -> str:
    is_beside = os.path.dirname(place.path) == os.path.dirname(shown_path)
    parts = [] if place.path == shown_path else [os.path.basename(place.path) if is_beside else place.path]
    parts += [f"row {place.row}"] if place.row is not None else []
    return ", ".join(parts + [f"position {place.position}"] * (position or place.row is None))


def places(tally: Tally) -> tuple[tuple[str, str], ...]:
    return tuple(dict.fromkeys((where(place, tally.places[0].path), "") for place in tally.places))


def origin_has(origin: str) -> str:
    """What goes before a limit's number. A model or a file has so many, and a flag only says so."""
    return f"{origin} gives" if origin == GIVEN_NUMBER else f"{origin} has"
