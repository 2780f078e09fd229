"""Say which of a target's settings were compared, and which were not."""

from __future__ import annotations

from collections.abc import Sequence

from ckptcheck.compare.comparison import Comparison
from ckptcheck.records.log import Log
from ckptcheck.records.wording import count, listing, value_text

MAX_NAMED_SETTINGS = 6


def log_settings(comparison: Comparison, log: Log) -> None:
    checkpoint, model = comparison.match.checkpoint, comparison.match.model
    settings = comparison.settings
    if settings is None:
        return
    # Where every tensor was compared, the question is answered without the saved settings.
    is_needed = not model.knows_every_tensor
    if not settings.shared:
        why = "saved none under these names" if checkpoint.settings else "saved none"
        what = "settings that no shape shows, such as heads and activation"
        log.skip("setting", what, f"{checkpoint.path} {why}", matters=is_needed and bool(settings.unmatched))
        return
    if comparison.unjudged:
        changes = [f"{c.setting} ({value_text(c.was)}, now {value_text(c.now)})" for c in comparison.unjudged]
        why = "ckptcheck cannot tell whether that changes what the model computes"
        log.skip("setting", listing(changes, MAX_NAMED_SETTINGS), why)
    if not is_needed or not settings.unmatched:
        log.check(f"{count(settings.shared, 'setting')} of {model.path} against the saved ones")
        return
    total = count(settings.of_the_model + len(settings.unmatched), "model setting")
    no_tensor = ", and no tensor" if model.tensors is None and not comparison.pairings else ""
    log.check(f"{settings.of_the_model} of {total} of {model.path}{no_tensor}")
    if model.tensors is None:
        why = f"the model was not built, and {checkpoint.path} saved no value to compare"
        log.skip("setting", _named(settings.unmatched), why)


def _named(settings: Sequence[str]) -> str:
    return listing(settings, MAX_NAMED_SETTINGS if len(settings) <= MAX_NAMED_SETTINGS else 3)
