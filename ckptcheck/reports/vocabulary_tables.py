"""Tables of vocabularies: what each is, and how one differs from another."""

from __future__ import annotations

from collections.abc import Sequence

from ckptcheck.records.findings import Table
from ckptcheck.records.vocabulary import TokenChanges, Vocabulary

SHOWN_TOKENS = 5


def _some(shown: Sequence[str]) -> str:
    return ", ".join([*shown[:SHOWN_TOKENS], *["..."] * (len(shown) > SHOWN_TOKENS)])


def vocabulary_table(vocabularies: Sequence[Vocabulary]) -> Table:
    paths = [vocabulary.path for vocabulary in vocabularies]
    rows = tuple(
        (
            v.path if paths.count(v.path) == 1 else f"{v.path} ({v.name})",
            v.format,
            "?" if v.refused else str(v.size),
        )
        for v in vocabularies
    )
    return Table("vocabularies", ("file", "format", "rows"), rows)


def changes_table(old: Vocabulary, new: Vocabulary, changes: TokenChanges) -> Table:
    moved, added, removed, _ = changes
    rows = (
        ("added", str(len(added)), _some([f"'{t}' {new.ids[t]}" for t in added[: SHOWN_TOKENS + 1]])),
        ("dropped", str(len(removed)), _some([f"'{t}' {old.ids[t]}" for t in removed[: SHOWN_TOKENS + 1]])),
        (
            "moved",
            str(len(moved)),
            _some([f"'{t}' {old.ids[t]} -> {new.ids[t]}" for t in moved[: SHOWN_TOKENS + 1]]),
        ),
    )
    return Table(f"from {old.path} to {new.path}", (), rows)
