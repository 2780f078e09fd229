"""Tensors under other names, and tensors on one side only."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ckptcheck.frameworks.general import WRAPPERS
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.target import Target
from ckptcheck.records.wording import command, count, evidence, listing, shape_text
from ckptcheck.rules.matching import Match
from ckptcheck.rules.renaming import substitutions


def nothing_loads(checkpoint: Checkpoint, target: Target, match: Match) -> Finding | None:
    if match.pairs or (target.tensors is None and checkpoint.tensors):
        return None
    rows: tuple[tuple[str, str], ...] = ()
    if not match.old:
        message = f"{checkpoint.path} holds no weights"
    else:
        message = f"none of the checkpoint's {count(len(match.old), 'tensor')} has a place in {target.path}"
        rows = (("the checkpoint has", listing(match.old)), ("the model needs", listing(match.new)))
    others = listing(checkpoint.other_keys)
    advice = (
        f"Pick another set of weights with --key: {others}" if others else "Use this model's own checkpoint"
    )
    effect = "every weight would keep its random start"
    if target.loader.stops_on_missing:
        effect = f"loading would stop; with strict=False {effect}"
    keys = (*match.old, *match.missing)
    return Finding(
        "nothing-loads", "error", message, checkpoint.path, None, keys, {}, (Fix(advice),), rows, effect
    )


def renamed_keys(checkpoint: Checkpoint, target: Target, match: Match) -> Iterator[Finding]:
    if not match.renamed:
        return
    edits = _edits(match.renamed)
    total = count(len(match.renamed), "tensor")
    share = "nothing" if len(match.renamed) == len(match.pairs) else "none of these"
    effect = f"{share} would be loaded, without an error"
    if target.loader.stops_on_missing:
        effect = (
            f"loading would stop with missing and unexpected keys; with strict=False {share} would be loaded"
        )
    yield Finding(
        "renamed-keys",
        "error",
        f"the checkpoint has {total} under other names: {listing(edits, 2)}",
        checkpoint.path,
        keys=tuple(target.stored_names.get(name, name) for name in match.renamed),
        data={"mapping": {target.stored_names.get(name, name): new for name, new in match.renamed.items()}},
        evidence=evidence(list(match.renamed), lambda name: f"-> {match.renamed[name]}"),
        effect=effect,
        fixes=(Fix("Rename the keys before loading; data.mapping in the JSON report lists each one"),),
    )


def one_sided_keys(checkpoint: Checkpoint, target: Target, match: Match) -> Iterator[Finding]:
    loader = target.loader
    if missing := [name for name in match.missing if not match.allows(name)]:
        yield Finding(
            "missing-keys",
            "error",
            f"the checkpoint lacks {_described(missing, match.new)}, which {target.path} needs",
            checkpoint.path,
            keys=tuple(missing),
            evidence=evidence(missing, lambda name: shape_text(match.new[name].shape)),
            effect="loading would stop with missing keys; with strict=False they keep their random start"
            if loader.stops_on_missing
            else f"{loader.name} would leave them random and carry on",
            fixes=(_allow_advice(missing, match.new, "start untrained"),),
        )
    if unexpected := [name for name in match.unexpected if not match.allows(name)]:
        yield Finding(
            "unexpected-keys",
            "error",
            f"the checkpoint has {_described(unexpected, match.old)}, for which {target.path} has no place",
            checkpoint.path,
            keys=tuple(target.stored_names.get(name, name) for name in unexpected),
            evidence=evidence(unexpected, lambda name: shape_text(match.old[name].shape)),
            effect="loading would stop with unexpected keys; with strict=False what they learned is lost"
            if loader.stops_on_unexpected
            else f"{loader.name} would drop them and carry on",
            fixes=(_allow_advice(unexpected, match.old, "be left behind"),),
        )


def forgiven_keys(checkpoint: Checkpoint, target: Target, match: Match) -> Iterator[Finding]:
    if match.dropped:
        message = (
            f"{target.loader.name} drops {_described(match.dropped, match.old)}, which the model does not use"
        )
        yield Finding("unexpected-keys", "note", message, checkpoint.path, keys=tuple(match.dropped))
    if match.supplied:
        message = f"the checkpoint lacks {_described(match.supplied, match.new)}, which loading fills in"
        yield Finding("missing-keys", "note", message, checkpoint.path, keys=tuple(match.supplied))


def allowed_keys(checkpoint: Checkpoint, match: Match) -> Iterator[Finding]:
    """What `--allow` excuses, and the globs that excuse nothing."""
    if not match.globs:
        return
    kinds = (
        ("missing-keys", match.missing, match.new, "is absent from the checkpoint"),
        ("unexpected-keys", match.unexpected, match.old, "has no place in the model"),
        ("shape-mismatch", match.reshaped, match.old, "has another shape"),
    )
    for rule, names, side, state in kinds:
        if allowed := [name for name in names if match.allows(name)]:
            message = f"as --allow expects, {listing(modules(allowed, side))} {state}"
            effect = "the training script must leave these out when it loads"
            yield Finding(rule, "note", message, checkpoint.path, keys=tuple(allowed), effect=effect)
    for glob in match.globs:
        alone = Match(match.old, match.new, globs=[glob])
        if not any(map(alone.allows, (*match.old, *match.new))):
            yield Finding("missing-keys", "note", f"--allow '{glob}' matches no tensor on either side")


def modules(names: Sequence[str], side: Mapping[str, Tensor]) -> list[str]:
    """The fewest globs that cover exactly these names among the tensors of their side."""
    chosen = set(names)
    shared = {prefix for name in side if name not in chosen for prefix in _prefixes(name)}
    globs = (next((f"{p}*" for p in _prefixes(name) if p not in shared), name) for name in names)
    return list(dict.fromkeys(globs))


def _prefixes(name: str) -> Iterator[str]:
    at = name.find(".")
    while at >= 0:
        yield name[: at + 1]
        at = name.find(".", at + 1)


def _described(names: Sequence[str], side: Mapping[str, Tensor]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} tensors ({listing(modules(names, side), 2)})"


def _allow_advice(names: Sequence[str], side: Mapping[str, Tensor], fate: str) -> Fix:
    globs = modules(names, side)
    flags = " ".join(command("--allow", glob) for glob in globs) if len(globs) <= 3 else "--allow GLOB"
    return Fix(f"Build the model as it was trained; or, if they are meant to {fate}, pass {flags}")


def _edits(renamed: Mapping[str, str]) -> list[str]:
    """Each distinct edit in words, commonest first."""
    return [_edit_text(*edit) for edit, _ in Counter(substitutions(renamed)).most_common()]


def _edit_text(was: str, now: str) -> str:
    wrapper = WRAPPERS.get(was or now)
    origin = f" (from {wrapper})" if wrapper else ""
    if not now:
        return f"an extra '{was}.'{origin}"
    return f"'{was}' where the model has '{now}'" if was else f"no '{now}.'{origin}"
