"""Compare a checkpoint with a model. Each step sees only what the earlier ones left unexplained."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ckptcheck.compare.differences import NothingLoads, Renamed
from ckptcheck.compare.dtypes import dtype_differences
from ckptcheck.compare.matching import Match
from ckptcheck.compare.names import allowed, forgiven, one_sided, sub_models
from ckptcheck.records.facts import Fact
from ckptcheck.records.frozen import Frozen
from ckptcheck.records.settings import SettingChange, SettingsComparison
from ckptcheck.records.vocabulary import Pairing

if TYPE_CHECKING:
    from ckptcheck.records.causes import Rebuild
    from ckptcheck.records.model import Model

# The steps for what names and dimensions leave unexplained.
TENSOR_STEPS = (
    one_sided,
    dtype_differences,
    forgiven,
)


class Comparison(Frozen):
    """Which tensor meets which, and each way in which the two sides differ."""

    match: Match
    pairings: Sequence[Pairing]
    differences: Sequence[Fact]
    # None where the model has no settings. `unjudged` are changes of which nothing can be said.
    settings: SettingsComparison | None = None
    unjudged: Sequence[SettingChange] = ()
    # How many of the model's sizes were compared with those that the shapes show.
    compared_with_shapes: int = 0

    @property
    def errors(self) -> list[Fact]:
        return [difference for difference in self.differences if difference.is_error]

    @property
    def met_saved_settings(self) -> bool:
        """Whether the target describes a model, and its every setting met a saved one and was judged."""
        settings = self.settings
        return bool(settings and settings.of_the_model and not settings.unmatched and not self.unjudged)

    def after(self, earlier: Sequence[Fact]) -> Comparison:
        """With what was found as the two sides were read."""
        return replace(self, differences=[*earlier, *self.differences])


def compare(match: Match, pairings: Sequence[Pairing] = (), stop_ids: Sequence[object] = ()) -> Comparison:
    """In order: names, conversions, vocabularies, other dimensions, the rest, and settings as causes."""
    checkpoint, model = match.checkpoint, match.model
    if match.loads_nothing:
        names = (*match.old, *match.missing)
        return Comparison(
            match, (), [NothingLoads(checkpoint.path, match, names, sub_models(match), keys=names)]
        )
    differences: list[Fact] = []
    if match.renamed:
        differences.append(
            Renamed(checkpoint.path, match, list(match.renamed), keys=match.stored(match.renamed))
        )
    if match.transfers:
        from ckptcheck.compare.converting import conversion_differences, is_renamed_by_peft

        differences = [*([] if is_renamed_by_peft(match) else differences), *conversion_differences(match)]
    if pairings:
        from ckptcheck.compare.vocabularies import vocabulary_differences

        differences += vocabulary_differences(match, pairings, stop_ids)
    if match.reshaped:
        from ckptcheck.compare.shapes import resized_embeddings, shape_differences

        explained = {axis for pairing in pairings for axis in pairing.embedding.axes.items()}
        differences += resized_embeddings(match, explained)
        differences += shape_differences(match, explained)
    for step in TENSOR_STEPS:
        differences += step(match)
    comparison = Comparison(match, pairings, differences)
    rebuild = _rebuild_of(model)
    if model.settings:
        comparison = _with_settings(comparison, rebuild)
    elif rebuild:
        from ckptcheck.compare.rebuilds import by_rebuild

        joined, rest, _ = by_rebuild(differences, rebuild)
        comparison = replace(comparison, differences=[*joined, *rest])
    if match.reshaped and (match.missing or match.unexpected):
        from ckptcheck.compare.shapes import as_another_size

        comparison = replace(comparison, differences=as_another_size(comparison.differences, match))
    return replace(comparison, differences=[*comparison.differences, *allowed(match)])


def _rebuild_of(model: Model) -> Rebuild | None:
    if not model.has_run_settings:
        return None
    from ckptcheck.records.scripts import ScriptModel

    return model.rebuild if isinstance(model, ScriptModel) else None


def _with_settings(comparison: Comparison, rebuild: Rebuild | None) -> Comparison:
    from ckptcheck.compare.experiments import by_experiment
    from ckptcheck.compare.setting_causes import explained_by
    from ckptcheck.compare.setting_pairs import compare_settings
    from ckptcheck.compare.settings import setting_differences

    match, model = comparison.match, comparison.match.model
    saved = match.checkpoint.settings if model.saved_settings is None else model.saved_settings
    is_built = model.knows_every_tensor and model.checkpoint is None and not model.has_run_settings
    settings = compare_settings(saved, model.settings, is_built, model.saved_configs, model.set_in)
    shown, rest, causes = by_experiment(comparison.differences, model)
    tried = [experiment.change for experiment in model.experiments]
    if rebuild:
        from ckptcheck.compare.rebuilds import by_rebuild

        joined, others, used = by_rebuild(comparison.differences, rebuild, settings.changes)
        # Putting a flag back names the cause as the user knows it, so that account stands if it is whole.
        if joined and (not shown or len(joined) + len(others) < len(shown) + len(rest)):
            shown, rest, causes = joined, others, [*used, *causes]
            tried += [change for change in used if change not in tried]
    # A setting that has been tried is no longer guessed at.
    guessed, left = explained_by(rest, [c for c in settings.changes if c not in tried], model.path)
    differences = [*shown, *guessed]
    left += [change for change in tried if change not in causes]
    explaining = [change for change in settings.changes if change not in left]
    changed, unjudged = setting_differences(left, match, explaining)
    comparison = replace(
        comparison, differences=[*differences, *changed], settings=settings, unjudged=unjudged
    )
    has_doubts = settings.unmatched or settings.saved_in
    # After an error the shapes would only repeat its cause.
    if model.tensors is None and has_doubts and not model.loader.loads_adapter and not comparison.errors:
        from ckptcheck.compare.implied_settings import compare_with_shapes

        compared, disagreeing = compare_with_shapes(match, settings.settled)
        differences = [*comparison.differences, *disagreeing]
        return replace(comparison, differences=differences, compared_with_shapes=compared)
    return comparison
