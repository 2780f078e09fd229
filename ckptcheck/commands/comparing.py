"""Gather what a comparison needs, make it, and log what it covered. Every question about a fit asks this."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.comparison import Comparison, compare
from ckptcheck.compare.matching import match_tensors
from ckptcheck.compare.new_head import as_new_head
from ckptcheck.frameworks import conventions_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.log import Log
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.roles import TOKENLESS_ROLES
from ckptcheck.records.wording import count, listing


def check_fit(checkpoint: Checkpoint, model: Model, options: DiffOptions, log: Log) -> Comparison:
    """Its differences are for the caller to log, which may know more about them."""
    log.take([*model.remarks, *filter(None, [model.unknown_tensors])])
    if model.settings:
        from ckptcheck.commands.setting_coverage import with_saved_configs

        model = with_saved_configs(model, checkpoint, log)
    match = match_tensors(conventions_of(checkpoint), model, options.allow)
    if match.may_need_conversion:
        from ckptcheck.compare.converting import with_conversions

        match = with_conversions(match)
    if match.loads_nothing:
        return compare(match)
    if model.vocabularies:
        from ckptcheck.commands.vocabularies import pair_vocabularies, stop_ids

        comparison = compare(match, pair_vocabularies(match, options.old_vocab, log), stop_ids(checkpoint))
    else:
        comparison = compare(match)
    _log_coverage(comparison, log)
    differences = list(comparison.differences)
    if match.missing and not (options.resume or model.loader.stops_on_missing):
        differences = [as_new_head(difference) for difference in differences]
        if model.has_run_settings:
            from ckptcheck.compare.new_modules import with_new_modules
            from ckptcheck.records.scripts import ScriptModel

            if isinstance(model, ScriptModel) and model.is_loaded_leniently:
                differences = with_new_modules(differences, model.trained)
    if options.values:
        from ckptcheck.commands.values import check_values_against

        differences += check_values_against(match, comparison.pairings, log)
    if options.resume:
        from ckptcheck.commands.resume import check_resume

        weights_fit = not any(difference.is_error for difference in differences)
        differences += check_resume(match, weights_fit, options.world_size, log)
    return replace(comparison, differences=differences)


def log_what_the_target_lacks(comparison: Comparison, log: Log) -> None:
    """For a question that takes a target, where another one would close the gap."""
    match, model = comparison.match, comparison.match.model
    if match.loads_nothing:
        return
    if model.tensors is None:
        settings = comparison.settings
        # Settings that were not compared have a gap of their own.
        has_settings = bool(settings and (settings.of_the_model or settings.unmatched))
        if model.unknown_tensors is None:
            log.skip(
                "tensors",
                "the other tensors",
                f"{model.path} does not describe them; give a class, a spec or a checkpoint",
                matters=not (model.is_only_vocabularies or has_settings),
            )
        elif model.config_files and comparison.met_saved_settings:
            # A config that agrees with the saved one in every setting need not be built.
            log.accept(model.unknown_tensors)
        return
    if model.partial and len(match.old) > len(match.pairs):
        log.skip(
            "tensors", count(len(match.old) - len(match.pairs), "other tensor"), f"{model.path} is partial"
        )
    if not comparison.pairings and any(e.role not in TOKENLESS_ROLES for e in match.conventions.embeddings()):
        log.skip(
            "token-order",
            "token order",
            "the target names no vocabulary; diff against the new one as well",
            matters=False,
        )


def _log_coverage(comparison: Comparison, log: Log) -> None:
    checkpoint, model = comparison.match.checkpoint, comparison.match.model
    if model.tensors is not None:
        log.check(f"names, shapes and dtypes of {count(len(model.tensors), 'tensor')} in {model.path}")
        if checkpoint.opaque:
            log.skip("tensors", listing(checkpoint.opaque), "only tensors are compared", matters=False)
    if comparison.settings:
        from ckptcheck.commands.setting_coverage import log_settings

        log_settings(_without_those_of_the_run(comparison, log), log)


def _without_those_of_the_run(comparison: Comparison, log: Log) -> Comparison:
    """A built model answers the question, whatever else has changed among its script's flags."""
    others = [change.setting for change in comparison.unjudged if not change.in_model]
    if not (others and comparison.match.model.has_run_settings):
        return comparison
    why = "that has changed, and ckptcheck cannot tell whether the model computes something else for it"
    log.skip("setting", listing(others, 6), why, matters=False)
    return replace(comparison, unjudged=[change for change in comparison.unjudged if change.in_model])
