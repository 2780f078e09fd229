"""Trainers that are handed a finished model, and would fetch data or shard it before anything else."""

from __future__ import annotations

from typing import Any

from ..patching import Function, after_import, around
from . import arguments, progress
from .asked import question

# With these a LightningModule may still add layers, or change what is loaded.
_LATE_HOOKS = ("setup", "configure_model", "configure_sharded_model", "on_load_checkpoint")


def install() -> None:
    for package in ("lightning.pytorch", "pytorch_lightning"):
        after_import(f"{package}.trainer.trainer", lambda module: around(module.Trainer, "fit")(_fit))
    after_import("transformers.trainer", lambda module: around(module.Trainer, "train")(_train))
    after_import("deepspeed", lambda module: around(module, "initialize")(_shard))
    after_import("torch.distributed.fsdp", _watch_fsdp)


def _fit(original: Function, trainer: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
    _note_length(trainer, "max_epochs")
    progress.note_trainer()
    homes = (getattr(getattr(model, name, None), "__module__", "lightning.") for name in _LATE_HOOKS)
    is_finished = all(home.startswith(("lightning.", "pytorch_lightning.")) for home in homes)
    if is_finished and not question["resume"] and not kwargs.get("ckpt_path"):
        progress.conclude_if_ready()
    return original(trainer, model, *args, **kwargs)


def _train(
    original: Function, trainer: Any, resume_from_checkpoint: Any = None, *args: Any, **kw: Any
) -> Any:
    _note_length(trainer.args, "num_train_epochs")
    progress.note_trainer()
    if not (question["resume"] or resume_from_checkpoint):
        progress.conclude_if_ready()
    return original(trainer, resume_from_checkpoint, *args, **kw)


def _note_length(holder: Any, epochs: str) -> None:
    for name in ("max_steps", epochs):
        if (getattr(holder, name, None) or 0) > 0:
            arguments.run = {name: getattr(holder, name)}
            return


def _watch_fsdp(module: Any) -> None:
    around(module.FullyShardedDataParallel, "__init__")(_shard)
    around(module, "fully_shard")(_shard)


def _shard(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Past this point the model has only pieces of its tensors."""
    progress.note_trainer()
    progress.conclude()
