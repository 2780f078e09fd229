"""One token on each line. Its id is the line's number from 0, or else the number that follows it."""

from __future__ import annotations

import re

from ckptcheck.files.text import head_text, read_text
from ckptcheck.formats.vocabularies.fairseq_dictionary import MIN_DISTINCT_SHARE
from ckptcheck.formats.vocabularies.json_maps import is_json
from ckptcheck.formats.vocabularies.labels import names_classes
from ckptcheck.formats.vocabularies.malformed import malformed, quoted
from ckptcheck.formats.vocabularies.maps import find_specials, stem
from ckptcheck.records.facts.files import Flaw
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

_NUMBERED_LINE = re.compile(r"(.+?)[ \t]+(-?\d{1,18}(\.\d+)?(e-?\d+)?)")


def read(source: Source) -> list[Vocabulary]:
    head = head_text(source)
    if head is None or is_json(source) or not (_looks_like_tokens(head) or names_classes(source)):
        return []
    lines = [line.rstrip(" \t") for line in read_text(source).removesuffix("\n").split("\n")]
    written = len(lines)
    while lines and not lines[-1]:
        lines.pop()
    ids: dict[str, int] = {}
    flaws = []
    for number, (token, index) in enumerate(_entries(lines, names_classes(source)), 1):
        if token in ids:
            effect = "the token takes its last id, and the earlier row is never used"
            flaws.append(
                Flaw(number, f"lists {quoted(token)} twice", effect, "Give the repeat a name of its own")
            )
        ids[token] = index
    if written > len(lines):
        effect = (
            "they are not counted here, but a loader that takes each line for a token needs a row for them"
        )
        flaws.append(Flaw(len(lines) + 1, "ends in blank lines", effect, "Delete the blank lines"))
    remarks = malformed(source.path, flaws, "warning" if len(ids) < len(lines) else "note")
    size = max(ids.values(), default=-1) + 1
    return [
        Vocabulary(
            source.path, "lines", ids, size, stem(source), specials=find_specials(ids), remarks=remarks
        )
    ]


def _looks_like_tokens(head: str) -> bool:
    """Prose and code have several words to a line."""
    lines = [line for line in head.split("\n") if line.strip()]
    return bool(lines) and sum(len(line.split()) > 3 for line in lines) * 4 <= len(lines)


def _entries(lines: list[str], are_classes: bool) -> list[tuple[str, int]]:
    numbered = [_NUMBERED_LINE.fullmatch(line) for line in lines if line]
    pairs = [(match[1], match[2]) for match in numbered if match]
    whole_lines = [(line, index) for index, line in enumerate(lines)]
    # In `Class 1` and `Class 2` the number is a part of the name.
    if (
        not pairs
        or len(pairs) < len(numbered)
        or len({token for token, _ in pairs}) < MIN_DISTINCT_SHARE * len(pairs)
    ):
        return whole_lines
    numbers = {int(number) for _, number in pairs if number.isdigit()}
    if len(numbers) == len(pairs) and max(numbers) <= len(pairs):
        return [(token, int(number)) for token, number in pairs]
    if are_classes:
        return whole_lines
    # Scores or frequencies, as in SentencePiece's .vocab.
    return [(token, index) for index, (token, _) in enumerate(pairs)]
