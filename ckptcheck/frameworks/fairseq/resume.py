"""What fairseq does with a checkpoint's training state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.conventions.resuming import Resume, SavedRun, as_count, table_at
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.trainers import ResumeRefused
from ckptcheck.records.settings import setting

# The class that each switch wraps the optimizer in. The first that is set decides.
_WRAPPERS = {
    "memory_efficient_fp16": "MemoryEfficientFP16Optimizer",
    "memory_efficient_bf16": "MemoryEfficientFP16Optimizer",
    "amp": "AMPOptimizer",
    "fp16": "FP16Optimizer",
    "bf16": "FP16Optimizer",
}
# These read the best loss from a schedule's state, which `fixed` and `manual` do not save.
_READ_BEST_LOSS = (
    *("inverse_sqrt", "cosine", "polynomial_decay", "triangular"),
    *("tri_stage", "step", "reduce_lr_on_plateau"),
)


def resume(run: SavedRun) -> Resume:
    records, saved, new = run.state.records, run.saved, run.new
    history = records["optimizer_history"]
    last = table_at(history[-1] if isinstance(history, list) and history else None)
    iterator = {} if setting(new, "reset_dataloader") else table_at(records, "extra_state", "train_iterator")
    resets = bool(setting(new, "reset_optimizer"))
    names = {key: (_component(saved, key), _component(new, key)) for key in ("optimizer", "criterion")}
    epoch, is_midway = as_count(iterator.get("epoch")), bool(iterator.get("iterations_in_epoch"))
    batching = {name: setting(saved, name) for name in ("max_tokens", "batch_size")}
    of_optimizer = () if resets else (*_other_wrapper(last, saved, new), *_other_schedule(last, saved, new))
    refusals = (*of_optimizer, *_without_average(table_at(records, "extra_state"), new))
    return Resume(
        "fairseq",
        "fairseq would load the weights silently, and start again from update 0 with a new optimizer",
        step=0 if resets else as_count(last.get("num_updates")),
        # Since version 2 the iterator holds the epoch that comes next.
        epochs=epoch - 1 if epoch and iterator.get("version") == 2 else None,
        asserted={key: (was, now) for key, (was, now) in names.items() if was and now},
        # Its other schedulers work the rate out again from the new flags.
        keeps_saved_rate=_component(new, "lr_scheduler") == "reduce_lr_on_plateau",
        resets=resets,
        batching=batching if is_midway else {},
        ranks=as_count(setting(saved, "distributed_world_size")),
        refusals=refusals[:1],
    )


def _other_wrapper(
    last: Mapping[str, Any], saved: Mapping[str, Any], new: Mapping[str, Any]
) -> Iterator[Fact]:
    was = last.get("optimizer_name")
    # Sharded training and BMUF choose the class in their own way.
    if not isinstance(was, str) or setting(new, "ddp_backend") == "fully_sharded" or setting(new, "use_bmuf"):
        return
    before, now = (next((name for name in _WRAPPERS if setting(side, name)), None) for side in (saved, new))
    if now and _WRAPPERS[now] != was:
        cause = f"{_flag(now)} makes it {_WRAPPERS[now]}"
    elif not now and before and was in _WRAPPERS.values() and setting(new, "fp16") is False:
        cause = f"the new run lacks {_flag(before)}"
    else:
        return
    keep = f"Keep {_flag(before)}, as the saved run had it" if before else f"Drop {_flag(now or '')}"
    yield ResumeRefused(
        None,
        f"the saved optimizer is {was}, and {cause}",
        "fairseq would stop with an AssertionError",
        (keep, "Or pass --reset-optimizer, which starts again from update 0"),
    )


def _other_schedule(
    last: Mapping[str, Any], saved: Mapping[str, Any], new: Mapping[str, Any]
) -> Iterator[Fact]:
    was, now = _component(saved, "lr_scheduler"), _component(new, "lr_scheduler")
    state = table_at(last, "lr_scheduler_state")
    if now in _READ_BEST_LOSS and state and "best" not in state and not setting(new, "reset_lr_scheduler"):
        yield ResumeRefused(
            None,
            f"the saved state of the schedule {was or 'that it had'} lacks the best loss, which {now} reads",
            "fairseq would stop with a KeyError",
            ("Pass --reset-lr-scheduler",),
        )


def _without_average(extra: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Fact]:
    """It means to start the average from the weights, but has dropped them from the state by then."""
    if setting(new, "store_ema") and extra and "ema" not in extra:
        yield ResumeRefused(
            None,
            "the new run has --store-ema, and the checkpoint holds no average of the weights",
            "fairseq would stop with a KeyError",
            ("Drop --store-ema",),
        )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _component(settings: Mapping[str, Any], key: str) -> str | None:
    name = table_at(settings, key).get("_name") or setting(settings, key)
    return name if isinstance(name, str) else None
