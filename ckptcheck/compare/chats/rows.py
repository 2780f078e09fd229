"""From the sums over raw text to its facts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ckptcheck.compare.chats import facts
from ckptcheck.records.facts import Fact, Severity
from ckptcheck.records.raw_text import Recipe, RowFlaw, TextTally

_STOP_THE_RUN: dict[RowFlaw, type[facts.TextRows]] = {
    "not a record": facts.UnreadableRows,
    "incomplete": facts.IncompleteRows,
    "refused": facts.RefusedRows,
}
_TEACH_NOTHING: dict[RowFlaw, type[facts.TextRows]] = {
    "no answer": facts.UnansweredRows,
    "empty answer": facts.EmptyAnswers,
    "answer cut off": facts.AnswersCutOff,
    "left out": facts.LongRowsLeftOut,
}
_SPOIL_ROWS: dict[RowFlaw, type[facts.TextRows]] = {
    "part dropped": facts.DroppedParts,
    "foreign roles": facts.ForeignRoles,
    "answer cut short": facts.AnswersCutShort,
    "end not trained": facts.EndOutsideMask,
}


def flawed_rows(tally: TextTally, recipe: Recipe) -> Iterator[Fact]:
    for flaw, kind in (_STOP_THE_RUN | _TEACH_NOTHING | _SPOIL_ROWS).items():
        if rows := tally.flaws.get(flaw):
            is_all = rows.count == tally.encoded_rows or not tally.trained_tokens
            is_fatal = flaw in _STOP_THE_RUN or (flaw in _TEACH_NOTHING and is_all)
            severity: Severity = "error" if is_fatal else "warning"
            yield kind(rows.first[0].path, rows, tally, recipe, severity=severity)


def split_markers(tally: TextTally, template: str) -> list[str]:
    """A marker that only a few rows quote is their text, and no part of the format."""
    return [m for m, rows in tally.markers.most_common() if m in template or 2 * rows > tally.encoded_rows]


def special_tokens(
    tally: TextTally,
    recipe: Recipe,
    tokenizer: str,
    start: str,
    stops: Sequence[str],
    pieces: Mapping[str, int],
) -> Iterator[Fact]:
    """`pieces` has the markers that are split."""
    if pieces:
        most = max(tally.markers[marker] for marker in pieces)
        yield facts.MarkersInPieces(tokenizer, pieces, most, severity="warning")
    if rows := tally.flaws.get("doubled start"):
        yield facts.StartTwice(rows.first[0].path, rows, tally, recipe, start, severity="warning")
    rows = tally.flaws.get("end is no stop")
    # An answer that ends in the last piece of a marker is no second cause.
    if rows and not any(marker.endswith(rows.first[0].remark) for marker in pieces):
        yield facts.EndIsNoStop(rows.first[0].path, rows, tally, recipe, stops, severity="warning")
