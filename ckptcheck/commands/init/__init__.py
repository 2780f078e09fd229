"""Look through a project, try what it runs, and write a first config for `check`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ckptcheck.commands.answer import answer
from ckptcheck.commands.gate.config import CONFIG_NAME, holds_config
from ckptcheck.commands.init.budget import OutOfTime, TimeBudget
from ckptcheck.commands.init.drafts import DraftEntry, config_text
from ckptcheck.commands.init.project import Project
from ckptcheck.commands.init.search import EntrySearch
from ckptcheck.commands.inspect import inspect
from ckptcheck.commands.launch import launch
from ckptcheck.commands.vocab import vocab
from ckptcheck.files.output import resolve_output
from ckptcheck.files.staging import write_text
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Table
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.wording import count
from ckptcheck.reports.outcomes import gaps_by_code
from ckptcheck.reports.report import Report, judged

MAX_SHOWN = 20


def init(force: bool = False) -> Report:
    return answer(lambda log: _write(force, log))


def _write(force: bool, log: Log) -> None:
    if not force and (present := holds_config(Path())):
        raise CannotCheck(f"{present} already holds a config; pass --force to write {CONFIG_NAME} anyway")
    output = resolve_output(CONFIG_NAME, force=force).through_link()
    project, budget = Project(), TimeBudget()
    search = EntrySearch(project, budget, log)
    entries = search.entries()
    if not entries:
        nothing = "no training script, config, encoded data or checkpoint was found below this folder"
        raise CannotCheck("; not looked at: ".join([nothing, *search.remarks]))
    for entry in entries:
        if not entry.obstacle:
            _try(entry, budget)
        if entry.obstacle:
            log.skip("file", entry.name, f"{entry.obstacle}; its entry is commented out", matters=False)
    write_text(output, config_text(entries))
    log.tables += _tables(entries, search.remarks)
    in_use = sum(not entry.obstacle for entry in entries)
    log.check(f"{count(len(project.folders), 'folder')} for things to list, and listed {in_use}")


def _try(entry: DraftEntry, budget: TimeBudget) -> None:
    """Run it as `check` will. None of these commands starts the user's code."""
    questions = {
        "launch": partial(launch, entry.path, entry.args or ()),
        "vocab": partial(vocab, [entry.path], VocabOptions()),
        "inspect": partial(inspect, entry.path),
    }
    try:
        report = budget.spend(questions[entry.command])
    except OutOfTime:
        entry.obstacle = f"it was not tried to the end; {budget.limits}"
        return
    entry.accepted = gaps_by_code(report)
    report = judged(report, entry.accepted, "incomplete")
    entry.fails = not report
    if report.reason:
        first_gaps = [gaps[0] for gaps in entry.accepted.values()]
        entry.obstacle = ": ".join([report.reason, *first_gaps[-1:]])
    elif entry.fails:
        entry.obstacle = entry.excuse


def _tables(entries: Sequence[DraftEntry], remarks: Sequence[str]) -> list[Table]:
    in_use = sorted((entry for entry in entries if not entry.obstacle), key=lambda entry: not entry.fails)
    waiting = [(entry.command, entry.name, entry.obstacle) for entry in entries if entry.obstacle]
    parts: dict[str, Sequence[tuple[str, ...]]] = {
        "commented out": waiting,
        "not looked at": [(remark,) for remark in remarks],
        "next": _next_steps(in_use),
    }
    rows = [(entry.command, entry.name, _state(entry)) for entry in in_use]
    tables = [_table(title, part) for title, part in parts.items() if part]
    return [_table(f"wrote {CONFIG_NAME}", rows), *tables]


def _table(title: str, rows: Sequence[tuple[str, ...]]) -> Table:
    if len(rows) > MAX_SHOWN + 1:
        rows = [*rows[:MAX_SHOWN], (f"and {len(rows) - MAX_SHOWN} more",)]
    return Table(title, (), tuple(rows))


def _state(entry: DraftEntry) -> str:
    if entry.fails:
        return "fails now"
    return f"accepted gaps: {', '.join(entry.accepted)}" if entry.accepted else ""


def _next_steps(in_use: Sequence[DraftEntry]) -> list[tuple[str, str]]:
    steps = []
    if not in_use:
        steps.append((f"edit {CONFIG_NAME}", "complete an entry, and remove its comment signs"))
    if failing := sum(entry.fails for entry in in_use):
        steps.append(("ckptcheck check", f"shows what is wrong with {count(failing, 'entry', 'entries')}"))
    return [
        *steps,
        ("ckptcheck lock", "describes the weights and data that git does not hold"),
        (f"git add {CONFIG_NAME} ckptcheck.lock", "and commit both"),
        ("ckptcheck check", "is the step to add to CI"),
    ]
