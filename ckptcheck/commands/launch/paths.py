"""Is each file that a plan needs there? One mistake, however often a loop repeats it, is one finding."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ckptcheck.commands.launch.suggestions import meant
from ckptcheck.config.placeholders import PLACEHOLDER
from ckptcheck.jobs.facts import AtWord, PathAbsent
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.findings import Skipped
from ckptcheck.records.log import Log
from ckptcheck.records.wording import command, listing
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import SourceSpan, causes, is_known, spelled


def described(need: RequiredPath) -> str:
    return f"{need.flag} at {need.word.spot.label}" if need.word.spot.path else need.flag


def unlock(text: str) -> str:
    """Why a value is not known, and how to make it so."""
    names = causes(text)
    reason = f"only running could tell {listing(names)}"
    if all(name[1:].isdigit() for name in names):
        return f"{reason}; give the script's arguments after its name"
    return (
        f"{reason}; set it in the environment" if all(name[1:].isidentifier() for name in names) else reason
    )


def _skip_remote(need: RequiredPath, name: str, log: Log) -> None:
    if "://" in name:
        log.skip("file", name, "it is an address, and launch downloads nothing")
    elif need.role == "data":
        log.skip("data", name, "it is taken for a data set on the Hub, and launch downloads nothing")
    else:
        why = "it is taken for a name on the Hub, and is not in its cache"
        log.skip("file", name, why, command=command("hf", "download", name))


class Presences:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._absent: dict[str, PathAbsent] = {}
        # The first absent path of each argument, and of each path that was reported under another.
        self._group: dict[object, str] = {}

    def is_there(
        self, need: RequiredPath, folder: str, earlier: Sequence[Job] = (), unsure: SourceSpan | None = None
    ) -> bool:
        """Whether the file can be read now. If not, the report will say why."""
        log, found, name = self._log, need.found, spelled(shown(need.path))
        if found.state == "present" and not need.remote:
            log.coverage.expect(shown(found.path), Skipped(name, "launch has nothing to compare it with"))
            return True
        if need.remote:
            _skip_remote(need, spelled(need.remote), log)
        elif found.state == "coming" and found.by:
            log.check_routine(f"{described(need)} names what {found.by.label} writes first")
            if need.role != "file":
                log.skip(
                    "file",
                    f"what is in the file of {described(need)}",
                    f"{found.by.label} has yet to write it",
                )
        elif not is_known(found.path) and (unfilled := PLACEHOLDER.search(need.word.text)):
            log.skip("file", described(need), f"only the program could fill in {unfilled[0]}")
        elif not is_known(found.path):
            log.skip("file", described(need), unlock(found.path))
        elif need.severity == "note":
            state = "is empty" if found.state == "empty" else "does not exist"
            log.skip("file", described(need), f"{name} {state}, but the program may make it or do without")
        elif unsure:
            log.skip(
                "file",
                described(need),
                f"{name} does not exist, but only running could tell if {unsure.label} leads there",
            )
        else:
            self._note_absent(need, folder, earlier)
        return False

    def report(self) -> None:
        self._log.add(*(fact.given(AtWord(fact.need.word)) for fact in self._absent.values()))

    def _note_absent(self, need: RequiredPath, folder: str, earlier: Sequence[Job]) -> None:
        path = need.found.path
        if path in self._group:
            return
        place = (need.word.spot.path, need.word.spot.line, need.flag, need.effect)
        # Files of one kind in a folder that is not there are one mistake too.
        home = os.path.dirname(path)
        keys: list[object] = [place] if os.path.isdir(home) else [place, (home, need.flag)]
        # So is whatever lies below a folder that has been reported.
        keys += [str(above) for above in Path(path).parents if str(above) in self._absent]
        if first := next((self._group[key] for key in keys if key in self._group), None):
            self._group[path] = first
            self._absent[first].repeats.append(shown(path))
            return
        other = meant(need, folder, earlier)
        if need.found.state == "maybe" and need.found.by:
            if other is None:
                why = f"{shown(path)} does not exist yet, but {need.found.by.label} may write it"
                self._log.skip("file", described(need), why)
                return
            need = need._replace(
                severity="warning", effect=f"unless {need.found.by.label} writes it, {need.effect}"
            )
        self._group.update(dict.fromkeys([path, *keys], path))
        link_to = os.readlink(need.path) if os.path.islink(need.path) else None
        self._absent[path] = PathAbsent(
            shown(need.path), need, folder, other, [], link_to, severity=need.severity
        )
