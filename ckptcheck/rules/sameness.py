"""A copy whose numbers are not those of its original."""

from __future__ import annotations

from collections.abc import Callable

from ckptcheck.compare.same import facts
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.sameness import TensorPair
from ckptcheck.records.wording import command, count, evidence, listing, shape_text
from ckptcheck.rules.base import finding, to_finding

_NOT_THE_SAME = "the copy is not the same model"


@to_finding.register
def _changed(fact: facts.NumbersChanged) -> Finding:
    message = f"{_subject(fact, 'has', 'have')} other values in {fact.new.path} than in {fact.old.path}"
    shares = {None if pair.share is None else round(pair.share, 1) for pair in fact.pairs}
    if shares == {0}:
        message = (
            f"{_subject(fact, 'is', 'are')} still the base's in {fact.new.path}, without the adapter's update"
        )
    elif len(shares) == 1 and None not in shares:
        message = (
            f"{_subject(fact, 'is', 'are')} merged in {fact.new.path} at another scale than the adapter's"
        )
    return _told(fact, "changed", message, lambda pair: _how_far(fact, pair), _NOT_THE_SAME)


@to_finding.register
def _lost(fact: facts.NumbersLost) -> Finding:
    message = f"the values of {_subject(fact)} in {fact.old.path} are nowhere in {fact.new.path}"
    effect = "a loader would stop, or leave what they stood for as it was built"
    return _told(fact, "lost", message, lambda pair: shape_text(fact.old.tensors[pair.old[0]].shape), effect)


@to_finding.register
def _added(fact: facts.NumbersAdded) -> Finding:
    message = f"the values of {_subject(fact)} in {fact.new.path} do not come from {fact.old.path}"
    return _told(
        fact, "new", message, lambda pair: shape_text(fact.new.tensors[pair.new[0]].shape), _NOT_THE_SAME
    )


@to_finding.register
def _misplaced(fact: facts.NumbersMisplaced) -> Finding:
    message = f"the values of {_subject(fact)} are under another tensor's name in {fact.new.path}"
    effect = "they would load silently, into the wrong places"
    return _told(fact, "misplaced", message, lambda pair: f"holds what was {pair.old[0]}", effect)


@to_finding.register
def _relaid(fact: facts.LayoutChanged) -> Finding:
    hows = listing(dict.fromkeys(pair.how for pair in fact.pairs))
    message = f"{_subject(fact, 'is', 'are')} {hows} in {fact.new.path}, under the same name and config"
    effect = "the same code will read the new layout as if it were the old one"
    return _told(fact, "layout", message, lambda pair: ", ".join((pair.how, *pair.also)), effect)


@to_finding.register
def _allowed(fact: facts.NumbersAllowed) -> Finding:
    message = f"as --allow expects, {_subject(fact, 'differs', 'differ')}"
    return finding(fact, message, data={"state": "allowed"})


def _told(
    fact: facts.CopyDifference, state: str, message: str, remark: Callable[[TensorPair], str], effect: str
) -> Finding:
    pairs = {_name(pair): pair for pair in fact.pairs}
    flag = command("--allow", *pairs) if len(pairs) == 1 else "--allow GLOB"
    advice = Fix(f"Correct the conversion and make the copy again; or, if this is meant, pass {flag}")
    rows = evidence(list(pairs), lambda name: remark(pairs[name]))
    return finding(fact, message, advice, data={"state": state}, evidence=rows, effect=effect)


def _name(pair: TensorPair) -> str:
    return (pair.new or pair.old)[0]


def _subject(fact: facts.CopyDifference, singular: str = "", plural: str = "") -> str:
    if len(fact.pairs) == 1:
        return f"{_name(fact.pairs[0])} {singular}".rstrip()
    return f"{count(len(fact.pairs), 'tensor')} {plural}".rstrip()


def _how_far(fact: facts.CopyDifference, pair: TensorPair) -> str:
    before, after = fact.old.tensors[pair.old[0]], fact.new.tensors[pair.new[0]]
    source = "" if pair.old == pair.new else f" from {pair.old[0]}"
    if pair.share is not None:
        return f"holds {round(pair.share, 2) + 0:g} times the update"
    if before.shape != after.shape:
        return f"{shape_text(after.shape)}, was {shape_text(before.shape)}{source}"
    if pair.distance is None or pair.distance.relative is None:
        return f"differs{source}, in values that are not finite" if pair.distance else f"differs{source}"
    return f"moved{source} by {100 * pair.distance.relative:.3g}% of its norm"
