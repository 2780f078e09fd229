"""What can go wrong in a dry run."""

from __future__ import annotations

from ckptcheck.records.facts import Circumstance, Fact
from ckptcheck.records.run import Absence, Crash, DeviceFault, IdFault, Restore, Site, Trace


class AtSite(Circumstance):
    """The user's own line that leads to it."""

    topic = "circumstances.dry_run"
    site: Site


class InRestore(Circumstance):
    """The call in which it arose. `is_silent` says that the script chose to go on."""

    topic = "circumstances.dry_run"
    restore: Restore
    is_silent: bool


class DeviceMismatch(Fact):
    """An operation on tensors of the CPU and of the GPU."""

    rule = "device-mismatch"
    fault: DeviceFault


class IdInBatch(Fact):
    """An id that an embedding or a loss was given, and cannot index."""

    rule = "id-out-of-range"
    fault: IdFault


class LossNotFinite(Fact):
    """A loss that is NaN or infinite."""

    rule = "bad-values"
    value: str
    step: int


class LookedFor(Fact):
    """A checkpoint that the run looked for and did not find."""

    rule = "missing-file"
    absence: Absence
    meant: str | None
    stops: bool


class Crashed(Fact):
    """An exception that no other fact explains."""

    rule = "run-failed"
    crash: Crash
    steps: int
    absent_files: tuple[str, ...] = ()


class Exited(Fact):
    """A command that failed with no exception to show."""

    rule = "run-failed"
    trace: Trace
