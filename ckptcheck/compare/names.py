"""Tensors under other names, and tensors on one side only."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ckptcheck.compare.differences import Absent, IdleGlob, LeftOver, Reshaped
from ckptcheck.compare.matching import Match, names_any
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.facts import Fact


def one_sided(match: Match) -> Iterator[Fact]:
    path = match.checkpoint.path
    if missing := [name for name in match.missing if not match.allows(name)]:
        yield Absent(path, match, missing, keys=tuple(missing))
    if unexpected := [name for name in match.unexpected if not match.allows(name)]:
        yield LeftOver(path, match, unexpected, keys=match.stored(unexpected))


def forgiven(match: Match) -> Iterator[Fact]:
    path = match.checkpoint.path
    if match.dropped:
        yield LeftOver(path, match, match.dropped, "loader", keys=tuple(match.dropped), severity="note")
    if match.supplied:
        yield Absent(path, match, match.supplied, "loader", keys=tuple(match.supplied), severity="note")


def allowed(match: Match) -> Iterator[Fact]:
    """What `--allow` excuses, and the globs that excuse nothing."""
    if not match.globs:
        return
    path = match.checkpoint.path
    if names := tuple(filter(match.allows, match.missing)):
        yield Absent(path, match, names, "allow", keys=names, severity="note")
    if names := tuple(filter(match.allows, match.unexpected)):
        yield LeftOver(path, match, names, "allow", keys=names, severity="note")
    if names := tuple(filter(match.allows, match.reshaped)):
        yield Reshaped(path, match, names, "allowed", keys=names, severity="note")
    for glob in match.globs:
        if not names_any(glob, (*match.old, *match.new)):
            yield IdleGlob(None, glob, severity="note")


def modules(names: Sequence[str], side: Mapping[str, Tensor]) -> list[str]:
    """The fewest globs that cover exactly these names among the tensors of their side."""
    chosen = set(names)
    shared = {prefix for name in side if name not in chosen for prefix in _prefixes(name)}
    globs = (next((f"{p}*" for p in _prefixes(name) if p not in shared), name) for name in names)
    return list(dict.fromkeys(globs))


def _prefixes(name: str) -> Iterator[str]:
    at = name.find(".")
    while at >= 0:
        yield name[: at + 1]
        at = name.find(".", at + 1)


def sub_models(match: Match) -> list[str]:
    """The modules of the checkpoint that each hold most of the model, such as a student and its teacher."""
    fitting = Counter(
        prefix
        for name, tensor in match.old.items()
        for prefix in _prefixes(name)
        if (wanted := match.new.get(name.removeprefix(prefix))) and wanted.shape == tensor.shape
    )
    parts = [prefix[:-1] for prefix, number in fitting.items() if 2 * number > len(match.new)]
    return parts if len(parts) > 1 and len(match.new) > 2 else []
