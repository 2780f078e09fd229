"""What happened in a dry run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ckptcheck.records.checkpoint import Tensor

# `landlock-only` leaves the modes, owners and times of files open to change. A dry run is never `none`.
Containment = Literal["overlay", "landlock", "landlock-only", "partial", "none"]


class Site(NamedTuple):
    """The user's line. `library` is the line below it, where the work was a library's."""

    path: str | None = None
    line: int | None = None
    text: str = ""
    library: Site | None = None


class DeviceFault(NamedTuple):
    site: Site
    operation: str
    # mixed, destination, index, lengths, numpy, pin or fork
    cause: str
    cpu: Tensor | None
    cuda: Tensor | None


class IdFault(NamedTuple):
    site: Site
    field: str
    # embedding, loss or one_hot
    use: str
    limit: int
    lowest: int
    highest: int
    number: int


class Batch(NamedTuple):
    """What one call of a model in training was given."""

    site: Site
    rows: int
    # Rows: with labels, with all of them skipped, with the first skipped, with two start tokens,
    # with labels on their padding, and with another number of labels than of inputs.
    labelled: int
    idle: int
    prompted: int
    doubled: int
    padded: int
    uneven: int
    input_ends: int
    label_ends: int
    # The special ids of the script's tokenizer, and those at which generation stops.
    start: int | None
    pad: int | None
    ends: Sequence[int]


class BadLoss(NamedTuple):
    site: Site
    value: str
    step: int


class Absence(NamedTuple):
    """A path that was looked for and not found."""

    site: Site
    path: str
    # The flag that gave the path, or a folder above it; empty for a positional argument.
    flag: str | None
    is_named: bool
    is_checkpoint: bool


class Restore(NamedTuple):
    """One call of `load_state_dict`, or of a library's own loader."""

    site: Site
    # The same for every call on one model.
    model: str
    kind: str
    path: str | None
    given: Mapping[str, Tensor]
    expected: Mapping[str, Tensor]
    # Given tensors that are the model's own, and the weights of the file before the script filtered them.
    returned: frozenset[str]
    in_file: Mapping[str, Tensor] | None
    ties: tuple[tuple[str, ...], ...]
    strict: bool
    by_library: bool
    missing: tuple[str, ...]
    unexpected: tuple[str, ...]
    error: str | None
    loader: str
    # What a library's loader is expected to leave untrained, such as a new head.
    fresh: frozenset[str]

    @property
    def by_own_loader(self) -> bool:
        return self.loader != "load_state_dict"


class Raised(NamedTuple):
    kind: str
    message: str
    filename: str | None


class Crash(NamedTuple):
    site: Site
    # The exception, and then those that it was raised from.
    causes: tuple[Raised, ...]
    frames: tuple[Site, ...]
    # Whether it ended only a thread or a child process.
    aside: bool
    # Whether it was the fake GPU itself that failed.
    ours: bool


@dataclass
class Trace:
    """Paths are as the user would type them in the folder where the command ran."""

    containment: Containment
    # The command's exit status, negative for a signal; None where it was stopped.
    status: int | None = None
    # steps, fault, upload, unable, time or signal
    stopped: str | None = None
    unable: str | None = None
    steps: int = 0
    # What the run got as far as: python, torch, cuda, forward, lookup, loss, validation.
    reached: set[str] = field(default_factory=set)
    # The kinds of loader that were cut short: training, evaluation, and preparation before any step.
    cuts: set[str] = field(default_factory=set)
    device_faults: list[DeviceFault] = field(default_factory=list)
    id_faults: list[IdFault] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    bad_losses: list[BadLoss] = field(default_factory=list)
    absences: list[Absence] = field(default_factory=list)
    restores: list[Restore] = field(default_factory=list)
    # The sizes of the saved and of the new parameter groups, of the last optimizer that refused its state.
    refused_groups: tuple[list[int], list[int]] | None = None
    crashes: list[Crash] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    # Files and folders that the run made or changed.
    written: set[str] = field(default_factory=set)
    last_output: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        """A shell script may hide a crash, behind `| tee` or by going on."""
        return bool(self.status) or any(not crash.aside for crash in self.crashes)

    @property
    def pretrained(self) -> bool:
        """Whether a library's own loader filled a model."""
        return any(restore.by_own_loader for restore in self.restores)

    @property
    def has_faults(self) -> bool:
        return bool(self.device_faults or self.id_faults)

    @property
    def crash(self) -> Crash | None:
        """The exception that ended the script. A launcher's own comes after that of its child."""
        ending = [crash for crash in self.crashes if not crash.aside]
        from_child = ending and ending[0].causes[0].kind in (
            "ProcessRaisedException",
            "ProcessExitedException",
        )
        return next(iter(self.crashes if from_child or not ending else ending), None) if self.failed else None
