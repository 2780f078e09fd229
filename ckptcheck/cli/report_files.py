"""`--report FORMAT=FILE`: the report in files beside the one that is printed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from ckptcheck.reports import render

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report


def _refuse_inputs(reports: list[str], arguments: Iterable[Any]) -> None:
    given = [word for value in arguments for word in (value if isinstance(value, tuple) else (value,))]
    for path in reports:
        if any(isinstance(word, str) and os.path.realpath(word) == os.path.realpath(path) for word in given):
            raise click.UsageError(f"--report would replace {path}, which this command also names")


def _save(text: str, path: str) -> bool:
    try:
        os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
        with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.write(text)
    except OSError as error:
        click.echo(f"the report could not be written to {path}: {(error.strerror or '').lower()}", err=True)
        return False
    return True


@contextmanager
def saving_reports(
    files: Sequence[tuple[str, str]], arguments: Iterable[Any]
) -> Iterator[Callable[[Report], bool]]:
    """Surrounds a command. Yields what saves its report, and says whether every file was written."""
    _refuse_inputs([path for _, path in files], arguments)

    def save(report: Report) -> bool:
        saved = [_save(render(report, name), path) for name, path in files]
        return all(saved)

    yield save
