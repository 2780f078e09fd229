"""Run every check that a config lists, and give one report."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ckptcheck.checks.answer import answer
from ckptcheck.checks.gate_config import Entry, find_config, read_entries
from ckptcheck.records.dataset import VocabOptions
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Finding, Log, Table
from ckptcheck.records.target import DiffOptions
from ckptcheck.records.wording import command, count, path_word
from ckptcheck.reports.report import Report, judged
from ckptcheck.reports.terminal import summary

Settings = Mapping[str, Any]


def check(config: str | None = None) -> Report:
    """The entries run in the config's folder, so this changes the working folder until it returns."""
    return answer(lambda log: _run_all(config or find_config(), log))


def run_entry(entry: Entry) -> Report:
    report = _COMMANDS[entry.command](entry.settings)
    if any(f.rule == "missing-file" and f.message == report.reason for f in report.findings):
        # A listed file that has gone is an answer. Only on the command line is it a slip of the user's.
        report = replace(report, reason=None, checked=(*report.checked, "that its files exist"))
    report = judged(report, entry.settings.get("ignore", ()), "error")
    if entry.settings.get("fail_on") == "warning":
        raised = [replace(f, severity="error") if f.severity == "warning" else f for f in report.findings]
        return replace(report, findings=tuple(raised))
    return report


def _run_all(config: str, log: Log) -> None:
    entries, folder = read_entries(config), os.path.normpath(os.path.dirname(config))
    with _working_in(folder):
        results = [(entry.name, run_entry(entry)) for entry in entries]
    for name, report in results:
        log.add(*(_seen_from_here(finding, name, folder) for finding in report.findings))
        for what in report.checked:
            log.check(f"{name}: {what}")
        for skip in report.skipped:
            log.skip(f"{name}: {skip.what}", skip.why)
    title = f"{count(len(entries), 'entry', 'entries')} of {config}"
    title += "" if folder == os.curdir else f", with paths from {folder}"
    log.tables.append(
        Table(title, (), tuple((report.verdict, name, summary(report)) for name, report in results))
    )
    log.extra["entries"] = [{"name": name, "verdict": report.verdict} for name, report in results]
    if reasons := [f"{name}: {report.reason}" for name, report in results if report.reason]:
        raise CannotCheck("; ".join(reasons))


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    """Checkpoints hold relative paths of their own, so joining the config's paths would not be enough."""
    outer = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(outer)


def _seen_from_here(finding: Finding, entry: str, folder: str) -> Finding:
    finding = replace(finding, data={**finding.data, "entry": entry})
    if folder == os.curdir:
        return finding
    enter = command("cd", path_word(folder))
    fixes = [
        replace(fix, command=f"({enter} && {fix.command})") if fix.command else fix for fix in finding.fixes
    ]
    is_local = finding.path is not None and "://" not in finding.path
    path = os.path.normpath(os.path.join(folder, finding.path or "")) if is_local else finding.path
    return replace(finding, path=path, fixes=tuple(fixes))


def _path(settings: Settings, key: str) -> str | None:
    return os.path.expanduser(settings[key]) if key in settings else None


def _words(texts: list[str]) -> tuple[str, ...]:
    """A list of words, or one text that holds them all."""
    try:
        return tuple(shlex.split(texts[0]) if len(texts) == 1 else texts)
    except ValueError:
        return tuple(texts)


def _diff_options(settings: Settings) -> DiffOptions:
    return DiffOptions(
        key=settings.get("key"),
        old_vocab=_path(settings, "old_vocab"),
        allow=tuple(settings.get("allow", ())),
        values=settings.get("values", False),
        resume=settings.get("resume", False),
        world_size=settings.get("world_size"),
        base=_path(settings, "base"),
        python=_path(settings, "python"),
        model_class=settings.get("class"),
        arguments=settings.get("arg", {}),
        flags=_words(settings.get("flags", [])),
    )


def _inspect(settings: Settings) -> Report:
    from ckptcheck.checks.inspect import inspect

    return inspect(
        os.path.expanduser(settings["checkpoint"]), settings.get("key"), settings.get("values", False)
    )


def _diff(settings: Settings) -> Report:
    from ckptcheck.checks.diff import diff

    checkpoint, target = (os.path.expanduser(settings[key]) for key in ("checkpoint", "target"))
    return diff(checkpoint, target, _diff_options(settings))


def _vocab(settings: Settings) -> Report:
    from ckptcheck.checks.vocab import vocab

    options = VocabOptions(
        checkpoint=_path(settings, "checkpoint"),
        key=settings.get("key"),
        old_vocab=_path(settings, "old_vocab"),
        fields={name: str(limit) for name, limit in settings.get("field", {}).items()},
        dtype=settings.get("dtype"),
    )
    return vocab([os.path.expanduser(path) for path in settings["paths"]], options)


def _launch(settings: Settings) -> Report:
    from ckptcheck.checks.launch import LaunchOptions, launch

    words = [*settings.get("command", ()), *settings.get("args", ())]
    return launch(
        _path(settings, "script"), words, LaunchOptions(_path(settings, "cwd"), _diff_options(settings))
    )


_COMMANDS: Mapping[str, Callable[[Settings], Report]] = {
    "inspect": _inspect,
    "diff": _diff,
    "vocab": _vocab,
    "launch": _launch,
}
