"""Rows of raw text that cannot be read, teach nothing, are cut, or have the wrong special tokens."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ckptcheck.compare.chats import facts
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Finding, Fix, Table
from ckptcheck.records.raw_text import Recipe, RowPlace, TextTally
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.base import finding, in_view_of, to_finding
from ckptcheck.rules.histogram import BAR, BAR_WIDTH, BUCKETS

KEPT_PERCENT = 99

_OWN_TEMPLATE = "Use the template that was made for this model, or add the tokens and resize the embedding"
_CUT_UP = "each is cut up as plain text, and generation cannot stop at one"
_HOW_CUT = {
    "keep start": "{} keeps the start of a long row",
    "keep end": "{} keeps the end of a long row",
    "share": "{} shortens both the prompt and the answer of a long row",
}


def share_of_rows(fact: facts.TextRows) -> str:
    return f"{fact.rows.count} of {count(fact.tally.rows.total(), 'row')}"


def about_rows(fact: facts.TextRows, message: str, *fixes: Fix, effect: str, **data: Any) -> Finding:
    first = fact.rows.first
    lines = [place.line for place in first if place.line and place.path == fact.path]
    return finding(
        fact,
        message,
        *fixes,
        line=first[0].line,
        data={"count": fact.rows.count, "lines": lines, **data},
        evidence=tuple((_where(place, first[0].path), place.remark) for place in first),
        effect=effect,
    )


def length_table(tally: TextTally, recipe: Recipe) -> Table:
    """A bucket starts just past the limit, so that none lies on both sides of it."""
    shortest, longest, limit = min(tally.lengths), max(tally.lengths), recipe.max_length
    step = -(-(longest - shortest + 1) // BUCKETS)
    starts = set(range(shortest, longest + 1, step))
    if limit is not None and shortest <= limit < longest:
        starts.add(limit + 1)
    buckets = list(zip(sorted(starts), [*sorted(starts)[1:], longest + 1], strict=True))
    sums = [
        sum(rows for length, rows in tally.lengths.items() if low <= length < end) for low, end in buckets
    ]
    digits = len(f"{max(sums):,}")
    lines = [
        (
            str(low) if end - low == 1 else f"{low} to {end - 1}",
            f"{rows:,}".rjust(digits),
            BAR * -(-rows * BAR_WIDTH // max(sums)),
        )
        for (low, end), rows in zip(buckets, sums, strict=True)
    ]
    if limit is not None:
        within = sum(low <= limit for low, _ in buckets)
        lines.insert(within, (f"limit {limit}", "-" * digits, "-" * BAR_WIDTH))
    title = f"rows by their tokens; {KEPT_PERCENT}% fit in {tally.length_for(KEPT_PERCENT)}"
    return Table(title, (), tuple(lines))


@to_finding.register
def _unreadable(fact: facts.UnreadableRows) -> Finding:
    first = fact.rows.first[0]
    more = f" and {fact.rows.count - 1} more" if fact.rows.count > 1 else ""
    return about_rows(
        fact,
        f"{fact.path} has no valid record at {_where(first, first.path)}{more}",
        Fix("Write the file again, or correct or delete those lines"),
        effect="one such line stops the loading of the file",
        line=first.line,
    )


@to_finding.register
def _incomplete(fact: facts.IncompleteRows) -> Finding:
    return about_rows(
        fact,
        f"the text cannot be taken from {share_of_rows(fact)}",
        Fix("Give every row the same columns, or delete those rows"),
        effect="the trainer would stop at such a row, or leave it out",
    )


@to_finding.register
def _unanswered(fact: facts.UnansweredRows) -> Finding:
    return about_rows(
        fact,
        f"there is no answer to train on in {share_of_rows(fact)}",
        Fix("Give each an assistant's message, or filter them out; or train on all tokens"),
        effect="such a row teaches nothing, and may stop the trainer",
    )


@to_finding.register
def _empty(fact: facts.EmptyAnswers) -> Finding:
    return about_rows(
        fact,
        f"the answer is empty in {share_of_rows(fact)}",
        Fix("Fill them in, or filter them out"),
        effect="only the end of the turn is trained there, which teaches the model to say nothing",
    )


@to_finding.register
def _cut_off(fact: facts.AnswersCutOff) -> Finding:
    return _about_length(fact, "cuts all of the answer off", f"{_how_cut(fact)}, so these teach nothing")


@to_finding.register
def _cut_short(fact: facts.AnswersCutShort) -> Finding:
    effect = f"{_how_cut(fact)}, so these teach a part of an answer, and may never teach to stop"
    return _about_length(fact, "cuts trained tokens off", effect)


@to_finding.register
def _left_out(fact: facts.LongRowsLeftOut) -> Finding:
    return _about_length(fact, "is too short", f"{fact.recipe.trainer} does not train on a longer row")


@to_finding.register
def _start_twice(fact: facts.StartTwice) -> Finding:
    return about_rows(
        fact,
        f"the start token {fact.token} is doubled in {share_of_rows(fact)}",
        Fix(f"Take {fact.token} off the start of the text, or give the trainer the messages"),
        effect="the model would train on an opening that it never sees in use",
    )


@to_finding.register
def _end_outside(fact: facts.EndOutsideMask) -> Finding:
    token = fact.rows.first[0].remark
    return about_rows(
        fact,
        f"the end token {token} is not trained in {share_of_rows(fact)}",
        Fix(f"Move {token} inside the template's generation block"),
        effect="the model would not learn to stop",
    )


@to_finding.register
def _no_stop(fact: facts.EndIsNoStop) -> Finding:
    token = fact.rows.first[0].remark
    return about_rows(
        fact,
        f"the answer ends with {token!r} in {share_of_rows(fact)}, "
        f"and generation stops only at {listing(fact.stops)}",
        Fix(f"If {token!r} marks the end of a turn, add its id to eos_token_id in generation_config.json"),
        Fix(f"Or have the template end each answer with {fact.stops[0]}"),
        effect="the trained model would go on writing past the end of its answer",
    )


@to_finding.register
def _in_pieces(fact: facts.MarkersInPieces) -> Finding:
    return finding(
        fact,
        f"{fact.path} has no token for {listing(fact.pieces)}, which {count(fact.count, 'row')} would hold",
        Fix(_OWN_TEMPLATE),
        data={"count": fact.count, "markers": list(fact.pieces)},
        evidence=tuple((marker, count(pieces, "piece")) for marker, pieces in list(fact.pieces.items())[:5]),
        effect=_CUT_UP,
    )


@to_finding.register
def _foreign_template(fact: facts.ForeignTemplate) -> Finding:
    return finding(
        fact,
        f"{fact.tokenizer} has no token for {listing(fact.markers)}, which its chat template writes",
        Fix(_OWN_TEMPLATE),
        data={"markers": list(fact.markers)},
        effect=_CUT_UP,
    )


@to_finding.register
def _other_layout(fact: facts.OtherLayout) -> Finding:
    wanted = ", or ".join(" and ".join(columns) for columns in fact.wanted)
    return finding(
        fact,
        f"{fact.path} has the columns {listing(fact.columns, 6)}, and {fact.trainer} looks for {wanted}",
        Fix("Convert the rows, or tell the trainer their columns"),
        effect="it would stop with a KeyError, or find no text",
    )


@in_view_of.register
def _approximated(guess: facts.Approximated, _fact: Fact, told: Finding) -> Finding:
    return replace(told, effect=f"{told.effect}; this only approximates {guess.trainer}: {guess.how}")


def _about_length(fact: facts.TextRows, verb: str, effect: str) -> Finding:
    recipe, enough = fact.recipe, fact.tally.length_for(KEPT_PERCENT)
    longest = max(fact.tally.lengths)
    advice = f"Set {recipe.length_setting} to {enough}, which keeps {KEPT_PERCENT}% of the rows intact"
    if enough <= (recipe.max_length or 0):
        advice = f"Filter these rows out, or set {recipe.length_setting} to {longest}, which keeps them all"
    return about_rows(
        fact,
        f"{recipe.length_setting} {recipe.max_length} {verb} in {share_of_rows(fact)}",
        Fix(advice),
        effect=effect,
        limit=recipe.max_length,
        max=longest,
        length_for_99_percent=enough,
    )


def _how_cut(fact: facts.TextRows) -> str:
    return _HOW_CUT[fact.recipe.cut].format(fact.recipe.trainer)


def _where(place: RowPlace, shown_path: str) -> str:
    where = f"row {place.row}" if place.line is None else f"line {place.line}"
    return where if place.path == shown_path else f"{place.path}, {where}"
