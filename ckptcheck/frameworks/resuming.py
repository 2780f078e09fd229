"""How each trainer resumes: where it records its progress, and what it does with state that is absent."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ckptcheck.records.settings import setting
from ckptcheck.records.training import Optimizer, TrainingState

# State with the parameter's own shape. Factored and quantized optimizers keep other tensors too.
FULL_MOMENTS = ("exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg", "sum", "exp_inf")
# Optimizers of one family load each other's state and go on. The first option that a group has decides.
_FAMILY_OPTIONS = {
    "betas": "adam",
    "alpha": "rmsprop",
    "lr_decay": "adagrad",
    "rho": "adadelta",
    "nesterov": "sgd",
}
_FAMILY_NAMES = re.compile(r"adagrad|adadelta|rmsprop|sgd|adam(?!ax)")

RATE_SETTINGS = ("lr", "learning_rate")
STEP_LIMITS = ("max_steps", "max_update", "max_iters", "total_steps", "max_train_steps")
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


def resume_of(
    state: TrainingState, saved: Mapping[str, Any], new: Mapping[str, Any], files: list[str]
) -> Resume:
    """`saved` and `new` are the two runs' settings; `files` are the names in the checkpoint's folder."""
    records = state.records
    if "optimizer_history" in records:
        return _fairseq(records, saved, new)
    if "pytorch-lightning_version" in records:
        return _lightning(records)
    if "trainer_state" in records or "training_args" in records:
        return _trainer(state, files)
    step = first_number(records, ("global_step", "global_steps", "step", "iter_num", "iteration", "iter"))
    ranks = first_number(records, ("dp_world_size",))
    effect = "a script that restores it would stop, and one that does not would start its optimizer afresh"
    return Resume("the script", effect, _whole(step), ranks=_whole(ranks), is_sharded=ranks is not None)


def first_number(settings: Mapping[str, Any], names: tuple[str, ...]) -> float | None:
    """The first of these settings that is a positive number; 0 and -1 mean that there is none."""
    for name in names:
        value = setting(settings, name)
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        if type(value) in (int, float) and 0 < value < 1e18:
            return float(value)
    return None


def family_of(optimizer: Optimizer) -> str | None:
    options = optimizer.groups[0].options if optimizer.groups else {}
    return next((family for option, family in _FAMILY_OPTIONS.items() if option in options), None)


def family_named(settings: Mapping[str, Any]) -> str | None:
    """The family of the optimizer that a config asks for."""
    for key in ("optimizer", "optim", "opt", "optimizer_name", "optimizer_type"):
        value = settings.get(key) or setting(settings, key)
        if isinstance(value, Mapping):
            value = next((value[n] for n in ("_target_", "class_path", "name", "type") if n in value), None)
        if isinstance(value, str) and (found := _FAMILY_NAMES.search(value.lower())):
            return found[0]
    return None


def _whole(number: Any) -> int | None:
    return int(number) if type(number) in (int, float) and 0 <= number < 1e18 else None


def _table(value: Any, *path: str) -> Mapping[str, Any]:
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else None
    return value if isinstance(value, Mapping) else {}


def _fairseq_name(settings: Mapping[str, Any], key: str) -> str | None:
    name = _table(settings, key).get("_name") or setting(settings, key)
    return name if isinstance(name, str) else None


def _fairseq(records: Mapping[str, Any], saved: Mapping[str, Any], new: Mapping[str, Any]) -> Resume:
    history = records["optimizer_history"]
    last = _table(history[-1] if isinstance(history, list) and history else None)
    iterator = {} if setting(new, "reset_dataloader") else _table(records, "extra_state", "train_iterator")
    resets = bool(setting(new, "reset_optimizer"))
    names = {key: (_fairseq_name(saved, key), _fairseq_name(new, key)) for key in ("optimizer", "criterion")}
    epoch, is_midway = _whole(iterator.get("epoch")), bool(iterator.get("iterations_in_epoch"))
    batching = {name: setting(saved, name) for name in ("max_tokens", "batch_size")}
    return Resume(
        "fairseq",
        "fairseq would load the weights without a word, and start again from update 0 with a new optimizer",
        step=0 if resets else _whole(last.get("num_updates")),
        # Since version 2 the iterator holds the epoch that comes next.
        epochs=epoch - 1 if epoch and iterator.get("version") == 2 else None,
        asserted={key: (was, now) for key, (was, now) in names.items() if was and now},
        # Its other schedulers work the rate out again from the new flags.
        keeps_saved_rate=_fairseq_name(new, "lr_scheduler") == "reduce_lr_on_plateau",
        resets=resets,
        batching=batching if is_midway else {},
        ranks=_whole(setting(saved, "distributed_world_size")),
    )


def _lightning(records: Mapping[str, Any]) -> Resume:
    progress = _table(records, "loops", "fit_loop", "epoch_progress", "current")
    effect = "Trainer.fit(ckpt_path=...) would stop with a KeyError; it was saved with save_weights_only"
    return Resume("Lightning", effect, _whole(records.get("global_step")), _whole(progress.get("processed")))


def _trainer(state: TrainingState, files: list[str]) -> Resume:
    progress, arguments = _table(state.records, "trainer_state"), _table(state.records, "training_args")
    afresh = "the Trainer would go on from the saved step with a new optimizer and schedule, without stopping"
    lacks = [] if progress else [("trainer_state.json", "the Trainer would stop with an error")]
    if state.optimizers and "scheduler" not in state.records:
        lacks.append(("scheduler.pt", afresh))
    names = ("per_device_train_batch_size", "gradient_accumulation_steps")
    return Resume(
        "the Trainer",
        afresh,
        _whole(progress.get("global_step")),
        _whole(progress.get("epoch")),
        _whole(progress.get("max_steps")),
        tuple(lacks),
        batching={name: arguments.get(name) for name in names},
        ranks=sum(bool(re.fullmatch(r"rng_state(_\d+)?\.pth", name)) for name in files) or None,
        is_sharded=any(name.startswith("global_step") for name in files),
    )
