"""A vocabulary that is not the one whose order a spec, or a fitted copy, recorded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.target import Target
from ckptcheck.records.vocabulary import Pairing
from ckptcheck.rules.matching import Match


def rebuilt_vocabularies(
    target: Target, pairings: Sequence[Pairing], match: Match, found: Sequence[Finding]
) -> Iterator[Finding]:
    """Where the old vocabulary was found, or the size differs too, that comparison has said it all."""
    blamed = {
        key
        for finding in found
        if finding.rule == "vocab-size" and finding.severity == "error"
        for key in finding.keys
    }
    for embedding, new, old in pairings:
        if target.kept_orders.get(new.path, True) or old or not blamed.isdisjoint(embedding.axes):
            continue
        is_allowed = bool(embedding.axes) and all(map(match.allows, embedding.axes))
        yield Finding(
            "vocab-order",
            "note" if is_allowed else "error",
            f"{new.path} gives its tokens other ids than it did when {target.path} was frozen",
            new.path,
            keys=tuple(embedding.axes),
            data={"moved": None},
            effect="a checkpoint from then would load without a word, and train with tokens on others' rows",
            fixes=(
                Fix("Put the earlier vocabulary back; or pass a copy as --old-vocab to see what moved"),
                Fix("Or, if the checkpoint was trained with the new one, freeze the spec again"),
            ),
        )


def fitted_to_another(pairing: Pairing, path: str) -> Finding:
    """A warning, since the record cannot tell moved tokens from appended ones."""
    return Finding(
        "vocab-order",
        "warning",
        f"{path} was fitted to another vocabulary than {pairing.new.path}",
        path,
        keys=tuple(pairing.embedding.axes),
        data={"moved": None},
        effect="it would load without a word, and its rows may stand for other tokens",
        fixes=(
            Fix("Use the vocabulary that it was fitted to, or pass that as --old-vocab to see what moved"),
        ),
    )
