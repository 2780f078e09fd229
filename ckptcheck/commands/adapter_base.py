"""Is this the base that an adapter was trained on? Every model of the family has the same shapes."""

from __future__ import annotations

import os

from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.files.progress import progress
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.facts.lora import BaseHasOtherValues
from ckptcheck.records.log import Log


def check_same_base(own: str | None, base: str, reads_values: bool, log: Log) -> None:
    """`own` is the base that the adapter names."""
    if own is None or os.path.realpath(own) == os.path.realpath(base):
        return
    what = f"whether {base} has the weights of {own}, on which the adapter was trained"
    if not reads_values:
        log.skip("values", what, "pass --values", matters=False)
        return
    try:
        trained_on, given = (open_checkpoint(path, None, Log()) for path in (own, base))
    except (CannotCheck, Fault) as obstacle:
        log.skip("values", what, str(obstacle))
        return
    compared, moved = _moved_tensors(trained_on, given)
    if not compared:
        log.skip("values", what, "they have no plain tensors of one name and shape")
        return
    log.check(f"the values of {given.path} against {trained_on.path}")
    if moved:
        log.add(BaseHasOtherValues(base, own, compared, keys=moved, severity="warning"))


def _moved_tensors(old: Checkpoint, new: Checkpoint) -> tuple[int, tuple[str, ...]]:
    """How many were compared, and those that differ by more than a cast."""
    from ckptcheck.formats.checkpoints.equality import agree_in_order
    from ckptcheck.formats.checkpoints.numbers import why_unreadable

    pairs = {
        name: (tensor, new.tensors[name])
        for name, tensor in old.tensors.items()
        if name in new.tensors and new.tensors[name].shape == tensor.shape
    }
    pairs = {name: pair for name, pair in pairs.items() if not any(map(why_unreadable, pair))}
    size = sum(tensor.storage.size for tensor, _ in pairs.values() if tensor.storage)
    with progress("comparing the bases", size) as advance:
        return len(pairs), tuple(name for name, pair in pairs.items() if not agree_in_order(*pair, advance))
