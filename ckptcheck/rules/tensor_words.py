"""Phrases about tensors that several rules share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ckptcheck.compare.differences import TensorDifference, VocabularyOrder, VocabularySize
from ckptcheck.compare.matching import Match
from ckptcheck.compare.names import modules
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.vocabulary import TokenChanges
from ckptcheck.records.wording import command, evidence, listing, shape_text
from ckptcheck.rules.base import finding


def described(names: Sequence[str], side: Mapping[str, Tensor]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} tensors ({listing(modules(names, side), 2)})"


def allow_advice(names: Sequence[str], side: Mapping[str, Tensor], fate: str) -> Fix:
    globs = modules(names, side)
    flags = " ".join(command("--allow", glob) for glob in globs) if len(globs) <= 3 else "--allow GLOB"
    return Fix(f"Build the model as it was trained; or, if they are meant to {fate}, pass {flags}")


def shape_rows(match: Match, names: Sequence[str]) -> tuple[tuple[str, str], ...]:
    def remark(name: str) -> str:
        return f"{shape_text(match.old[name].shape)}, needs {shape_text(match.new[match.pairs[name]].shape)}"

    return evidence(names, remark)


def as_allowed(fact: TensorDifference, side: Mapping[str, Tensor], state: str) -> Finding:
    message = f"as --allow expects, {listing(modules(fact.names, side))} {state}"
    return finding(fact, message, effect="the training script must leave these out when it loads")


def stored_shapes(names: Sequence[str], side: Mapping[str, Tensor]) -> tuple[tuple[str, str], ...]:
    return evidence(names, lambda name: shape_text(side[name].shape))


def token_counts(changes: TokenChanges) -> dict[str, int]:
    return {"moved": len(changes.moved), "added": len(changes.added), "removed": len(changes.removed)}


def reuse_advice(fact: VocabularySize | VocabularyOrder) -> tuple[Fix, ...]:
    return () if fact.severity == "note" else fact.match.conventions.reuse_advice(fact.pairing, fact.pairings)
