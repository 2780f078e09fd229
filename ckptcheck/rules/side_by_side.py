"""Two vocabularies with no checkpoint: what the second adds, drops and moves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.records.findings import Finding, Fix, Table
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count
from ckptcheck.rules.vocabulary_fit import changes_between

SHOWN_TOKENS = 5


def counterparts(
    old: Sequence[Vocabulary], new: Sequence[Vocabulary]
) -> Iterator[tuple[Vocabulary, Vocabulary]]:
    """Those of the same name. Two languages, or words and tags, are not versions of each other."""
    for first in old:
        for second in new:
            if (
                first.name == second.name
                and first.path != second.path
                and not (first.refused or second.refused)
            ):
                yield first, second


def side_by_side(old: Vocabulary, new: Vocabulary, is_trained: bool) -> tuple[Table, list[Finding]]:
    """`is_trained` says that there are weights for the old one."""
    moved, added, removed, usurping = changes_between(old, new)
    rows = (
        ("added", str(len(added)), _some([f"'{t}' {new.ids[t]}" for t in added[: SHOWN_TOKENS + 1]])),
        ("dropped", str(len(removed)), _some([f"'{t}' {old.ids[t]}" for t in removed[: SHOWN_TOKENS + 1]])),
        (
            "moved",
            str(len(moved)),
            _some([f"'{t}' {old.ids[t]} -> {new.ids[t]}" for t in moved[: SHOWN_TOKENS + 1]]),
        ),
    )
    table = Table(f"from {old.path} to {new.path}", (), rows)
    data = {"moved": len(moved), "added": len(added), "removed": len(removed)}
    if moved or usurping:
        cause = f"{count(len(moved), 'token')} other ids than {old.path} does"
        cause = cause if moved else f"{count(len(usurping), 'id')} of {old.path} to other tokens"
        finding = Finding(
            "vocab-order",
            "error" if is_trained else "warning",
            f"{new.path} gives {cause}",
            new.path,
            data=data,
            effect="data or weights made with one mean something else with the other",
            fixes=(Fix("Keep the old ids, and append the new tokens at the end"),),
        )
        return table, [finding]
    if added or removed:
        change = f"adds {count(len(added), 'token')} and drops {len(removed)}"
        message = f"{new.path} keeps the ids of {old.path}, {change}"
        data |= {"checkpoint": old.size, "target": new.size}
        return table, [Finding("vocab-size", "note", message, new.path, data=data)]
    return table, []


def _some(shown: Sequence[str]) -> str:
    return ", ".join([*shown[:SHOWN_TOKENS], *["..."] * (len(shown) > SHOWN_TOKENS)])
