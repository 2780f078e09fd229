"""From the ids of one vocabulary to those of another, and when no such map can be right."""

from __future__ import annotations

from ckptcheck.compare.data.origin import MAX_UNKNOWN_SHARE
from ckptcheck.fixes.rows import counterparts
from ckptcheck.records.facts.recoding import OtherMarks, OtherPieces
from ckptcheck.records.vocabulary import Vocabulary

# What an id becomes when the new vocabulary has nothing for it.
UNKNOWN, LOST = -1, -2
# A few words may start with ## by chance; a subword vocabulary marks a good part of its tokens.
MIN_MARKED_SHARE = 0.03

# Each mark as it shows where every token has a line of its own.
_MARKS = ("@@\n", "\n##", "\n▁", "\nĠ", "</w>\n")
# These cut text by their own set of pieces, so a piece more or less changes the cuts.
_CUTTING_FORMATS = ("BPE", "Unigram", "WordPiece", "sentencepiece", "tiktoken")


def id_map(present: Vocabulary, wanted: Vocabulary) -> list[int]:
    """For each present id the wanted one, UNKNOWN for a word that has none, or LOST."""
    found = counterparts(present, wanted)
    markers = marker_ids(present)

    def other(index: int) -> int:
        if index not in present.tokens:
            # An id that the code keeps for itself, such as 0 for padding.
            return index if index not in wanted.tokens and index < wanted.size else LOST
        return UNKNOWN if "unk" in wanted.specials and index not in markers else LOST

    return [found[index] if index in found else other(index) for index in range(present.size)]


def marker_ids(vocabulary: Vocabulary) -> set[int]:
    """Special tokens other than the unknown one, which stands for a word."""
    return {index for purpose, index in vocabulary.specials.items() if purpose != "unk"}


def other_splitting(present: Vocabulary, wanted: Vocabulary) -> OtherMarks | OtherPieces | None:
    """How the two are known to cut text differently, or None."""
    marks = OtherMarks(mark_of(present), mark_of(wanted))
    if marks.present != marks.wanted:
        return marks
    if present.format not in _CUTTING_FORMATS and wanted.format not in _CUTTING_FORMATS:
        return None
    extras = {token for each in (present, wanted) for token in _extras(each)}
    if differing := (present.ids.keys() ^ wanted.ids.keys()) - extras:
        return OtherPieces(len(differing))
    return None


def mark_of(vocabulary: Vocabulary) -> str | None:
    lines = "\n".join(("", *vocabulary.ids, ""))
    marked = {mark.strip(): lines.count(mark) for mark in _MARKS}
    mark = max(marked, key=lambda mark: marked[mark])
    return mark if marked[mark] > MIN_MARKED_SHARE * len(vocabulary.ids) else None


def unknown_tokens(present: Vocabulary, wanted: Vocabulary) -> tuple[int, bool]:
    """How many the wanted one lacks, and whether the recorded counts make those most of the text."""
    lacking = [
        i for token, i in present.ids.items() if token not in wanted.ids and token not in present.fillers
    ]
    counts = present.counts or [1] * present.size
    return len(lacking), sum(counts[i] for i in lacking if i < len(counts)) > MAX_UNKNOWN_SHARE * sum(counts)


def _extras(vocabulary: Vocabulary) -> set[str]:
    specials = (vocabulary.tokens.get(index, "") for index in vocabulary.specials.values())
    return {*vocabulary.added, *vocabulary.fillers, *specials}
