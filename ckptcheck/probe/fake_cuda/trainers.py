"""Frameworks that decide by their own count of batches when an epoch ends and when to validate."""

from __future__ import annotations

from typing import Any

from ..patching import Function, after_import, around
from . import epochs
from .session import emit_once, plan
from .training import progress


def install() -> None:
    after_import("fairseq.data.iterators", _fairseq)
    after_import("lightning.pytorch.trainer.trainer", _lightning)
    after_import("pytorch_lightning.trainer.trainer", _lightning)
    after_import("transformers.trainer_callback", _transformers)


def _fairseq(iterators: Any) -> None:
    epochs.left_whole.append(lambda loader: hasattr(loader.dataset, "collater"))

    @around(iterators.GroupedIterator, "__init__")
    def group(original: Function, self: Any, iterable: Any, *args: Any, **kwargs: Any) -> None:
        original(self, iterable, *args, **kwargs)
        self._ckptcheck_batches = iterable

    @around(iterators.CountingIterator, "has_next")
    def has_next(original: Function, self: Any) -> bool:
        if not original(self):
            return False
        current = vars(self).setdefault("_ckptcheck_pass", epochs.Pass())
        current.batches = self.n
        batches = getattr(self, "_ckptcheck_batches", None)
        if batches is None:
            return not current.has_evaluated_enough()
        if current.has_trained_enough():
            # The epoch is over when the iterator below has ended too.
            self.total, batches.total = self.n, getattr(batches, "n", 0)
        return bool(original(self))


def _lightning(module: Any) -> None:
    @around(module.Trainer, "fit")
    def fit(original: Function, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        accumulation = trainer.accumulate_grad_batches
        batches = plan["epoch_steps"] * (accumulation if isinstance(accumulation, int) else 1)
        limit = trainer.limit_train_batches
        if batches and limit and (isinstance(limit, float) or limit > batches):
            emit_once("cut", kind="training")
            trainer.limit_train_batches = batches
            trainer.val_check_interval, trainer.check_val_every_n_epoch = 1.0, 1
        return original(trainer, *args, **kwargs)


def _transformers(callbacks: Any) -> None:
    @around(callbacks.DefaultFlowCallback, "on_step_end")
    def on_step_end(original: Function, self: Any, args: Any, state: Any, control: Any, **kwargs: Any) -> Any:
        control = original(self, args, state, control, **kwargs)
        if plan["epoch_steps"] and progress.steps % plan["epoch_steps"] == 0:
            evaluation = getattr(args, "eval_strategy", None) or getattr(args, "evaluation_strategy", None)
            control.should_evaluate |= evaluation == "steps"
            control.should_save |= args.save_strategy == "steps"
            control.should_log |= args.logging_strategy == "steps"
        return control
