"""What each trainer keeps of a sequence that is too long."""

from __future__ import annotations

import re
from typing import NamedTuple

from ckptcheck.records.raw_text import Recipe


class Masked(NamedTuple):
    ids: list[int]
    # 1 for each token that carries loss.
    mask: bytes


def kept_ranges(sequence: Masked, recipe: Recipe) -> list[range]:
    length, limit = len(sequence.ids), recipe.max_length
    if limit is None or length <= limit or recipe.cut == "none":
        return [range(length)]
    if recipe.cut == "drop":
        return []
    if recipe.cut == "keep end":
        return [range(length - limit, length)]
    if recipe.cut == "share" and 1 in sequence.mask:
        return _shared(sequence.mask, limit)
    return [range(limit)]


def cut(sequence: Masked, kept: list[range]) -> Masked:
    if kept == [range(len(sequence.ids))]:
        return sequence
    ids = [index for part in kept for index in sequence.ids[part.start : part.stop]]
    return Masked(ids, b"".join(sequence.mask[part.start : part.stop] for part in kept))


def _shared(mask: bytes, room: int) -> list[range]:
    """Turn by turn. A side that needs under half of the room stays intact, or else both shrink alike."""
    kept = []
    for turn in re.finditer(b"(\0*)(\1+)", mask):
        prompt, answer = len(turn[1]), len(turn[2])
        if 2 * answer >= room:
            share = room - prompt if 2 * prompt < room else room * answer // (prompt + answer)
            answer = min(answer, share)
        prompt = min(prompt, room - answer)
        kept += [range(turn.start(1), turn.start(1) + prompt), range(turn.start(2), turn.start(2) + answer)]
        room -= prompt + answer
        if not room:
            break
    return kept
