"""What fairseq does with a checkpoint's training state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ckptcheck.conventions.resuming import Resume, SavedRun, as_count, table_at
from ckptcheck.records.settings import setting


def resume(run: SavedRun) -> Resume:
    records, saved, new = run.state.records, run.saved, run.new
    history = records["optimizer_history"]
    last = table_at(history[-1] if isinstance(history, list) and history else None)
    iterator = {} if setting(new, "reset_dataloader") else table_at(records, "extra_state", "train_iterator")
    resets = bool(setting(new, "reset_optimizer"))
    names = {key: (_component(saved, key), _component(new, key)) for key in ("optimizer", "criterion")}
    epoch, is_midway = as_count(iterator.get("epoch")), bool(iterator.get("iterations_in_epoch"))
    batching = {name: setting(saved, name) for name in ("max_tokens", "batch_size")}
    return Resume(
        "fairseq",
        "fairseq would load the weights without a word, and start again from update 0 with a new optimizer",
        step=0 if resets else as_count(last.get("num_updates")),
        # Since version 2 the iterator holds the epoch that comes next.
        epochs=epoch - 1 if epoch and iterator.get("version") == 2 else None,
        asserted={key: (was, now) for key, (was, now) in names.items() if was and now},
        # Its other schedulers work the rate out again from the new flags.
        keeps_saved_rate=_component(new, "lr_scheduler") == "reduce_lr_on_plateau",
        resets=resets,
        batching=batching if is_midway else {},
        ranks=as_count(setting(saved, "distributed_world_size")),
    )


def _component(settings: Mapping[str, Any], key: str) -> str | None:
    name = table_at(settings, key).get("_name") or setting(settings, key)
    return name if isinstance(name, str) else None
