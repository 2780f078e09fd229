"""Characters that an editor has put into a script, and that the shell takes at their word."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ckptcheck.files.text import DOCUMENT_SUFFIXES
from ckptcheck.jobs.facts import AtWord, CarriageReturn, PastedDash, WindowsLineEndings
from ckptcheck.jobs.job import Job
from ckptcheck.records.facts import Fact
from ckptcheck.records.source import Source
from ckptcheck.shell.script import MAX_SCRIPT_BYTES
from ckptcheck.shell.words import SourceSpan, spelled

_PASTED_FLAG = re.compile(r"-?[\u2010-\u2015\u2212]-?[\u2010-\u2015\u2212]?([A-Za-z][\w.-]*(=.*)?)")


def pasted_dashes(job: Job) -> Iterator[Fact]:
    for word in job.command.words[1:]:
        if found := _PASTED_FLAG.fullmatch(spelled(word.text)):
            hyphens = "-" if len(found[1]) == 1 else "--"
            yield PastedDash(None, found[0], hyphens + found[1]).given(AtWord(word))


def line_endings(script: str | None, jobs: Sequence[Job]) -> Iterator[Fact]:
    """One fact for each shell script with CRLF: an error where bash would lose a path or a flag."""
    spots = (spot for job in jobs for word in job.command.words for spot in (word.spot, word.set_at) if spot)
    for path in dict.fromkeys([script, *(spot.path for spot in spots)]):
        if path is None or path.lower().endswith((*DOCUMENT_SUFFIXES, ".py")):
            continue
        lines = Source(path).read(0, MAX_SCRIPT_BYTES).split(b"\n")
        if marked := {number for number, line in enumerate(lines, 1) if line.endswith(b"\r")}:
            yield next(_harm(path, marked, jobs), WindowsLineEndings(path, severity="warning"))


def _harm(path: str, marked: set[int], jobs: Sequence[Job]) -> Iterator[Fact]:
    def is_before(spot: SourceSpan | None, ending: bytes) -> bool:
        if spot is None or spot.path != path or spot.line not in marked:
            return False
        return re.compile(ending).match(spot.content, spot.end) is not None

    for job in jobs:
        for word in job.command.words:
            if is_before(word.spot, rb"[\"']?[ \t]*\\\n"):
                effect = "the command would run without the flags on its later lines"
                yield CarriageReturn(path, None, effect).given(AtWord(word))
        for need in job.needs:
            if not need.implicit and any(
                is_before(s, rb"[\"']?\n") for s in (need.word.spot, need.word.set_at)
            ):
                yield CarriageReturn(path, need.flag, need.effect).given(AtWord(need.word))
