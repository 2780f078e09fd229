"""What the user asks of a repair, beyond what they ask of the comparison."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class WriteOptions:
    force: bool = False
    dry_run: bool = False
    # As for the report, so that what would not fail it does not stop the copy either.
    ignore: tuple[str, ...] = ()
    fail_on: Literal["error", "warning"] = "error"


@dataclass(frozen=True)
class FixOptions(WriteOptions):
    # OLD to NEW, applied in order before the comparison.
    renames: Mapping[str, str] = field(default_factory=dict)
    # How a new token's row starts: "mean" or "pieces".
    init: str = "mean"
    by_position: bool = False
    # Where the target is encoded data: a field's name to the tensor that its ids index.
    fields: Mapping[str, str] = field(default_factory=dict)
    # The most bytes of tensors in one shard; None keeps the input's division.
    shard_size: int | None = None


@dataclass(frozen=True)
class ReindexOptions(WriteOptions):
    # The data's present vocabulary, where it is not beside the data.
    present: str | None = None
    # The fields to rewrite; none means those that the vocabulary is known to index.
    fields: tuple[str, ...] = ()
