"""What `fix` says of a copy, and how it checks a folder against its own config."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.commands.comparing import check_fit
from ckptcheck.compare.comparison import Comparison
from ckptcheck.compare.differences import (
    Converted,
    ConvertedSize,
    SettingChanged,
    SizeDifference,
    VocabularySize,
)
from ckptcheck.compare.matching import Match
from ckptcheck.fixes.edits import Plan
from ckptcheck.fixes.fitting import order_gap
from ckptcheck.fixes.request import FixRequest
from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.formats.model_config import is_model_config
from ckptcheck.frameworks.loading import load_target
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.edits import Assumed, Edited, ProofOffer
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions, SameOptions, flags_of
from ckptcheck.records.source import Source
from ckptcheck.records.wording import path_word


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


def account_for_growth(tables: set[str], checked: Comparison, plan: Plan, log: Log) -> None:
    """The check of the copy does not know that these tables were just given rows for the data."""
    for place, fact in enumerate(log.facts):
        if isinstance(fact, VocabularySize) and fact.outcome == "padding" and tables.intersection(fact.names):
            log.facts[place] = replace(fact, outcome="grown")
    # Where it found no old vocabulary for a table, it has listed the gap that the plan has too.
    if any(gap.code == "token-order" and gap.matters for gap in log.skipped):
        listed = [order_gap(pairing.embedding.axes) for pairing in checked.pairings if pairing.old is None]
        plan.skipped[:] = [gap for gap in plan.skipped if gap not in listed]


def tell(plan: Plan, log: Log) -> None:
    log.add(*(plan.notes or [Edited(None, "renamed-keys", "nothing needs to change", {}, severity="note")]))
    log.skipped += plan.skipped


def finish_dry_run(plan: Plan, out: str, opening: Log, log: Log) -> None:
    tell(plan, log)
    log.checked += opening.checked
    log.skip("copy", f"the check of {out}", "--dry-run wrote nothing", matters=False)


def offer_proof(plan: Plan, match: Match, request: FixRequest) -> None:
    """After the last safe conversion that rests on an assumption. A lossy one changes the outputs anyway."""
    places = [place for place, note in enumerate(plan.notes) if _is_assumed(note)]
    changes_outputs = any(edit.fresh or edit.rows for edit in plan.edits.values()) or any(
        each.loss for transfer in plan.transfers for each in transfer.conversions
    )
    if not places or changes_outputs:
        return
    old, model, options = match.checkpoint, match.model, request.options
    # LoRA layers that were left in are no part of what the config builds.
    is_wrapped = any("lora_" in name for name in old.tensors)
    builds_itself = "config" in old.companions and is_model_config(old.settings) and not is_wrapped
    can_be_built = not model.is_spec and (model.checkpoint is None or bool(model.built_with))
    same = SameOptions(
        old_key=options.key,
        outputs=True,
        new_model=request.target if can_be_built else None,
        new_arguments=options.arguments,
        python=options.python,
        model_class=options.model_class,
        flags=options.flags,
    )
    lacks = [
        flag
        for flag, is_known in (("--old-model", builds_itself), ("--new-model", can_be_built))
        if not is_known
    ]
    if not builds_itself and not is_model_config(model.settings):
        lacks.append("--input")
    words = ["ckptcheck", "same", path_word(old.path), path_word(request.out), *flags_of(same)]
    plan.notes[places[-1]] = plan.notes[places[-1]].given(ProofOffer(words, lacks))


def _is_assumed(note: Fact) -> bool:
    return any(isinstance(each, Assumed) and each.assumptions for each in note.circumstances)
