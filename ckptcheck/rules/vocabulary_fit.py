"""An embedding sized for another vocabulary, or whose rows would stand for other tokens."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ckptcheck.frameworks.general import Framework
from ckptcheck.records.facts import Severity
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.roles import TOKENLESS_ROLES, WORD_ROLES
from ckptcheck.records.target import Target
from ckptcheck.records.vocabulary import Embedding, Pairing, Vocabulary
from ckptcheck.records.wording import count, evidence, shape_text
from ckptcheck.rules.matching import Match
from ckptcheck.rules.shapes import Axis, changed_axes, shape_rows

# Code often adds a few rows of its own: padding, unknown, start and end.
MAX_SPARE_ROWS = 4
_ROUND_SIZES = (8, 64, 128)


class Changes(NamedTuple):
    """How a new vocabulary differs from the old one."""

    moved: list[str]
    added: list[str]
    removed: list[str]
    # New tokens whose id belonged to a token that is gone.
    usurping: list[str]


def changes_between(old: Vocabulary, new: Vocabulary) -> Changes:
    if old.ids == new.ids:
        return Changes([], [], [], [])
    moved = [token for token, index in new.ids.items() if old.ids.get(token, index) != index]
    added = [token for token in new.ids if token not in old.ids and token not in new.fillers]
    removed = [token for token in old.ids if token not in new.ids and token not in old.fillers]
    vacated = {old.ids[token] for token in removed}
    if new.fillers.issuperset(moved):
        moved = []
    return Changes(moved, added, removed, [token for token in added if new.ids[token] in vacated])


def rows_needed(pairing: Pairing, framework: Framework, match: Match) -> int:
    """The rows that the new model has, or will have once it is built from the new vocabulary."""
    embedding, new, old = pairing
    for name, axis in embedding.axes.items():
        if name in match.pairs and axis < len(shape := match.new[match.pairs[name]].shape):
            return shape[axis] if match.new[match.pairs[name]].layout != "lazy" else embedding.rows
    if new.allows_padding or (framework.allows_padding and embedding.role != "labels"):
        return max(new.size, embedding.rows)
    if old is None or framework.knows_added_rows:
        return new.size
    # Whatever the code added to the old vocabulary, it adds to the new one.
    return new.size + embedding.rows - old.size


def vocabulary_fit(
    pairing: Pairing, pairings: Sequence[Pairing], framework: Framework, match: Match
) -> Iterator[Finding]:
    """At most one finding for each vocabulary: its size if that differs, or else its order."""
    embedding, new, old = pairing
    needed = max(rows_needed(pairing, framework, match), new.size)
    changes = changes_between(old, new) if old else None
    is_allowed = bool(embedding.axes) and all(map(match.allows, embedding.axes))
    if needed != embedding.rows:
        finding = _size_finding(pairing, needed, changes, framework, match)
    elif old and changes and (changes.moved or changes.usurping):
        finding = _order_finding(pairing, old, changes, framework)
    elif changes and changes.added:
        message = (
            f"{new.path} adds {count(len(changes.added), 'token')}, whose rows exist but were never trained"
        )
        yield Finding("vocab-size", "note", message, new.path, data={"checkpoint": needed, "target": needed})
        return
    else:
        return
    if is_allowed or finding.severity == "note":
        yield replace(finding, severity="note")
    else:
        yield replace(finding, fixes=framework.reuse_advice(pairing, pairings))


def resized_embeddings(
    embeddings: Sequence[Embedding], framework: Framework, target: Target, match: Match, explained: set[Axis]
) -> Iterator[Finding]:
    """Where the target has tensors and no vocabulary to name. Adds what it explains to `explained`."""
    changes = changed_axes(match)
    change_at = {axis: change for change, axes in changes.items() for axis in axes}
    claimed = {axis for embedding in embeddings for axis in embedding.axes.items()}
    resized: dict[tuple[int, int], list[Embedding]] = {}
    for embedding in embeddings:
        first = next(iter(embedding.axes.items()), ("", 0))
        if embedding.role not in TOKENLESS_ROLES and first in change_at and first not in explained:
            resized.setdefault(change_at[first], []).append(embedding)
    for (was, now), sharing in resized.items():
        own = {axis for embedding in sharing for axis in embedding.axes.items()}
        axes = [
            axis
            for axis in changes[was, now]
            if axis not in explained and (axis in own or axis not in claimed)
        ]
        if sum(axis > 0 for _, axis in axes) > 1:
            continue  # Other layers take it as their input: a width, despite the name.
        explained.update(axes)
        names = list(dict.fromkeys(name for name, _ in axes))
        noun = _noun(sharing[0].role if len(sharing) == 1 else "tokens")
        yield Finding(
            "vocab-size",
            "error",
            f"the checkpoint has rows for {was} {noun}, {target.path} has {now}",
            framework.checkpoint.path,
            keys=tuple(target.stored_names.get(name, name) for name in names),
            data={"checkpoint": was, "target": now},
            evidence=shape_rows(match, names),
            effect="loading would stop with a size mismatch",
            fixes=(Fix("Build the model with the vocabulary that the checkpoint was trained with"),),
        )


def _noun(role: str) -> str:
    return role if role in ("tokens", "labels") else f"{role} tokens" if role in WORD_ROLES else f"{role} ids"


def _size_finding(
    pairing: Pairing, needed: int, changes: Changes | None, framework: Framework, match: Match
) -> Finding:
    embedding, new, _ = pairing
    tensors = framework.checkpoint.tensors if not match.new else match.old

    def remark(name: str) -> str:
        shape = tensors[name].shape
        wanted = [needed if axis == embedding.axes[name] else size for axis, size in enumerate(shape)]
        return f"{shape_text(shape)}, needs {shape_text(wanted)}"

    severity, effect = _size_verdict(pairing, needed, framework, match)
    reason = (
        new.size_reason
        if needed == new.size
        else f"{new.size} tokens and {count(needed - new.size, 'more row')}"
    )
    data = {"checkpoint": embedding.rows, "target": needed}
    sentences = [f"{needed} is {reason}"] if reason else []
    if changes:
        data |= {"moved": len(changes.moved), "added": len(changes.added), "removed": len(changes.removed)}
        # Labels such as `LABEL_2` are not counted, so the counts would not add up.
        if not (embedding.role == "labels" and new.fillers):
            sentences.append(f"tokens: {data['added']} new, {data['removed']} gone, {data['moved']} moved")
    return Finding(
        "vocab-size",
        severity,
        f"the checkpoint has rows for {embedding.rows} {_noun(embedding.role)}, {new.path} gives {needed}",
        framework.checkpoint.path,
        keys=tuple(embedding.axes),
        data=data,
        evidence=evidence(list(embedding.axes), remark),
        effect="; ".join([*sentences, effect]),
    )


def _size_verdict(pairing: Pairing, needed: int, framework: Framework, match: Match) -> tuple[Severity, str]:
    embedding, new, old = pairing
    spare = embedding.rows - needed
    is_built = any(name in match.pairs for name in embedding.axes)
    is_own = os.path.dirname(os.path.abspath(new.path)) == os.path.abspath(framework.checkpoint.folder.path)
    if spare == -1 and is_own and not is_built and new.specials.get("mask") == embedding.rows:
        # Some published models were fine-tuned without that row.
        return "note", "only the mask token has no row, and plain text does not hold it"
    if spare < 0 and (new.allows_padding or framework.allows_padding) and not is_built:
        return "error", f"the first id from {embedding.rows} up would stop training with an index error"
    if spare < 0 or is_built or old or framework.knows_added_rows:
        return "error", "loading would stop with a size mismatch"
    if any(embedding.rows % size == 0 and spare < size for size in _ROUND_SIZES) and new.counts is None:
        return "note", "that looks like padding to a round size, and every id has a row"
    if spare <= MAX_SPARE_ROWS or embedding.certain:
        return (
            "warning",
            f"loading would stop with a size mismatch, unless the code adds {count(spare, 'row')} itself",
        )
    return "error", "loading would stop with a size mismatch"


def _order_finding(pairing: Pairing, old: Vocabulary, changes: Changes, framework: Framework) -> Finding:
    embedding, new, _ = pairing
    noun = "label" if embedding.role == "labels" else "token"
    if changes.moved:
        cause = f"{new.path} gives {count(len(changes.moved), noun)} other ids than {old.path} did"
    else:
        cause = f"{new.path} gives {count(len(changes.usurping), 'id')} of {old.path} to other {noun}s"

    def remark(shown: str) -> str:
        index = new.ids[shown[1:-1]]
        former = old.tokens.get(index)
        return f"now id {index}, " + (
            "a row that was never trained" if former is None else f"the row of '{former}'"
        )

    return Finding(
        "vocab-order",
        "error",
        cause,
        framework.checkpoint.path,
        keys=tuple(embedding.axes),
        data={"moved": len(changes.moved), "added": len(changes.added), "removed": len(changes.removed)},
        evidence=evidence([f"'{token}'" for token in changes.moved or changes.usurping], remark),
        effect=f"it would load without a word, and train with each such {noun} on another's row",
    )
