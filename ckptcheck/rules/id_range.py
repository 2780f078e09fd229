"""Ids that have no row."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ckptcheck.formats.datasets.field_names import IGNORE_INDEX, NO_LABEL
from ckptcheck.records.dataset import Place, Scan, Scanned
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.data_origin import narrow_dtype, wider_dtype
from ckptcheck.rules.histogram import histogram

# Past this many ids beyond the end, it is another vocabulary rather than a few added tokens.
MAX_ADDED_SHARE = 0.05
FEW_TOKENS = 8
_STOPS = "training would stop there with an index error, or on CUDA a device-side assert"


def ids_out_of_range(every: Sequence[Scanned]) -> Iterator[Finding]:
    """One finding for each field. Labels that overrun the inputs' limit share their finding."""
    faulty = []
    for scanned in every:
        unlabelled = {split for split, scan in scanned.splits.items() if _is_unlabelled(scanned, split, scan)}
        if unlabelled:
            yield _unlabelled(scanned, unlabelled)
        scanned = scanned._replace(
            splits={s: scan for s, scan in scanned.splits.items() if s not in unlabelled}
        )
        faulty += [scanned] if scanned.whole.bad.count else []
    for scanned in faulty:
        if not any(_mirrors(scanned, other) for other in faulty):
            finding = _finding(scanned)
            copies = {other.field.name: other.whole.bad.count for other in faulty if _mirrors(other, scanned)}
            rows = tuple((f"and in {name}", count(number, "id")) for name, number in copies.items())
            yield replace(finding, evidence=finding.evidence + rows)


def null_ids(scanned: Scanned) -> Iterator[Finding]:
    scan, name = scanned.whole, scanned.field.name
    if scan.nulls.count:
        yield Finding(
            "id-out-of-range",
            "warning",
            f"{name} has {count(scan.nulls.count, 'value')} that {'is' if scan.nulls.count == 1 else 'are'} "
            "null, absent or no whole number",
            scan.nulls.places[0].path,
            data={
                "field": name,
                "limit": scanned.bound.limit.rows,
                "max": scan.largest,
                "count": scan.nulls.count,
            },
            evidence=tuple(
                dict.fromkeys((where(p, scan.nulls.places[0].path), "") for p in scan.nulls.places)
            ),
            effect="a batch that holds one cannot be made into a tensor of ids",
            fixes=(Fix("Filter these rows out, or encode them again"),),
        )


def where(place: Place, shown_path: str, position: bool = False) -> str:
    is_beside = os.path.dirname(place.path) == os.path.dirname(shown_path)
    parts = [] if place.path == shown_path else [os.path.basename(place.path) if is_beside else place.path]
    parts += [f"row {place.row}"] if place.row is not None else []
    return ", ".join(parts + [f"position {place.position}"] * (position or place.row is None))


def _is_unlabelled(scanned: Scanned, split: str, scan: Scan) -> bool:
    only_blanks = scan.bad.count == scan.total and scan.least_bad == scan.largest == NO_LABEL
    return scanned.bound.is_classes and split.startswith("test") and only_blanks


def _unlabelled(scanned: Scanned, splits: set[str]) -> Finding:
    name = scanned.field.name
    return Finding(
        "ignored-labels",
        "note",
        f"{name} is {NO_LABEL} throughout {listing(sorted(splits))}, which can serve only for prediction",
        data={"field": name, "count": sum(scanned.splits[split].total for split in splits)},
    )


def _mirrors(labels: Scanned, inputs: Scanned) -> bool:
    one, other = labels.whole, inputs.whole
    are_alike = (
        labels.bound.limit == inputs.bound.limit
        and (one.largest or 0) <= (other.largest or 0)
        and not one.negative
    )
    return are_alike and labels.bound.ignored is not None and inputs.bound.ignored is None


def _finding(scanned: Scanned) -> Finding:
    field, bound, _ = scanned
    scan, (rows, origin) = scanned.whole, bound.limit
    assert scan.largest is not None and scan.least_bad is not None
    found = [f"down to {scan.least_bad}"] if scan.negative else []
    found += [f"up to {scan.largest}"] if scan.largest >= rows else []
    cause, advice = _negative(scanned, scan) if scan.negative else _too_large(scanned, scan, scan.largest)
    if field.is_dtype_assumed and not scan.negative and scan.bad.count * 20 > scan.total:
        cause += f", or it is not {field.shards[0].dtype} (pass --dtype)"
    places = scan.bad.places
    valid = f"0 to {rows - 1}" if rows > 1 else "for id 0" if rows else "for no id"
    has_positions = field.layout != "scalars"
    return Finding(
        "id-out-of-range",
        "error",
        f"{field.name} has {count(scan.bad.count, 'id')} out of range, {' and '.join(found)}; "
        f"{origin} has {count(rows, 'row')}, {valid}",
        places[0].path,
        keys=tuple(bound.embedding.axes) if bound.embedding and origin in bound.embedding.axes else (),
        data={
            "field": field.name,
            "limit": rows,
            "max": scan.largest,
            "count": scan.bad.count,
            "first": [
                {"path": p.path, "row": p.row, "position": p.position, "value": p.value} for p in places
            ],
        },
        evidence=tuple((where(p, places[0].path, has_positions), _context(p, scanned)) for p in places),
        picture=histogram(scanned),
        effect=f"{cause}; {_STOPS}",
        fixes=(Fix(advice),),
    )


def _context(place: Place, scanned: Scanned) -> str:
    if scanned.field.layout == "scalars" or not (place.before or place.after):
        return f"id {place.value}"
    words = [_token(index, scanned.bound.vocabulary) for index in (*place.before, place.value, *place.after)]
    words[len(place.before)] = f">>{words[len(place.before)]}<<"
    return f"id {place.value} in: {' '.join(words)}"


def _token(index: int, vocabulary: Vocabulary | None) -> str:
    token = vocabulary.tokens.get(index) if vocabulary else None
    return str(index) if token is None else token[:24]


def _negative(scanned: Scanned, scan: Scan) -> tuple[str, str]:
    field, bound, _ = scanned
    if (dtype := narrow_dtype(scanned)) and scan.least_bad not in (IGNORE_INDEX, NO_LABEL):
        return (
            f"{dtype} is too narrow for {bound.limit.rows} ids, so the high ones turned negative",
            f"Encode the data again as {wider_dtype(bound.limit.rows)}",
        )
    if field.stripped is not None:
        return (
            "that is a label which its dictionary lacks",
            "Binarize the labels with a dictionary of them all",
        )
    if bound.ignored is not None:
        return (
            f"the loss skips only {bound.ignored}, unless its ignore_index is set",
            f"Write {bound.ignored} for the labels that are to be skipped",
        )
    if scan.least_bad == IGNORE_INDEX:
        return f"{IGNORE_INDEX} is skipped only in labels", "Pad the inputs with the pad id, and mask a copy"
    return "a negative id is padding that was not masked", "Pad with the vocabulary's own pad id"


def _too_large(scanned: Scanned, scan: Scan, largest: int) -> tuple[str, str]:
    (rows, _), vocabulary, embedding, *_ = scanned.bound
    role = embedding.role if embedding else ""
    if role == "types":
        return (
            f"the data marks {largest + 1} segments, as another model's tokenizer does",
            "Encode the data with this model's tokenizer, or leave the column out",
        )
    if role == "positions":
        return "the sequences are longer than the model's positions", f"Cut the sequences to {rows} tokens"
    if scanned.bound.is_classes:
        if largest == rows and scan.counts is not None and not scan.counts[:1].any():
            return "no label is 0, so the classes are numbered from 1", "Subtract 1 from each label"
        return f"the data has {largest + 1} classes", f"Give the model a head with {largest + 1} outputs"
    if vocabulary and largest < vocabulary.size:
        return (
            f"{vocabulary.path} has these tokens, but the embedding was not resized for them",
            f"Grow the embedding to {vocabulary.size} rows",
        )
    if largest == rows:
        return (
            "that is one past the end: a vocabulary file older than the data, or ids that start at 1",
            f"Use the vocabulary that encoded this data, so that the embedding gets {rows + 1} rows",
        )
    if scan.least_bad == largest >= rows + FEW_TOKENS:
        return (
            f"all of them are {largest}, like the end or pad token of another vocabulary",
            "Encode the data again with this vocabulary's own special ids",
        )
    if largest - rows < max(rows * MAX_ADDED_SHARE, FEW_TOKENS):
        return (
            "they lie just past the end, like tokens that were added without a resize",
            f"Use the vocabulary that encoded this data, and an embedding of {largest + 1} rows or more",
        )
    return (
        "the data was encoded with a larger vocabulary",
        "Use the vocabulary that encoded this data, or encode the data again with this one",
    )
