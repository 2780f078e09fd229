"""Answer for absent files from the lock, and notice the files that no longer match it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ckptcheck.files import git
from ckptcheck.locking.answers import question_of, recall, still_holds
from ckptcheck.locking.lock_file import LOCK_NAME, LockFile, damaged
from ckptcheck.locking.mirror import MORE_FILES, CloneView
from ckptcheck.locking.places import Checkout, digest_of
from ckptcheck.locking.remarks import Wording
from ckptcheck.records.errors import CannotCheck, Fault, NotDescribed
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Missing
from ckptcheck.records.facts.locks import IgnoredByGit, NotAsLocked
from ckptcheck.records.findings import Skipped
from ckptcheck.records.locking import with_lock
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

if TYPE_CHECKING:
    from ckptcheck.jobs.facts import PathAbsent

_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError, OverflowError)
# Kinds of question whose answer is a file's description, and not just a step towards one.
# Where the lock was not asked these, "no" leaves a gap further on.
_NO_BY_DEFAULT = ("format", "pickle", "saved after")
_DESCRIPTIONS = ("checkpoint", "infos", "layout", "vocabularies", "tokenizer", "data", "indexed")
# The entries of a gate ask these of the same files, and nobody changes the answers.
_SHARED = ("format", "vocabularies", "tokenizer")


class _Notes:
    """What answering has shown, beside the answers."""

    def __init__(self) -> None:
        # The locked paths that there were answers about.
        self.used: dict[str, None] = {}
        # Those that were asked about, with or without an answer.
        self.met: dict[str, None] = {}
        self.stale: dict[str, None] = {}
        self.gaps: list[Skipped] = []

    def add(self, other: _Notes) -> None:
        self.used |= other.used
        self.met |= other.met
        self.stale |= other.stale
        self.gaps += other.gaps


class Replay:
    def __init__(
        self, lock: LockFile, checkout: Checkout, mirror: CloneView | None, hides_hub: bool = False
    ) -> None:
        """`hides_hub` has the lock answer even for models that are in this machine's cache."""
        self._lock, self._real, self._mirror, self._hides_hub = lock, checkout, mirror, hides_hub
        self._checkout = Checkout(mirror.folder, mirror.top) if mirror else checkout
        self._stand_ins = mirror.names if mirror else {}
        self._held: set[str] | None = None
        self._shared: dict[tuple[str, str], tuple[Any, _Notes]] = {}
        self.start_entry()

    def start_entry(self) -> None:
        self.notes = _Notes()
        # Only the last entry's answers are kept, so that memory does not grow with the gate.
        self._shared_before, self._shared = self._shared, {}

    def answer(self, kind: str, source: Source, arguments: tuple[Any, ...], read: Callable[[], Any]) -> Any:
        question = question_of(kind, arguments)
        if kind not in _SHARED:
            return self._answer(kind, question, source, read)
        key = source.path, question
        if known := self._shared.get(key) or self._shared_before.get(key):
            self._shared[key] = known
            self.notes.add(known[1])
            return known[0]
        outer, self.notes = self.notes, _Notes()
        try:
            self._shared[key] = self._answer(kind, question, source, read), self.notes
        finally:
            outer.add(self.notes)
            self.notes = outer
        return self._shared[key][0]

    def _answer(self, kind: str, question: str, source: Source, read: Callable[[], Any]) -> Any:
        stand_in = self._stand_in(source.path)
        name = stand_in or self._checkout.name_of(source.path) or ""
        answers = self._lock.described.get(name, {})
        if question not in answers:
            if stand_in and "document" not in answers and not source.is_dir():
                if kind not in _NO_BY_DEFAULT:
                    raise self._not_described(source)
                return None
            return read()
        if stand_in:
            return self._recall(name, question, source)
        gaps = len(self.notes.gaps)
        try:
            answer = read()
        except (Fault, CannotCheck) as obstacle:
            answer = obstacle
        if len(self.notes.gaps) > gaps:
            # It is there, and files that are a part of it are not.
            del self.notes.gaps[gaps:]
            return self._recall(name, question, source)
        if kind in _DESCRIPTIONS:
            self._compare(
                name, lambda: still_holds(answers[question], answer, Wording(source, self._checkout))
            )
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _recall(self, name: str, question: str, source: Source) -> Any:
        try:
            answer = recall(
                self._lock.described[name][question], Wording(source, self._checkout), self._left_open
            )
        except _MALFORMED:
            raise damaged(f"its description of {name} cannot be read") from None
        if answer and question.startswith(_DESCRIPTIONS):
            self.notes.used[name] = None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _compare(self, name: str, holds: Callable[[], bool]) -> None:
        with with_lock(None):
            if holds():
                return
        self._held = git.held_files(self._real.folder) if self._held is None else self._held
        # What was added to git after the lock was written is reviewed like any other change.
        if self._real.place_of(name) not in self._held:
            self.notes.stale[name] = None

    def opening(self, source: Source) -> None:
        stand_in = self._stand_in(source.path)
        answers = self._lock.described.get(stand_in or self._checkout.name_of(source.path) or "", {})
        if stand_in and "document" not in answers:
            raise self._not_described(source)
        if stand_in:
            self.notes.used[stand_in] = None
        elif "document" in answers and (name := self._checkout.name_of(source.path)):
            from ckptcheck.locking.recorder import document_of

            self._compare(name, lambda: bool(document_of(source, self._checkout) == answers["document"]))

    def hub_snapshot(self, name: str, revision: str, cached: str | None) -> str | None:
        commit = self._lock.models.get(f"{name}@{revision}")
        if not commit or self._mirror is None or (cached and not self._hides_hub):
            return cached
        place = self._mirror.place_of(commit if "/" in commit else f"hf://{name}@{commit}")
        return place if os.path.isdir(place) else cached

    def remote(self, url: str, connect: Callable[[], Source]) -> Source:
        """A runner may have no network or no credentials, so a locked URL is not fetched."""
        place = self._mirror and self._mirror.place_of(self._checkout.name_of(url) or "")
        return Source(place) if place and place in self._stand_ins else connect()

    def _stand_in(self, path: str) -> str | None:
        name = self._stand_ins.get(os.path.realpath(path)) if self._stand_ins else None
        if name is not None:
            self.notes.met[name] = None
        return name

    def _not_described(self, source: Source) -> NotDescribed:
        path = source.parent.path if source.name == MORE_FILES else source.path
        absence = NotDescribed(path, "content")
        self.notes.gaps.append(absence.gap)
        return absence

    def _left_open(self, path: str, what: str, matters: bool) -> None:
        self.notes.gaps.append(Skipped(f"{path}: {what}", "the lock does not record that", "data", matters))

    def review(self, log: Log) -> bool:
        reviewed = [self._reviewed(fact) for fact in log.facts]
        log.facts[:] = [fact for fact in reviewed if fact]
        log.skipped += self.notes.gaps
        if self.notes.stale:
            first, *others = self.notes.stale
            log.add(NotAsLocked(first, tuple(others), severity="warning"))
        if self.notes.used:
            log.check_routine(f"{listing(self.notes.used, 6)}, from {LOCK_NAME}")
        is_left_open = any(gap.matters for gap in self.notes.gaps)
        if is_left_open:
            log.check_routine("what the lock knows of its files")
        return is_left_open and not any(isinstance(fact, Missing) for fact in log.facts)

    def _reviewed(self, fact: Fact) -> Fact | None:
        """What is only an effect of a file's absence here is a gap, and no fault."""
        if isinstance(fact, Missing):
            return self._reviewed_absence(fact, fact.path or "")
        if fact.rule == "missing-file":
            from ckptcheck.jobs.facts import PathAbsent

            if isinstance(fact, PathAbsent):
                return self._reviewed_absence(fact, fact.need.path)
        name = self._stand_in(fact.path or "")
        if (
            name
            and fact.rule == "broken-file"
            and os.path.isfile(fact.path or "")
            and not self._is_known(name)
        ):
            self.notes.gaps.append(NotDescribed(fact.path or "", "content").gap)
            return None
        return fact

    def _is_known(self, name: str) -> bool:
        """Whether a description gave the fault: the file's own, or that of another file of the same whole."""
        folder = name.rpartition("/")[0]
        return any(
            used == folder or used.rpartition("/")[0] == folder for used in self.notes.used
        ) and not any(gap.matters for gap in self.notes.gaps)

    def _reviewed_absence(self, fact: Missing | PathAbsent, path: str) -> Fact | None:
        name = self._checkout.name_of(path)
        if name is None and digest_of(path) in self._lock.outside:
            why = (
                "it lies outside the project, so the lock cannot describe it; "
                "name it through a link in the project"
            )
            self.notes.gaps.append(Skipped(path, why, "file"))
            return None
        if name and any(
            name.startswith(f"{folder}/") and folder in self._stand_ins.values()
            for folder in self._lock.unlisted
        ):
            self.notes.gaps.append(NotDescribed(name, "existence").gap)
            return None
        has_slip = fact.meant is not None
        if name and not has_slip and git.is_ignored(name, self._real.folder):
            return (replace(fact, may_be_on_hub=False) if isinstance(fact, Missing) else fact).given(
                IgnoredByGit()
            )
        return fact
