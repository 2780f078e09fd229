"""Will this checkpoint load into that model, and mean the same there?"""

from __future__ import annotations

from functools import partial

from ckptcheck.commands.answer import answer
from ckptcheck.commands.comparing import check_fit, log_what_the_target_lacks
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.frameworks.loading import load_target
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.log import Log
from ckptcheck.records.model import Model
from ckptcheck.records.options import COMMAND_TARGET, DiffOptions
from ckptcheck.records.wording import command, path_word
from ckptcheck.reports.report import Report


def diff(checkpoint: str | Checkpoint, target: str | Model | None, options: DiffOptions) -> Report:
    """Without a target, it is the command in `options.flags`, or else the one that the checkpoint names."""

    def check(log: Log) -> None:
        require_sound_options(options)
        old = open_checkpoint(checkpoint, options.key, log, options.values)
        before = len(log.checked)
        named = target or _own_target(old, options)
        judged, model = sides(old, named, options, log) if isinstance(named, str) else (old, named)
        if model.has_run_settings and isinstance(named, str):
            from ckptcheck.commands.experiments import with_experiments

            model = with_experiments(judged, model, options, partial(load_target, named, judged))
        comparison = check_fit(judged, model, options, log)
        log_what_the_target_lacks(comparison, log)
        if comparison.errors and isinstance(named, str) and judged is old:
            from ckptcheck.commands.offers import with_offers
            from ckptcheck.fixes.request import FixRequest

            log.add(
                *with_offers(comparison.differences, comparison.after(log.facts), FixRequest(named, options))
            )
        else:
            log.add(*comparison.differences)
        log.add(*comparison.match.conventions.shadowing_checkpoints())
        if len(log.checked) == before and not log.has_errors:
            raise CannotCheck(
                f"nothing in {model.path} could be compared with {old.path}{_way_on(old, model)}"
            )
        if not options.values:
            log.skip("values", "NaN and infinity", "pass --values", matters=False)

    return answer(check)


def _way_on(checkpoint: Checkpoint, model: Model) -> str:
    if not model.config_files or model.tensors is not None:
        return ""
    build = command("ckptcheck", "diff", path_word(checkpoint.path), "--build", "--")
    return f"; to build the model, put the training command after {build}"


def _own_target(checkpoint: Checkpoint, options: DiffOptions) -> str | Model:
    if options.names_command:
        return COMMAND_TARGET
    companions = checkpoint.companions
    if "adapter_config" in companions:
        return companions["adapter_config"].path
    if "config" in companions and companions["config"].name == "config.json":
        return checkpoint.path if checkpoint.source.is_dir() else companions["config"].path
    if options.resume and "trainer_state" in companions:
        from ckptcheck.config.flags import training_flags

        return Model(checkpoint.path, run=training_flags(options.flags)[0])
    raise CannotCheck(
        f"{checkpoint.path} does not name its model, as a model folder or an adapter does; "
        "give a TARGET, or the training command as in --build -- python train.py"
    )


def sides(checkpoint: Checkpoint, target: str, options: DiffOptions, log: Log) -> tuple[Checkpoint, Model]:
    """What to compare. An adapter may be judged together with its base."""
    if options.base or "adapter_config" in checkpoint.companions:
        from ckptcheck.commands.adapters import with_base

        return with_base(checkpoint, target, options, log)
    return checkpoint, load_target(target, checkpoint, options)


def require_sound_options(options: DiffOptions) -> None:
    if options.world_size is not None and not options.resume:
        raise CannotCheck("--world-size counts the ranks that will resume; pass --resume with it")
