"""`--show`: the first rows as the model will see them, raw or encoded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

from ckptcheck.commands.field_binding import bind
from ckptcheck.compare.data.limits import FieldLimits
from ckptcheck.files.locate import locate
from ckptcheck.formats.chats.chunks import chunks_of
from ckptcheck.formats.chats.pipeline import is_pipeline, pipeline_of
from ckptcheck.formats.datasets.field_names import IGNORE_INDEX
from ckptcheck.records.dataset import Field, Shard
from ckptcheck.records.errors import Fault
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.vocabulary import Vocabulary

if TYPE_CHECKING:
    from ckptcheck.formats.chats.encoding import TextSetup
    from ckptcheck.formats.chats.raw_files import RawFile

# A stream of ids has no rows, and is shown in pieces of this many.
STREAM_IDS = 128

_Decode = Callable[[list[int]], str]


def show_text(files: Sequence[RawFile], setup: TextSetup, wanted: int, log: Log) -> None:
    shown, decode = log.extra.setdefault("shown", []), setup.pipeline.decode
    for file in files:
        number = 0
        for chunk in chunks_of(file, setup):
            with closing(chunk.batches(lambda _: None)) as batches:
                for row in (row for rows, _ in batches for row in rows):
                    sides = ("chosen", "rejected") if len(row.sequences) == 2 else (None,)
                    for side, (ids, mask) in zip(sides, row.sequences, strict=False):
                        shown.append(_entry(file.source.path, side, number, ids, mask, decode))
                    number += 1
                    wanted -= bool(row.sequences)
                    if not wanted:
                        return


def show_encoded(fields: Sequence[Field], limits: FieldLimits, options: VocabOptions, log: Log) -> None:
    """Labels that lie beside their inputs mark those, and are not shown by themselves."""
    bound = [(f, b) for f, b in bind(fields, limits, options.fields, Log()) if f.layout != "scalars"]
    worded = [(f, b.vocabulary) for f, b in bound if b.vocabulary and not b.is_classes]
    if not worded:
        log.skip("option", "--show", "no vocabulary was found to decode the ids; name one as another PATH")
    for field, vocabulary in worded:
        shard, decode = field.shards[0], _decoder(vocabulary)
        rows = _first_rows(shard, options.show or 0)
        beside = {s.column: s for f, _ in worded for s in f.shards if s.path == shard.path}
        is_paired = shard.column in ("input_ids", "labels") and {"input_ids", "labels"} <= beside.keys()
        other = beside["labels" if shard.column == "input_ids" else "input_ids"] if is_paired else None
        partners = _first_rows(other, len(rows)) if other else []
        are_aligned = list(map(len, partners)) == list(map(len, rows))
        if are_aligned and shard.column == "labels":
            continue
        for number, ids in enumerate(rows):
            mask = bytes(label != IGNORE_INDEX for label in partners[number]) if are_aligned else None
            entry = _entry(shard.path, shard.column or None, number, ids, mask, decode)
            log.extra.setdefault("shown", []).append(entry)


def _first_rows(shard: Shard, wanted: int) -> list[list[int]]:
    try:
        return list(islice(_rows(shard), wanted))
    except Fault:
        return []  # The scan has reported it.


def _rows(shard: Shard) -> Iterator[list[int]]:
    blocks = (b for chunk in shard.chunks for b in chunk.blocks([shard.column], lambda _: None))
    for block in (block for block in blocks if block.column == shard.column):
        ids = (int(index) for piece in block.ids for index in piece)
        if block.lengths is None:
            while row := list(islice(ids, STREAM_IDS)):
                yield row
        else:
            yield from (list(islice(ids, int(length))) for length in block.lengths)


def _decoder(vocabulary: Vocabulary) -> _Decode:
    """An id that has no token is shown as its number."""
    tokens = vocabulary.tokens
    pipeline = pipeline_of(locate(vocabulary.path)) if is_pipeline(vocabulary) else None

    def decode(ids: list[int]) -> str:
        if pipeline is None:
            return " ".join(tokens.get(index, f"<id {index}>") for index in ids)
        runs = ((is_known, list(run)) for is_known, run in groupby(ids, tokens.__contains__))
        return "".join(
            pipeline.decode(run) if known else "".join(f"<id {i}>" for i in run) for known, run in runs
        )

    return decode


def _entry(
    path: str, column: str | None, row: int, ids: list[int], mask: bytes | None, decode: _Decode
) -> dict[str, Any]:
    """`trained` is null where the data does not say."""
    pieces, end, before = [], 0, ""
    for bit, run in groupby(mask if mask is not None else bytes(len(ids))):
        start, end = end, end + len(list(run))
        # Decoded alone, a piece would lose the space that it starts with.
        so_far = decode(ids[:end])
        text = so_far[len(before) :] if so_far.startswith(before) else decode(ids[start:end])
        pieces.append({"text": text, "ids": ids[start:end], "trained": None if mask is None else bool(bit)})
        before = so_far
    return {"path": path, "column": column, "row": row, "pieces": pieces}
