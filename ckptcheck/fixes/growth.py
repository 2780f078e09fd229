"""Which table encoded data overruns, and how many rows it needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ckptcheck.frameworks.general import Framework
from ckptcheck.records.findings import Finding
from ckptcheck.records.roles import roles_in


class Growth(NamedTuple):
    field: str
    table: str
    rows: int


def growths(findings: Iterable[Finding], framework: Framework, fields: Mapping[str, str]) -> list[Growth]:
    """`fields` are the user's limits. Ids far past the end are another vocabulary's, and no cause to grow."""
    found = []
    for finding in (
        finding for finding in findings if finding.rule == "id-out-of-range" and "first" in finding.data
    ):
        field, limit, largest = (finding.data[name] for name in ("field", "limit", "max"))
        is_negative = any(place["value"] < 0 for place in finding.data["first"])
        table = next(iter(finding.keys), None) or _table(field, limit, framework, fields)
        # A framework that sizes its tables from the dictionary would refuse a longer one.
        if table and limit <= largest < 2 * limit and not is_negative and not framework.knows_added_rows:
            found.append(Growth(field, table, largest + 1))
    return found


def rows_by_table(found: Iterable[Growth]) -> dict[str, int]:
    return {growth.table: growth.rows for growth in sorted(found, key=lambda growth: growth.rows)}


def _table(field: str, limit: int, framework: Framework, fields: Mapping[str, str]) -> str | None:
    tensors = framework.checkpoint.tensors
    given = [fields[field]] if field in fields else list(fields.values())
    named = {name for name in given if name in tensors and tensors[name].shape[:1] == (limit,)}
    if len(named) == 1:
        return named.pop()
    sized = [e for e in framework.embeddings() if e.rows == limit and e.axes and e.role != "positions"]
    suited = [embedding for embedding in sized if embedding.role in roles_in(field)] or sized
    return next(iter(suited[0].axes)) if len(suited) == 1 else None
