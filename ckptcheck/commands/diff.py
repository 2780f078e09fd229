"""Will this checkpoint load into that model, and mean the same there?"""

from __future__ import annotations

from ckptcheck.commands.answer import answer
from ckptcheck.commands.comparing import check_fit, log_what_the_target_lacks
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.frameworks.loading import load_target
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.log import Log
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.reports.report import Report


def diff(checkpoint: str | Checkpoint, target: str | Model, options: DiffOptions) -> Report:
    def check(log: Log) -> None:
        require_sound_options(options)
        old = open_checkpoint(checkpoint, options.key, log, options.values)
        before = len(log.checked)
        judged, model = sides(old, target, options, log) if isinstance(target, str) else (old, target)
        comparison = check_fit(judged, model, options, log)
        log_what_the_target_lacks(comparison, log)
        if comparison.errors and isinstance(target, str) and judged is old:
            from ckptcheck.commands.offers import with_offers
            from ckptcheck.fixes.request import FixRequest

            log.add(
                *with_offers(comparison.differences, comparison.after(log.facts), FixRequest(target, options))
            )
        else:
            log.add(*comparison.differences)
        log.add(*comparison.match.conventions.shadowing_checkpoints())
        if len(log.checked) == before and not log.has_errors:
            raise CannotCheck(f"nothing in {model.path} could be set against {old.path}")
        if not options.values:
            log.skip("values", "NaN and infinity", "pass --values", matters=False)

    return answer(check)


def sides(checkpoint: Checkpoint, target: str, options: DiffOptions, log: Log) -> tuple[Checkpoint, Model]:
    """What to compare. An adapter may be judged together with its base."""
    if options.base or "adapter_config" in checkpoint.companions:
        from ckptcheck.commands.adapters import with_base

        return with_base(checkpoint, target, options, log)
    return checkpoint, load_target(target, checkpoint, options)


def require_sound_options(options: DiffOptions) -> None:
    if options.world_size is not None and not options.resume:
        raise CannotCheck("--world-size counts the ranks that will resume; pass --resume with it")
