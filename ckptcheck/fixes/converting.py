"""Plan the conversions that a comparison found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ckptcheck.compare.matching import Match
from ckptcheck.conversions.base import Conversion, LoraSettings, Transfer, Unconvertible
from ckptcheck.conversions.formulas import unchanged
from ckptcheck.conversions.lora import MERGE
from ckptcheck.conversions.lora_config import CONFIG_NAME
from ckptcheck.fixes.edits import Edit, Plan
from ckptcheck.formats.checkpoints.parts import read_table
from ckptcheck.records.checkpoint import READABLE_LAYOUTS
from ckptcheck.records.errors import Fault
from ckptcheck.records.facts.edits import Assumed
from ckptcheck.records.settings import SettingChange, leaves
from ckptcheck.records.wording import count, listing

# For each stored tensor that a conversion takes, the tensors that stand in its place.
Replacements = dict[str, dict[str, Edit]]


def plan_conversions(match: Match, plan: Plan, scale: float | None) -> Replacements:
    lora = LoraSettings(None, scale)
    if merges := [transfer for transfer in match.transfers if MERGE in transfer.conversions]:
        _require_untied(merges, match, plan)
        config = match.checkpoint.folder.child(CONFIG_NAME)
        try:
            lora = LoraSettings(read_table(config) if config.is_file() else None, scale)
        except Fault as fault:
            plan.left.append(fault.fact)
            return {}
    return convert(match.transfers, plan, lora)


def convert(transfers: Sequence[Transfer], plan: Plan, lora: LoraSettings) -> Replacements:
    made: Replacements = {}
    refusals: dict[tuple[str, str], list[str]] = {}
    for transfer in transfers:
        try:
            made |= _edits(transfer, plan, lora)
        except Unconvertible as obstacle:
            refusals.setdefault((str(obstacle), obstacle.advice), []).append(transfer.old.name)
    for (why, advice), names in refusals.items():
        rule = "shape-mismatch" if not any(each.regroups for each in transfers) else "renamed-keys"
        plan.refuse(rule, f"{listing(names, 2)} cannot be converted: {why}", names, advice)
    if refusals:
        return {}
    for transfer in transfers:
        absorbed = {name: tensor for name, tensor in transfer.old.stored().items() if not made[name]}
        plan.dropped |= {plan.edits[name].stored or name: tensor for name, tensor in absorbed.items()}
    plan.transfers = transfers
    _tell(transfers, plan)
    return made


def settings_after(transfers: Sequence[Transfer], saved: Mapping[str, Any]) -> Iterator[SettingChange]:
    """The saved settings that state a size which a conversion changed."""
    updates = [each.adaptation.setting for each in transfers if each.adaptation and each.adaptation.setting]
    for path, was in leaves(saved) if updates else ():
        values = {update(path[-1].lower(), was) for update in updates} - {was} if type(was) is int else ()
        if len(values) == 1:
            yield SettingChange(".".join(path), path[-1], "size", was, next(iter(values)))


def _edits(transfer: Transfer, plan: Plan, lora: LoraSettings) -> Replacements:
    stored = transfer.old.stored()
    if any(tensor.layout not in READABLE_LAYOUTS for tensor in stored.values()):
        raise Unconvertible("the numbers are not stored plainly", "Save dense tensors that have values")
    if any(plan.edits[name].rows for name in stored):
        raise Unconvertible(
            "the rows must move to another vocabulary as well",
            "Fix it in two steps: against the model with its old vocabulary, and then against the new one",
        )
    first = plan.edits[transfer.old.name]
    edits = {}
    for name, values in transfer.results(lora).items():
        edits[name] = first._replace(shape=values.shape, formula=unchanged(values), transfer=transfer)
    return {name: edits if name == transfer.old.name else {} for name in stored}


def _require_untied(merges: Sequence[Transfer], match: Match, plan: Plan) -> None:
    sharing = Counter(tensor.identity for tensor in match.new.values() if tensor.identity)
    tied = {name for tie in match.model.ties for name in tie}
    names = [e.old.name for e in merges if e.new.name in tied or sharing[e.new.tensor.identity or ()] > 1]
    if names:
        obstacle = f"the model ties {listing(names)} to a tensor that merging would leave different"
        plan.refuse("renamed-keys", obstacle, names, "Build the model untied")


def _tell(transfers: Sequence[Transfer], plan: Plan) -> None:
    groups: dict[tuple[str, object], tuple[list[Conversion], dict[str, Transfer]]] = {}
    for transfer in transfers:
        for conversion in transfer.conversions:
            conversions, members = groups.setdefault((conversion.change, conversion.loss), ([], {}))
            conversions += [] if conversion in conversions else [conversion]
            members[transfer.old.name] = transfer
    for conversions, members in groups.values():
        first, names = conversions[0], list(members)
        rule = "renamed-keys" if any(each.regroups for each in members.values()) else "shape-mismatch"
        subject = names[0] if len(names) == 1 else f"{count(len(names), 'tensor')}, such as {names[0]}"
        keys = (name for transfer in members.values() for name in transfer.old.stored())
        plan.tell(rule, f"{first.change} {subject}", keys, {first.loss: len(names)} if first.loss else {})
        assumptions = [each.assumption for each in conversions if each.assumption]
        plan.notes[-1] = plan.notes[-1].given(Assumed(first.kind, assumptions))
