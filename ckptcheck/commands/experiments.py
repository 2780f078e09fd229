"""Find the cause of a misfit by experiment: put one changed setting back, and build the model again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ckptcheck.compare.comparison import Comparison, compare
from ckptcheck.compare.differences import DueToSettings, ShownByRebuild
from ckptcheck.compare.matching import Match, match_tensors
from ckptcheck.config.setting_values import same_value
from ckptcheck.frameworks import conventions_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.model import Experiment, Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.scripts import ScriptModel
from ckptcheck.records.settings import SettingChange, leaves

MAX_REBUILDS = 4


def with_experiments(
    checkpoint: Checkpoint, model: Model, options: DiffOptions, build: Callable[[DiffOptions], Model]
) -> Model:
    """`build` gave `model`, and is called again with options that hold a setting to put back."""
    conventions = conventions_of(checkpoint)
    match = match_tensors(conventions, model, options.allow)
    if not (model.has_run_settings and _misfits(match)):
        return model
    rebuild = model.rebuild if isinstance(model, ScriptModel) else None
    if rebuild and not rebuild.left and all(setting.origin for setting in rebuild.settings):
        return model  # The probe has traced every misfit to a flag or a config already.
    experiments = []
    for change in _suspects(compare(match))[:MAX_REBUILDS]:
        paths = _paths(change, model)
        try:
            other = build(replace(options, put_back=tuple((path, change.was) for path in paths)))
        except CannotCheck:
            continue  # The old value does not go with the other new ones.
        values = dict(leaves(other.settings))
        # A script may set it afresh from a file, and then nothing was tried.
        if not all(same_value(values.get(path), change.was) for path in paths):
            continue
        experiments.append(Experiment(change, {name: t.shape for name, t in (other.tensors or {}).items()}))
        if not _misfits(match_tensors(conventions, other, options.allow)):
            break
    return replace(model, experiments=tuple(experiments))


def _misfits(match: Match) -> bool:
    names = (*match.missing, *match.unexpected, *match.reshaped, *match.renamed)
    return not all(map(match.allows, names))


def _suspects(comparison: Comparison) -> list[SettingChange]:
    """First those that the numbers point to, and last the texts of unknown meaning."""
    circumstances = (each for error in comparison.errors for each in error.circumstances)
    guessed = [
        change
        for each in circumstances
        if isinstance(each, DueToSettings | ShownByRebuild)
        for change in each.changes
    ]
    changes = comparison.settings.changes if comparison.settings else []
    return sorted(
        (change for change in changes if _paths(change, comparison.match.model)),
        key=lambda c: (c not in guessed, not c.in_model, c.kind == "unknown", isinstance(c.was, str | float)),
    )


def _paths(change: SettingChange, model: Model) -> list[tuple[str, ...]]:
    """A setting is named by the last part of its path, and those before it that tell it from a namesake."""
    *scope, name = change.setting.split(".")
    return [
        path
        for path, value in leaves(model.settings)
        if path[-1] == name and value == change.now and set(scope) <= set(path)
    ]
