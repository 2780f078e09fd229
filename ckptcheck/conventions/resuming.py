"""How a trainer resumes: where it records its progress, and what it does with state that is absent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ckptcheck.records.facts import Fact
from ckptcheck.records.settings import setting
from ckptcheck.records.training import TrainingState

# State with the parameter's own shape. Factored and quantized optimizers keep other tensors too.
FULL_MOMENTS = ("exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg", "sum", "exp_inf")

RATE_SETTINGS = ("lr", "learning_rate")
STEP_LIMITS = (
    *("max_steps", "max_update", "max_iters", "total_steps", "max_train_steps"),
    *("train_steps", "train_iters"),
)
EPOCH_LIMITS = ("max_epochs", "max_epoch", "num_train_epochs", "num_epochs", "n_epochs", "epochs")
RESUME_SETTINGS = (
    *(*RATE_SETTINGS, *STEP_LIMITS, *EPOCH_LIMITS, "optimizer", "optim", "criterion", "lr_scheduler"),
    *("reset_optimizer", "reset_dataloader", "max_tokens", "batch_size"),
    *("per_device_train_batch_size", "gradient_accumulation_steps"),
)


class Resume(NamedTuple):
    """What the trainer that saved a checkpoint will make of it, under the new run's settings."""

    trainer: str
    # What happens when the optimizer's state is absent.
    without_optimizer: str
    step: int | None = None
    # Epochs finished. None where the saved number might count from 0 or from 1.
    epochs: int | None = None
    # The end that the saved run had, which holds unless the new one sets another.
    step_limit: int | None = None
    # Other state that the trainer needs and the checkpoint lacks, with what happens then.
    lacks: tuple[tuple[str, str], ...] = ()
    # Pairs of (saved, new) names that the trainer asserts to be equal, by what they name.
    asserted: Mapping[str, tuple[str, str]] = {}
    keeps_saved_rate: bool = True
    # Whether the new run throws the optimizer's state away on purpose.
    resets: bool = False
    # The saved settings by which the trainer skips the batches that it has seen.
    batching: Mapping[str, Any] = {}
    # The number of ranks that saved it, and whether its optimizer state is split among them.
    ranks: int | None = None
    is_sharded: bool = False
    # Whether its optimizer is in a file or folder of FSDP's, which any number of ranks can read.
    has_optimizer_folder: bool = False
    # Further reasons for which this trainer would not go on.
    refusals: tuple[Fact, ...] = ()


class SavedRun(NamedTuple):
    state: TrainingState
    # The settings of the saved run and of the new one.
    saved: Mapping[str, Any]
    new: Mapping[str, Any]
    # The names in the checkpoint's folder.
    files: Sequence[str]


def plain_resume(run: SavedRun) -> Resume:
    """For a script with a loop of its own."""
    records = run.state.records
    step = first_number(records, ("global_step", "global_steps", "step", "iter_num", "iteration", "iter"))
    ranks = first_number(records, ("dp_world_size",))
    effect = "a script that restores it would stop, and one that does not would start its optimizer afresh"
    return Resume("the script", effect, as_count(step), ranks=as_count(ranks), is_sharded=ranks is not None)


def first_number(settings: Mapping[str, Any], names: tuple[str, ...]) -> float | None:
    """The first of these settings that is a positive number; 0 and -1 mean that there is none."""
    for name in names:
        value = setting(settings, name)
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        if type(value) in (int, float) and 0 < value < 1e18:
            return float(value)
    return None


def as_count(number: Any) -> int | None:
    return int(number) if type(number) in (int, float) and 0 <= number < 1e18 else None


def table_at(value: Any, *path: str) -> Mapping[str, Any]:
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else None
    return value if isinstance(value, Mapping) else {}
