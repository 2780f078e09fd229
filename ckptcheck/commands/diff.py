"""Will this checkpoint load into that model, and mean the same there?"""

from __future__ import annotations

from typing import NamedTuple

from ckptcheck.commands.answer import answer
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.frameworks import framework_of
from ckptcheck.frameworks.general import Framework
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.roles import TOKENLESS_ROLES
from ckptcheck.records.target import Target
from ckptcheck.records.vocabulary import Pairing
from ckptcheck.records.wording import count, listing
from ckptcheck.reports.report import Report
from ckptcheck.rules import keys
from ckptcheck.rules.dtypes import dtype_mismatches
from ckptcheck.rules.frozen_order import rebuilt_vocabularies
from ckptcheck.rules.matching import Match, match_tensors
from ckptcheck.rules.shapes import shape_mismatches
from ckptcheck.rules.vocabulary_fit import resized_embeddings
from ckptcheck.targets import load_target

# The rules for what names and dimensions leave unexplained.
TENSOR_RULES = (
    keys.one_sided_keys,
    dtype_mismatches,
    keys.forgiven_keys,
)


class Differences(NamedTuple):
    """What a comparison worked out, for whatever acts on it."""

    framework: Framework
    match: Match
    pairings: list[Pairing]


def diff(checkpoint: str | Checkpoint, target: str | Target, options: DiffOptions) -> Report:
    def check(log: Log) -> None:
        require_sound_options(options)
        old = open_checkpoint(checkpoint, options.key, log, options.values)
        before = len(log.checked)
        judged, model = sides(old, target, options, log) if isinstance(target, str) else (old, target)
        framework, match, pairings = compare(judged, model, options, log)
        if log.has_errors and isinstance(target, str) and judged is old:
            from ckptcheck.fixes.offers import for_target
            from ckptcheck.fixes.situation import Situation

            situation = Situation(framework, match, pairings, model, options, log.findings)
            log.findings[:] = for_target(situation, target)
        log.add(*framework.bystanders())
        if len(log.checked) == before and not log.has_errors:
            raise CannotCheck(f"nothing in {model.path} could be set against {old.path}")
        if not options.values:
            log.skip("NaN and infinity", "pass --values")

    return answer(check)


def sides(checkpoint: Checkpoint, target: str, options: DiffOptions, log: Log) -> tuple[Checkpoint, Target]:
    """What to compare. An adapter may be judged together with its base."""
    if options.base or "adapter_config" in checkpoint.companions:
        from ckptcheck.commands.adapters import with_base

        return with_base(checkpoint, target, options, log)
    return checkpoint, load_target(target, checkpoint, options)


def require_sound_options(options: DiffOptions) -> None:
    if options.world_size is not None and not options.resume:
        raise CannotCheck("--world-size counts the ranks that will resume; pass --resume with it")


def compare(checkpoint: Checkpoint, target: Target, options: DiffOptions, log: Log) -> Differences:
    """Explain the differences in order: names, vocabularies, other dimensions, and what is left."""
    log.take(target.remarks)
    first = len(log.findings)
    framework = framework_of(checkpoint)
    match = match_tensors(framework, target, options.allow)
    if finding := keys.nothing_loads(checkpoint, target, match):
        log.add(finding)
        return Differences(framework, match, [])
    log.add(*keys.renamed_keys(checkpoint, target, match))
    pairings = []
    if target.vocabularies:
        from ckptcheck.commands.embeddings import check_vocabularies

        pairings = check_vocabularies(framework, target, match, options.old_vocab, log)
        log.add(*rebuilt_vocabularies(target, pairings, match, log.findings[first:]))
    if target.tensors is None and target.kind in ("vocabulary", "config", "spec"):
        log.skip(
            "the other tensors", f"{target.path} does not describe them; give a class, a spec or a checkpoint"
        )
    elif target.tensors is not None:
        _compare_tensors(framework, target, match, pairings, log)
    if target.settings:
        from ckptcheck.commands.settings import check_settings

        check_settings(framework, target, match, log, first)
    log.add(*keys.allowed_keys(checkpoint, match))
    if options.values:
        from ckptcheck.commands.values import check_values_against

        check_values_against(framework, target, match, pairings, log)
    if options.resume:
        from ckptcheck.commands.resume import check_resume

        weights_fit = not any(finding.severity == "error" for finding in log.findings[first:])
        check_resume(checkpoint, target, match if weights_fit else None, options.world_size, log)
    return Differences(framework, match, pairings)


def _compare_tensors(
    framework: Framework, target: Target, match: Match, pairings: list[Pairing], log: Log
) -> None:
    checkpoint = framework.checkpoint
    explained = {axis for pairing in pairings for axis in pairing.embedding.axes.items()}
    embeddings = framework.embeddings()
    log.add(*resized_embeddings(embeddings, framework, target, match, explained))
    log.add(*shape_mismatches(checkpoint, target, match, explained))
    for rule in TENSOR_RULES:
        log.add(*rule(checkpoint, target, match))
    log.check(f"names, shapes and dtypes of {count(len(match.new), 'tensor')} in {target.path}")
    if target.partial and len(match.old) > len(match.pairs):
        log.skip(count(len(match.old) - len(match.pairs), "other tensor"), f"{target.path} is partial")
    if checkpoint.opaque:
        log.skip(listing(checkpoint.opaque), "only tensors are compared")
    if not pairings and any(embedding.role not in TOKENLESS_ROLES for embedding in embeddings):
        log.skip("token order", "the target names no vocabulary; diff against the new one as well")
