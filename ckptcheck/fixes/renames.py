"""`--rename OLD=NEW`: the user's own word on what the tensors are called."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck

MAX_WILDCARDS = 3


def renamed_checkpoint(
    checkpoint: Checkpoint, patterns: Mapping[str, str]
) -> tuple[Checkpoint, dict[str, str], list[str]]:
    """As the patterns make it, the stored name of each of its tensors, and the patterns that matched none."""
    names, idle = apply_renames(checkpoint.tensors, patterns)
    tensors = {names[name]: tensor for name, tensor in checkpoint.tensors.items()}
    fitted = {names.get(name, name): mark for name, mark in checkpoint.fitted.items()}
    return replace(checkpoint, tensors=tensors, fitted=fitted), {new: old for old, new in names.items()}, idle


def apply_renames(names: Iterable[str], patterns: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Each name's new name, and the patterns that matched none."""
    current = {name: name for name in names}
    idle = []
    for old, new in patterns.items():
        rename = _renamer(old, new)
        following = {name: rename(now) for name, now in current.items()}
        if following == current:
            idle.append(f"{old}={new}")
        current = following
    owners: dict[str, str] = {}
    for name, now in current.items():
        if not now:
            raise CannotCheck(f"--rename leaves {name} with no name")
        if owners.setdefault(now, name) != name:
            raise CannotCheck(f"--rename gives {owners[now]} and {name} the same name, {now}")
    return current, idle


def _renamer(old: str, new: str) -> Callable[[str], str]:
    """With `*`, OLD is a whole name. Without, it is one or more whole parts anywhere in a name."""
    stars = old.count("*")
    if new.count("*") > stars or stars > MAX_WILDCARDS:
        raise CannotCheck(
            f"--rename {old}={new}: OLD takes at most {MAX_WILDCARDS} *, and NEW no more than OLD"
        )
    if stars:
        whole = re.compile("(.*?)".join(map(re.escape, old.split("*"))), re.S)

        def fill(name: str) -> str:
            found = whole.fullmatch(name)
            if found is None:
                return name
            first, *rest = new.split("*")
            return first + "".join(part + text for part, text in zip(found.groups(), rest, strict=False))

        return fill
    was, now = f".{old.strip('.')}.", f".{new.strip('.')}." if new.strip(".") else "."
    return lambda name: f".{name}.".replace(was, now, 1)[1:-1]
