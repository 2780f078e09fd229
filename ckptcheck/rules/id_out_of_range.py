"""Ids that have no row."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.data.facts import IdsOutOfRange, NullIds
from ckptcheck.compare.run.facts import IdInBatch
from ckptcheck.formats.datasets.field_names import IGNORE_INDEX, NO_LABEL
from ckptcheck.records.dataset import Place, Scan, Scanned
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.id_types import wider_dtype
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count
from ckptcheck.rules.base import finding, to_finding
from ckptcheck.rules.data_words import STOPS_AT_ID, origin_has, places, where
from ckptcheck.rules.histogram import histogram

# Past this many ids beyond the end, it is another vocabulary rather than a few added tokens.
MAX_ADDED_SHARE = 0.05
FEW_TOKENS = 8
_TABLES = {"embedding": ("row", "rows"), "loss": ("class", "classes"), "one_hot": ("class", "classes")}


@to_finding.register
def _ids(fact: IdsOutOfRange) -> Finding:
    scanned = fact.scanned
    field, bound, _ = scanned
    scan, (rows, origin) = scanned.whole, bound.limit
    assert scan.largest is not None and scan.least_bad is not None
    found = [f"down to {scan.least_bad}"] if scan.negative else []
    found += [f"up to {scan.largest}"] if scan.largest >= rows else []
    cause, advice = _negative(fact, scan) if scan.negative else _too_large(scanned, scan, scan.largest)
    if field.is_dtype_assumed and not scan.negative and scan.bad.count * 20 > scan.total:
        cause += f", or it is not {field.shards[0].dtype} (pass --dtype)"
    first = scan.bad.places
    valid = {0: "for no id", 1: "for id 0"}.get(rows, f"0 to {rows - 1}")
    has_positions = field.layout != "scalars"
    rows_shown = [(where(p, first[0].path, has_positions), _context(p, scanned)) for p in first]
    rows_shown += [(f"and in {name}", count(number, "id")) for name, number in fact.copies.items()]
    told = finding(
        fact,
        f"{field.name} has {count(scan.bad.count, 'id')} out of range, {' and '.join(found)}; "
        f"{origin_has(origin)} {count(rows, 'row')}, {valid}",
        data={
            "field": field.name,
            "limit": rows,
            "max": scan.largest,
            "count": scan.bad.count,
            "first": [
                {"path": p.path, "row": p.row, "position": p.position, "value": p.value} for p in first
            ],
        },
        evidence=tuple(rows_shown),
        effect=f"{cause}; {STOPS_AT_ID}",
    )
    return replace(told, picture=histogram(scanned), fixes=(Fix(advice),)) if fact.is_error else told


@to_finding.register
def _nulls(fact: NullIds) -> Finding:
    scan = fact.scanned.whole
    number = scan.nulls.count
    return finding(
        fact,
        f"{fact.name} has {count(number, 'value that is', 'values that are')} null, "
        "absent or no whole number",
        Fix("Filter these rows out, or encode them again"),
        data={
            "field": fact.name,
            "limit": fact.scanned.bound.limit.rows,
            "max": scan.largest,
            "count": number,
        },
        evidence=places(scan.nulls),
        effect="a batch that holds one cannot be made into a tensor of ids",
    )


@to_finding.register
def _in_batch(fact: IdInBatch) -> Finding:
    fault = fact.fault
    too_high = fault.highest >= fault.limit
    size, noun = count(fault.limit, *_TABLES[fault.use]), "id" if fault.use == "embedding" else "label"
    if not too_high:
        advice = "Set ignore_index to it" if fault.use == "loss" else "Pad with an id that has a row"
        advice += f", if {fault.lowest} is padding"
    elif fault.use == "embedding":
        advice = (
            f"Size it by the largest id plus one, here at least {fault.highest + 1}, or re-encode the data"
        )
    else:
        advice = f"Number the labels from 0, or allow for at least {fault.highest + 1} classes"
    fixes = [Fix(advice)]
    if too_high:
        fixes.append(
            Fix(
                "Later batches may hold larger ones; to find the largest, run "
                f"ckptcheck vocab on the data with --field NAME={fault.limit}"
            )
        )
    # A child of nn.Sequential has only a number for a name.
    module = f"module {fault.field}" if fault.field[:1].isdigit() else fault.field
    return finding(
        fact,
        f"{module} has {size}, and is given the {noun} {fault.highest if too_high else fault.lowest}",
        *fixes,
        data={
            "field": fault.field,
            "limit": fault.limit,
            "max": fault.highest,
            "min": fault.lowest,
            "count": fault.number,
        },
        evidence=((f"{count(fault.number, noun)} of this batch outside 0 to {fault.limit - 1}", ""),),
        effect="on a GPU this is a device-side assert, which names no module and no id",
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


def _negative(fact: IdsOutOfRange, scan: Scan) -> tuple[str, str]:
    field, bound, _ = fact.scanned
    if (dtype := fact.narrow_dtype) and scan.least_bad not in (IGNORE_INDEX, NO_LABEL):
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
            f"Give the embedding {rows + 1} rows in the model's code; or, if the ids start at 1, subtract 1",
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
