"""Which tensor became which: folded by layer for people, and in full for the JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Any

from ckptcheck.compare.same.names import layers, template
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Table
from ckptcheck.records.sameness import TensorPair
from ckptcheck.records.wording import count, listing

MAX_ROWS = 40
MAX_SHOWN_RUNS = 4

_EXCUSES = {"tie": "tied, so stored once", "buffer": "a constant buffer"}


def pair_entries(pairs: Sequence[TensorPair]) -> list[dict[str, Any]]:
    return [
        {"old": list(pair.old), "new": list(pair.new), "how": pair.how, "excuse": pair.excuse}
        for pair in pairs
    ]


def pair_table(old: Checkpoint, new: Checkpoint, pairs: Sequence[TensorPair]) -> Table:
    groups = defaultdict(list)
    for pair in pairs:
        is_plain = pair.old == pair.new and pair.how in ("equal", "cast")
        forms = () if is_plain else (*map(template, pair.old), "", *map(template, pair.new))
        is_in_step = not pair.is_one_to_one or layers(pair.old[0]) == layers(pair.new[0])
        groups[forms, is_in_step, _how(pair, old, new)].append(pair)
    rows = []
    # What is cut from a long table is what needs no attention.
    shown = sorted(groups, key=lambda key: bool(key[0]) and groups[key][0].how in ("equal", "cast"))[
        :MAX_ROWS
    ]
    for key, group in groups.items():
        forms, _, how = key
        if key in shown and forms:
            sides = _folded([pair.old for pair in group]), _folded([pair.new for pair in group])
            rows.append((sides[0], "the same name" if sides[0] == sides[1] else sides[1], how))
    for key in shown:
        if not key[0]:
            number = len(groups[key])
            rows.append((count(number, "tensor"), "the same name" + "s" * (number > 1), key[2]))
    if hidden := len(pairs) - sum(len(groups[key]) for key in shown):
        rows.append((f"and {hidden} more, which --format json lists", "", ""))
    return Table(f"{old.path} -> {new.path}", ("old", "new", "how"), tuple(rows))


def _how(pair: TensorPair, old: Checkpoint, new: Checkpoint) -> str:
    if pair.excuse:
        return _EXCUSES[pair.excuse]
    words: list[str] = [pair.how, *pair.also]
    if pair.old and pair.new and (dtype := new.tensors[pair.new[0]].dtype) != old.tensors[pair.old[0]].dtype:
        words = [*(word for word in words if word != "cast"), f"cast to {dtype}"]
    return ", ".join(words)


def _folded(groups: Sequence[Sequence[str]]) -> str:
    """One side of pairs that differ only in their layers, as in h.{0-11}.attn.{q,k,v}.weight."""
    numbers: dict[str, list[tuple[int, ...]]] = defaultdict(list)
    for names in groups:
        for name in names:
            numbers[template(name)].append(layers(name))
    forms = []
    for form, found in numbers.items():
        for column in zip(*found, strict=True):
            form = form.replace("\0", _runs(sorted(set(column))), 1)
        forms.append(form.split("."))
    if len(forms) < 2:
        return ".".join(forms[0]) if forms else "-"
    start = _shared_parts(forms)
    end = _shared_parts([parts[start:][::-1] for parts in forms])
    middles = [".".join(parts[start : len(parts) - end]) for parts in forms]
    choice = ",".join(middles) if len(middles) <= MAX_SHOWN_RUNS else listing(middles)
    return ".".join([*forms[0][:start], f"{{{choice}}}", *forms[0][len(forms[0]) - end :]])


def _shared_parts(forms: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*forms, strict=False))))


def _runs(numbers: Sequence[int]) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    runs = []
    for _, members in groupby(enumerate(numbers), key=lambda entry: entry[1] - entry[0]):
        first, *rest = (number for _, number in members)
        runs.append(f"{first}-{rest[-1]}" if rest else str(first))
    if len(runs) > MAX_SHOWN_RUNS:
        runs[2:-1] = ["..."]
    return f"{{{','.join(runs)}}}"
