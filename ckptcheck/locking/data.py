"""Encoded data as the counts, largest ids and lengths of each field. No run of its ids is kept."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ckptcheck.formats.datasets.search import FoundFields
from ckptcheck.formats.datasets.summary import IdSummary, SummarisedChunk
from ckptcheck.locking.remarks import (
    Undescribable,
    Wording,
    describe_fact,
    describe_remarks,
    recall_fact,
    recall_remarks,
)
from ckptcheck.locking.vocabularies import describe_vocabularies, recall_vocabularies
from ckptcheck.records.dataset import Field, Place, Shard, Tally
from ckptcheck.records.source import Source

SAMPLE_BYTES = 1 << 16
SAMPLES = 16

# Is told the path, what the summary leaves open, and whether that matters.
ReportGap = Callable[[str, str, bool], None]
_PLAIN = ("layout", "encoded_size", "stripped", "is_dtype_assumed")


def content_mark(paths: Collection[str]) -> str:
    """Tells that data has changed without reading all of it: its size, and a checksum of samples."""
    size = crc = 0
    for source in map(Source, sorted(paths)):
        step = max(source.size() // SAMPLES, SAMPLE_BYTES)
        for offset in (*range(0, source.size(), step), max(source.size() - SAMPLE_BYTES, 0)):
            crc = zlib.crc32(source.read(offset, SAMPLE_BYTES), crc)
        size += source.size()
    return f"{size} bytes, {crc:08x}"


def mark_of(found: FoundFields, source: Source) -> str:
    paths = {source.path, *(shard.path for field in found.fields for shard in field.shards)}
    return content_mark(paths) if source.is_local else ""


def describe_fields(found: FoundFields, wording: Wording, ends: Collection[int]) -> dict[str, Any]:
    described = {
        "content": mark_of(found, wording.source),
        "fields": [_describe_field(field, wording, ends) for field in found.fields],
        "remarks": describe_remarks(found.remarks, wording),
        "passed_over": [wording.store_all(pair) for pair in found.passed_over.items()],
    }
    return {key: value for key, value in described.items() if value or key == "fields"}


def _describe_field(field: Field, wording: Wording, ends: Collection[int]) -> dict[str, Any]:
    if field.encode or field.label_format:
        raise Undescribable
    described = {
        "name": field.name,
        **{name: getattr(field, name) for name in _PLAIN},
        "vocabulary_path": field.vocabulary_path and wording.stored(field.vocabulary_path),
        "held": describe_vocabularies(field.held, wording, ends) or None,
        "classes": field.classes and describe_vocabularies([field.classes], wording, ends),
        "shards": [_describe_shard(shard, wording) for shard in field.shards],
    }
    return {key: value for key, value in described.items() if value is not None and value is not False}


def _describe_shard(shard: Shard, wording: Wording) -> dict[str, Any]:
    from ckptcheck.locking.counting import summarise

    summary = summarise(shard)
    described = {
        "path": wording.stored(shard.path),
        "split": shard.split,
        "dtype": shard.dtype,
        "column": shard.column,
        "ids": summary.total,
        "rows": summary.rows,
        "frequencies": " ".join(map(str, summary.counts)),
        "ids_at_least": _pairs_text(summary.at_least),
        "lengths_at_least": _pairs_text(summary.lengths_at_least),
        "negative": _pairs_text(summary.negative),
        "extremes": _spots(summary.extremes),
        "longest": _spots(summary.longest),
        "nulls": summary.nulls.count and [summary.nulls.count, _spots(summary.nulls.places)],
        "all_ignored": summary.all_ignored.count
        and [summary.all_ignored.count, _spots(summary.all_ignored.places)],
        "damage": summary.damage and describe_fact(summary.damage, wording),
    }
    return {key: value for key, value in described.items() if value}


def _pairs_text(counts: Mapping[int, int]) -> str:
    return " ".join(f"{value}:{number}" for value, number in counts.items())


def _pairs(text: str) -> dict[int, int]:
    return {int(value): int(number) for value, _, number in (pair.partition(":") for pair in text.split())}


def _spots(places: Sequence[Place]) -> list[list[int | None]]:
    return [[place.row, place.position, place.value] for place in places]


def recall_fields(described: Mapping[str, Any], wording: Wording, report_gap: ReportGap) -> FoundFields:
    fields = [
        Field(
            one["name"],
            tuple(_recall_shard(shard, wording, report_gap) for shard in one["shards"]),
            vocabulary_path=wording.recall_all(one.get("vocabulary_path")),
            held=tuple(recall_vocabularies(one.get("held", ()), wording)),
            classes=next(iter(recall_vocabularies(one.get("classes", ()), wording)), None),
            **{name: one[name] for name in _PLAIN if name in one},
        )
        for one in described["fields"]
    ]
    passed_over = dict(wording.recall_all(described.get("passed_over", ())))
    return FoundFields(fields, recall_remarks(described.get("remarks", ()), wording), passed_over)


def _recall_shard(described: Mapping[str, Any], wording: Wording, report_gap: ReportGap) -> Shard:
    path = wording.recalled(described["path"])

    def places(spots: Sequence[Any]) -> list[Place]:
        return [Place(path, row, int(position), int(value)) for row, position, value in spots]

    def tally(name: str) -> Tally:
        number, spots = described.get(name, (0, ()))
        return Tally(int(number), places(spots))

    summary = IdSummary(
        int(described.get("ids", 0)),
        int(described.get("rows", 0)),
        [int(number) for number in described["frequencies"].split()],
        _pairs(described.get("ids_at_least", "")),
        _pairs(described.get("lengths_at_least", "")),
        _pairs(described.get("negative", "")),
        places(described.get("extremes", ())),
        places(described.get("longest", ())),
        tally("nulls"),
        tally("all_ignored"),
        recall_fact(described["damage"], wording) if "damage" in described else None,
    )
    chunk = SummarisedChunk(path, summary, lambda what, matters: report_gap(path, what, matters))
    return Shard(path, described.get("split", ""), described["dtype"], [chunk], described.get("column", ""))
