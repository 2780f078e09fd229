"""What the user asks of each command."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ckptcheck.records.checkpoint import Checkpoint


@dataclass(frozen=True)
class DiffOptions:
    """How a checkpoint is to be set against a target. `diff`, `fix`, `launch` and `check` share these."""

    key: str | None = None
    old_vocab: str | None = None
    allow: tuple[str, ...] = ()
    values: bool = False
    resume: bool = False
    world_size: int | None = None
    base: str | None = None
    python: str | None = None
    model_class: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    # The framework's own flags, given after `--`.
    flags: tuple[str, ...] = ()
    # Whether a framework may be started, and the user's code run, to build the model.
    build: bool = True


@dataclass(frozen=True)
class VocabOptions:
    """How vocabularies and data are to be set against each other."""

    checkpoint: str | Checkpoint | None = None
    key: str | None = None
    old_vocab: str | None = None
    # A field's name to its limit: a number, a vocabulary file or a tensor's name.
    fields: Mapping[str, str] = field(default_factory=dict)
    dtype: str | None = None
    histogram: bool = False
    # The address of a Dask scheduler whose workers do the reading.
    scheduler: str | None = None


@dataclass(frozen=True)
class LaunchOptions:
    # The folder that it is started from. Without one, the script's own is tried as well.
    cwd: str | None = None
    # These are as in `DiffOptions`. The number of ranks is otherwise the launcher's.
    key: str | None = None
    old_vocab: str | None = None
    allow: tuple[str, ...] = ()
    values: bool = False
    world_size: int | None = None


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
