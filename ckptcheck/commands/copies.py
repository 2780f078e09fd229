"""What `fix` says of a copy, and how it checks a folder against its own config."""

from __future__ import annotations

from ckptcheck.commands.comparing import check_fit
from ckptcheck.compare.differences import Converted, ConvertedSize, SettingChanged, SizeDifference
from ckptcheck.fixes.edits import Plan
from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.frameworks.loading import load_target
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts.edits import Edited
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.source import Source


def check_against_own_config(copy: str, plan: Plan, options: DiffOptions, log: Log) -> None:
    """The loader of a model folder builds the model from the folder's config, and not from the target."""
    resized = {name for name, edit in plan.edits.items() if edit.tensor and edit.shape != edit.tensor.shape}
    is_regrouped = any(transfer.new.name != transfer.old.name for transfer in plan.transfers)
    written = read_checkpoint(Source(copy), options.key) if resized or is_regrouped else None
    if written is None or "config" not in written.companions:
        return
    config, own = (
        written.companions["config"].path,
        DiffOptions(python=options.python, model_class=options.model_class),
    )
    try:
        model = load_target(config, written, own)
    except CannotCheck as obstacle:
        log.skip("copy", f"the copy against {config}", str(obstacle))
        return
    # Whatever else is odd about the folder was so before.
    errors = check_fit(written, model, own, Log()).errors
    log.add(
        *(
            e
            for e in errors
            if isinstance(e, SizeDifference | SettingChanged) and resized.intersection(e.names)
        )
    )
    if any(isinstance(error, Converted) and not isinstance(error, ConvertedSize) for error in errors):
        why = "it builds the layers as they were before the conversion; load the copy with the target"
        log.skip("copy", f"the copy against {config}", why)
    else:
        log.check(f"the {'resized' if resized else 'converted'} tensors against {config}")


def tell(plan: Plan, log: Log) -> None:
    log.add(*(plan.notes or [Edited(None, "renamed-keys", "nothing needs to change", {}, severity="note")]))
    log.skipped += plan.skipped


def finish_dry_run(plan: Plan, out: str, opening: Log, log: Log) -> None:
    tell(plan, log)
    log.checked += opening.checked
    log.skip("copy", f"the check of {out}", "--dry-run wrote nothing", matters=False)
