"""Which table encoded data overruns, and how many rows it needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ckptcheck.compare.data.facts import IdsOutOfRange
from ckptcheck.conventions.general import Conventions
from ckptcheck.records.facts import Fact
from ckptcheck.records.roles import roles_in


class Growth(NamedTuple):
    field: str
    table: str
    rows: int


def growths(facts: Iterable[Fact], conventions: Conventions, fields: Mapping[str, str]) -> list[Growth]:
    """`fields` are the user's limits. Ids far past the end are another vocabulary's, and no cause to grow."""
    found = []
    for fact in facts:
        if not isinstance(fact, IdsOutOfRange) or fact.scanned.whole.negative:
            continue
        limit = fact.scanned.bound.limit.rows
        table = next(iter(fact.keys), None) or _table(fact.name, limit, conventions, fields)
        # A framework that sizes its tables from the dictionary would refuse a longer one.
        if table and limit <= fact.largest < 2 * limit and not conventions.knows_added_rows:
            found.append(Growth(fact.name, table, fact.largest + 1))
    return found


def rows_by_table(found: Iterable[Growth]) -> dict[str, int]:
    return {growth.table: growth.rows for growth in sorted(found, key=lambda growth: growth.rows)}


def _table(field: str, limit: int, conventions: Conventions, fields: Mapping[str, str]) -> str | None:
    tensors = conventions.checkpoint.tensors
    given = [fields[field]] if field in fields else list(fields.values())
    named = {name for name in given if name in tensors and tensors[name].shape[:1] == (limit,)}
    if len(named) == 1:
        return named.pop()
    sized = [e for e in conventions.embeddings() if e.rows == limit and e.axes and e.role != "positions"]
    suited = [embedding for embedding in sized if embedding.role in roles_in(field)] or sized
    return next(iter(suited[0].axes)) if len(suited) == 1 else None
