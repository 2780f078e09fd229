"""A checkpoint that the program's own loading code cannot take."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ckptcheck.jobs.load_facts import (
    BuiltOtherwise,
    EntriesAbsent,
    LoadFact,
    NoStateDict,
    PartsUnknown,
    PrefixDiffers,
    TakenForModel,
)
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, listing, shortened
from ckptcheck.rules.base import finding, to_finding

_NOTHING_LOADS = "with strict=False every weight would keep its random start, silently"


def _quoted(keys: Iterable[object], most: int = 5) -> str:
    return listing((repr(shortened(key, 40) if isinstance(key, str) else key) for key in keys), most)


def _code(fact: LoadFact) -> tuple[tuple[str, str], ...]:
    return ((f"{fact.spot.label}: {fact.spot.excerpt().text.strip()}", ""),)


def _unless_unreached(fact: LoadFact, effect: str) -> str:
    return effect if fact.is_error else f"if the run comes to that line, {effect}"


@to_finding.register
def _entries_absent(fact: EntriesAbsent) -> Finding:
    place = "".join(f"the entry {key!r} of " for key in reversed(fact.inside)) + str(fact.path)
    holds = {
        "state dict": "is a bare state dict",
        "dict": f"has only {_quoted(fact.held, 8)}" if fact.held else "is empty",
        "list": f"is a list of {count(len(fact.held), 'item')}",
        "model": "is a whole pickled model",
    }[fact.form]
    error = "TypeError" if fact.form in ("list", "model") else f"KeyError: {fact.wanted[0]!r}"
    return finding(
        fact,
        f"{fact.spot.label} reads {_quoted(fact.wanted)} from {place}, which {holds}",
        *_ways_to_entries(fact),
        data={"wanted": list(fact.wanted), "suggestion": fact.sibling},
        evidence=_code(fact),
        effect=_unless_unreached(fact, f"the script would stop with {error}"),
    )


def _ways_to_entries(fact: EntriesAbsent) -> Iterator[Fix]:
    if fact.sibling:
        yield Fix(f"Use {fact.sibling}, which has {'them' if fact.wanted[1:] else 'it'}")
    if fact.meant:
        yield Fix(f"Read {listing(f'{held!r} in place of {key!r}' for key, held in fact.meant.items())}")
    if len(fact.meant) == len(fact.wanted):
        return
    if not fact.sibling:
        yield Fix("Use a checkpoint that this script saved for resuming")
    if fact.is_about_run or fact.loads_weights:
        yield Fix(f"Or, to start from these weights alone, have the script do without {_quoted(fact.wanted)}")
    elif fact.form in ("state dict", "model"):
        weights = "its state_dict()" if fact.form == "model" else "all of it"
        yield Fix(f"Or, to start from these weights alone, pass {weights} to their model's load_state_dict")


@to_finding.register
def _taken_for_model(fact: TakenForModel) -> Finding:
    weights = f"the entry {fact.weights_at!r}" if fact.weights_at else "what was loaded"
    return finding(
        fact,
        f"{fact.spot.label} calls .{fact.method}() on a dict from {fact.path}, as if it were a model",
        Fix(f"Build the model, and pass {weights} to its load_state_dict"),
        evidence=_code(fact),
        effect=_unless_unreached(fact, "the script would stop with AttributeError"),
    )


@to_finding.register
def _no_state_dict(fact: NoStateDict) -> Finding:
    if fact.form == "model":
        holds, advice = "it is a whole pickled model", "Pass its state_dict()"
        effect = "the script would stop, as load_state_dict takes only a dict"
    else:
        holds = f"the weights are at {_quoted(fact.weights_at)}"
        advice = f"Pass its entry [{fact.weights_at[0]!r}]"
        effect = "loading would stop" if fact.is_strict or fact.form == "list" else _NOTHING_LOADS
    return finding(
        fact,
        f"{fact.spot.label} takes what it loads from {fact.path} for a state dict, but {holds}",
        Fix(f"{advice} to load_state_dict"),
        evidence=_code(fact),
        effect=_unless_unreached(fact, effect),
    )


@to_finding.register
def _prefix_differs(fact: PrefixDiffers) -> Finding:
    model, prefix = fact.model or "the model", fact.prefix
    if fact.is_in_file:
        message = f"every name in {fact.path} starts with '{prefix}', and {model} is not wrapped"
        advice = f"Take it off before loading: {{k.removeprefix('{prefix}'): v for k, v in state.items()}}"
        mapping = {name: name.removeprefix(prefix) for name in fact.keys}
    else:
        message = (
            f"no name in {fact.path} starts with '{prefix}', and {model} is wrapped for parallel training"
        )
        advice = f"Load into {model}.module"
        mapping = {name: prefix + name for name in fact.keys}
    effect = "loading would stop with missing and unexpected keys" if fact.is_strict else _NOTHING_LOADS
    return finding(
        fact,
        f"{message} at {fact.spot.label}",
        Fix(advice),
        data={"mapping": mapping},
        evidence=_code(fact),
        effect=_unless_unreached(fact, effect),
    )


@to_finding.register
def _parts_unknown(fact: PartsUnknown) -> Finding:
    rows = [
        (each.tensors[0], f"{each.owner} has {listing(each.instead, 4)}" if each.instead else "")
        for each in fact.stranded[:4]
    ]
    lenient = "with strict=False they would be dropped silently, and the code's own layers would stay random"
    return finding(
        fact,
        f"{len(fact.keys)} of the {count(fact.total, 'tensor')} in {fact.path} are under "
        f"{_quoted(each.part for each in fact.stranded)}, and the script's code has no module of such a name",
        Fix("Use the checkpoint that was made for this code, or convert the names before loading"),
        evidence=(*rows, *_code(fact)),
        effect="loading would stop with unexpected keys" if fact.is_strict else lenient,
    )


@to_finding.register
def _built_otherwise(fact: BuiltOtherwise) -> Finding:
    first = fact.changes[0]
    return finding(
        fact,
        f"{fact.built_at} builds the model with {listing(f'{c.setting} {c.now}' for c in fact.changes)}, "
        f"and the shapes in {fact.path} show {listing(str(c.was) for c in fact.changes)}",
        Fix(f"Build it with {listing(f'{c.setting}={c.was}' for c in fact.changes)}"),
        Fix("Or use the checkpoint of the size that the script builds"),
        data={"setting": first.setting, "checkpoint": first.was, "target": first.now},
        evidence=_code(fact),
        effect="loading would stop, or leave some tensors out",
    )
