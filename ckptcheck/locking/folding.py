"""Short forms, which keep the order, for lists of numbers and for names that repeat layer by layer."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

MAX_UNFOLDED = 5_000_000

_FIRST_INDEX = re.compile(r"((?:[^.]*\.)*?)(0|[1-9][0-9]{0,8})\.(.*)", re.S)
_RUN = re.compile(r"(-?\d+)(?:\.\.(-?\d+)(?:/([1-9]\d*))?)?")


def fold_numbers(numbers: Sequence[int]) -> str:
    """`0..4 9 10..30/10`: the last of these is 10, 20 and 30."""
    runs, at = [], 0
    while at < len(numbers):
        last = at
        step = numbers[at + 1] - numbers[at] if at + 1 < len(numbers) else 0
        while step > 0 and last + 1 < len(numbers) and numbers[last + 1] - numbers[last] == step:
            last += 1
        if last - at < 2:
            runs.append(str(numbers[at]))
            at += 1
        else:
            runs.append(f"{numbers[at]}..{numbers[last]}" + (f"/{step}" if step > 1 else ""))
            at = last + 1
    return " ".join(runs)


def unfold_numbers(text: str) -> list[int]:
    return _bounded(number for run in text.split() for number in _run(run))


def _run(text: str) -> range:
    found = _RUN.fullmatch(text)
    if found is None:
        raise ValueError(f"'{text}' is no run of numbers")
    return range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))


def fold_lines(lines: Iterable[str]) -> list[Any]:
    """Neighbouring layers with the same lines become `{"each": "layers.", "of": "0..11", "lines": ...}`."""
    folded: list[Any] = []
    for layer, members in itertools.groupby(map(_split, lines), lambda parts: parts[0]):
        rests = [rest for _, rest in members]
        if layer is None:
            folded += rests
            continue
        block = {"each": layer[0], "of": [layer[1]], "lines": fold_lines(rests)}
        before = folded[-1] if folded and isinstance(folded[-1], dict) else {}
        if (before.get("each"), before.get("lines")) == (block["each"], block["lines"]):
            before["of"].append(layer[1])
        else:
            folded.append(block)
    return [item if isinstance(item, str) else item | {"of": fold_numbers(item["of"])} for item in folded]


def _split(line: str) -> tuple[tuple[str, int] | None, str]:
    found = _FIRST_INDEX.fullmatch(line)
    return ((found[1], int(found[2])), found[3]) if found else (None, line)


def unfold_lines(folded: Sequence[Any]) -> list[str]:
    return _bounded(_lines(folded))


def _lines(folded: Sequence[Any]) -> Iterator[str]:
    for item in folded:
        if isinstance(item, str):
            yield item
            continue
        lines = unfold_lines(item["lines"])
        for index in unfold_numbers(item["of"]):
            yield from (f"{item['each']}{index}.{line}" for line in lines)


def _bounded(values: Iterator[Any]) -> list[Any]:
    taken = list(itertools.islice(values, MAX_UNFOLDED + 1))
    if len(taken) > MAX_UNFOLDED:
        raise ValueError(f"a range unfolds to more than {MAX_UNFOLDED} entries")
    return taken
