"""A file that `pickle.dump` wrote: numpy arrays, or tensors that each carry their own legacy torch file."""

from __future__ import annotations

from ckptcheck.formats.checkpoints.pickled import describe, parse_leading
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.source import Source


def read(source: Source, key: str | None) -> Checkpoint:
    return describe(source, "pickle", parse_leading(source, 1)[0], {}, key)
