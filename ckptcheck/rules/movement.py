"""Say which tensors of two checkpoints are equal, and how far the others moved."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.source import Source
from ckptcheck.records.values import Distance
from ckptcheck.records.wording import count, evidence


def values_moved(checkpoint: Checkpoint, other: str, found: Mapping[str, Distance]) -> Iterator[Finding]:
    def note(state: str, names: Sequence[str], ending: str, **data: Any) -> Finding:
        everything = len(names) == len(found)
        subject = (
            f"{'all ' * (len(found) > 1)}{count(len(found), 'tensor')}"
            if everything
            else f"{len(names)} of {len(found)} tensors"
        )
        return Finding(
            "values-moved",
            "note",
            f"{subject} {ending}",
            checkpoint.path,
            keys=tuple(names),
            data={"state": state, **data},
            evidence=() if everything and state == "equal" else evidence(names, lambda n: _how_far(found[n])),
        )

    if equal := [name for name, distance in found.items() if distance.equal]:
        yield note("equal", equal, f"kept the same values in {other}")
    if rounded := _farthest_first([name for name, distance in found.items() if distance.rounded], found):
        yield note("rounded", rounded, f"changed in {other} only by rounding to another dtype")
    if moved := _farthest_first([name for name, distance in found.items() if distance.moved], found):
        known = [far for name in moved if (far := found[name].relative) is not None]
        typical = f", by {_percent(known[len(known) // 2])} at the median" if known else ""
        yield note(
            "moved",
            moved,
            f"moved in {other}{typical}",
            relative={name: found[name].relative for name in moved},
            largest={name: found[name].largest for name in moved},
        )


def stale_file(checkpoint: Checkpoint, taken: Source, passed_over: Source, names: Sequence[str]) -> Finding:
    return Finding(
        "stale-file",
        "warning",
        f"{checkpoint.path} holds two sets of weights that differ, and the loader takes {taken.name} "
        f"over {passed_over.name}",
        taken.path,
        keys=tuple(names),
        evidence=evidence(names, lambda _: "differs"),
        effect="it picks by name, not by date, and says nothing",
        fixes=(Fix(f"If {passed_over.name} is the one that you mean, move {taken.name} out of the folder"),),
    )


def _farthest_first(names: list[str], found: Mapping[str, Distance]) -> list[str]:
    return sorted(names, key=lambda name: -far if (far := found[name].relative) is not None else -3)


def _how_far(distance: Distance) -> str:
    if distance.equal:
        return "equal"
    if distance.relative is None:
        return "differs, in values that are packed or not finite"
    return f"{_percent(distance.relative)} of its norm; one value by {distance.largest:.3g}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
