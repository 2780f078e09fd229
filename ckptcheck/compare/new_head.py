"""A new task head over a complete backbone is how most fine-tuning starts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ckptcheck.compare.differences import Absent
from ckptcheck.compare.matching import Match
from ckptcheck.conventions.embedding_names import NUMBERED_LAYER
from ckptcheck.records.facts import Fact


def as_new_head(difference: Fact) -> Fact:
    """For a loader that goes on without the absent tensors, and a run that is no resume."""
    if not isinstance(difference, Absent) or not difference.is_error or difference.circumstances:
        return difference
    if not _is_head(difference.names, difference.match):
        return difference
    return replace(difference, is_new_head=True, severity="warning")


def _is_head(absent: Sequence[str], match: Match) -> bool:
    """Whole outermost modules at the model's end, which hold a matrix and no stack of layers."""
    if match.model.loader.loads_adapter or match.renamed or match.unexpected:
        return False
    # Only a classifier reads the pooler, so a backbone that was trained for anything else has none.
    names = {name for name in absent if "pooler" not in name.split(".")}
    heads = {name.partition(".")[0] for name in names}
    filled = set(match.pairs.values())
    own = [name for name in match.new if name in names or name in filled]
    if (
        not names
        or set(own[-len(names) :]) != names
        or any(name.partition(".")[0] in heads for name in filled)
    ):
        return False
    return any(len(match.new[name].shape) > 1 for name in names) and not any(
        map(NUMBERED_LAYER.search, names)
    )
