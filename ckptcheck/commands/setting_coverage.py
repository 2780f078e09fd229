"""Say which of a target's settings were compared, and which were not."""

from __future__ import annotations

import os
from dataclasses import replace

from ckptcheck.compare.comparison import Comparison
from ckptcheck.formats.model_config import is_own_config
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Skipped
from ckptcheck.records.log import Log
from ckptcheck.records.model import Model
from ckptcheck.records.settings import SavedConfig
from ckptcheck.records.wording import count, listing, value_text

MAX_NAMED_SETTINGS = 6


def with_saved_configs(model: Model, checkpoint: Checkpoint, log: Log) -> Model:
    """A framework that has read the checkpoint's settings itself needs no others."""
    if not model.settings or model.saved_settings is not None or is_own_config(checkpoint.settings):
        return model
    from ckptcheck.config.saved_by_run import saved_configs

    found = list(saved_configs(checkpoint, model.config_files))
    log.take(each for each in found if isinstance(each, Skipped))
    return replace(model, saved_configs=tuple(each for each in found if isinstance(each, SavedConfig)))


def log_settings(comparison: Comparison, log: Log) -> None:
    checkpoint, model = comparison.match.checkpoint, comparison.match.model
    settings = comparison.settings
    if settings is None:
        return
    # Where every tensor was compared, the question is answered without the saved settings.
    is_needed = not model.knows_every_tensor
    if comparison.compared_with_shapes:
        log.check(f"{count(comparison.compared_with_shapes, 'size')} in {model.path} against the shapes")
    own = set(map(os.path.realpath, model.config_files))
    for file in (file for file in settings.saved_in if os.path.realpath(file) in own):
        why = "it is the run's own record too, so an edit to it would not show; edit a copy"
        log.skip("setting", f"the settings in {file}", why)
    if not settings.shared:
        why = f"{checkpoint.path} saved none" + (" under these names" if checkpoint.settings else "")
        log.skip("setting", "settings that no shape shows, such as heads and activation", why, matters=False)
        if is_needed and settings.unmatched:
            log.skip("setting", listing(settings.unmatched), f"the model was not built, and {why}")
        return
    if comparison.unjudged:
        changes = [f"{c.setting} ({value_text(c.was)}, now {value_text(c.now)})" for c in comparison.unjudged]
        why = "ckptcheck cannot tell whether that changes what the model computes"
        log.skip("setting", listing(changes, MAX_NAMED_SETTINGS), why)
    saved = f"those saved in {listing(settings.saved_in)}" if settings.saved_in else "the saved ones"
    if not is_needed or not settings.unmatched:
        log.check(f"{count(settings.shared, 'setting')} of {model.path} against {saved}")
        return
    total = count(settings.of_the_model + len(settings.unmatched), "model setting")
    no_tensor = ", and no tensor" if model.tensors is None and not comparison.pairings else ""
    log.check(f"{settings.of_the_model} of {total} of {model.path}{no_tensor}")
    if model.tensors is None:
        why = f"the model was not built, and {checkpoint.path} saved no value to compare"
        log.skip("setting", listing(settings.unmatched), why)
