"""Ids that have no row."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.records.dataset import Field, Limit, Place, Scan
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count


def ids_out_of_range(field: Field, limit: Limit, scan: Scan) -> Iterator[Finding]:
    if not scan.bad or scan.largest is None or scan.smallest is None:
        return
    rows, origin = limit
    if scan.largest < rows:
        found, cause = (
            f"down to {scan.smallest}",
            "a negative id is padding that was not masked, or an overflow",
        )
        advice = "Pad with the vocabulary's own pad id, and store ids in a type that is wide enough"
    elif scan.largest == rows:
        found = f"up to {scan.largest}"
        cause = "that is one past the end: a vocabulary file older than the data, or ids that start at 1"
        advice = f"Use the vocabulary that encoded this data, so that the embedding gets {rows + 1} rows"
    else:
        found, cause = f"up to {scan.largest}", "the data was encoded with a larger vocabulary"
        advice = "Use the vocabulary that encoded this data, or encode the data again with this one"
    yield Finding(
        "id-out-of-range",
        "error",
        f"{field.name} has {count(scan.bad, 'id')} out of range, {found}; "
        f"{origin} has {rows} rows, 0 to {rows - 1}",
        scan.places[0].path,
        data={
            "field": field.name,
            "limit": rows,
            "max": scan.largest,
            "count": scan.bad,
            "first": [place._asdict() for place in scan.places],
        },
        evidence=tuple((_where(place, scan.places[0].path), f"id {place.value}") for place in scan.places),
        effect=f"{cause}; training would stop there with an index error, or on CUDA a device-side assert",
        fixes=(Fix(advice),),
    )


def _where(place: Place, shown_path: str) -> str:
    row = "" if place.row is None else f"row {place.row}, "
    return f"{'' if place.path == shown_path else place.path + ', '}{row}position {place.position}"
