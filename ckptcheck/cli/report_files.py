"""`--report FORMAT=FILE`: the report in files beside the one that is printed."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from ckptcheck.records.inputs import Inputs, recording
from ckptcheck.reports import render

if TYPE_CHECKING:
    from ckptcheck.files.output import Output
    from ckptcheck.reports.report import Report

_SAMPLE_BYTES = 1 << 16
# How a JSON, a SARIF, a JUnit and a Markdown report start. The other formats end in the verdict.
_REPORT_START = rb'\{"schema": \d+, "verdict": |[{<][\s\S]{0,400}\bname(": |=)"ckptcheck"|## ckptcheck: '
_REPORT_END = rb"(pass|fail|incomplete|unknown): "


@contextmanager
def saving_reports(
    files: Sequence[tuple[str, str]], arguments: Iterable[Any]
) -> Iterator[Callable[[Report], bool]]:
    """Surrounds a command. Yields what saves its report, and says whether every file was written."""
    if not files:
        yield lambda _report: True
        return
    words = _words(arguments)
    for _, path in files:
        if any(os.path.realpath(word) == os.path.realpath(path) for word in words):
            raise click.UsageError(f"--report would replace {path}, which this command also names")

    def save(report: Report) -> bool:
        # The report tells of an input that changed, so it is written even then.
        inputs.is_settled = True
        saved = [_save(render(report, name), path, inputs) for name, path in files]
        return all(saved)

    with recording() as inputs:
        yield save


def _words(arguments: Iterable[Any]) -> list[str]:
    given = [word for value in arguments for word in (value if isinstance(value, tuple) else (value,))]
    return [word for word in given if isinstance(word, str)]


def _save(text: str, path: str, inputs: Inputs) -> bool:
    from ckptcheck.files.output import resolve_output
    from ckptcheck.files.staging import write_text
    from ckptcheck.records.errors import CannotCheck, cause_of

    try:
        if _is_stream(path):
            with open(path, "a", encoding="utf-8", errors="backslashreplace", newline="\n") as stream:
                stream.write(text)
            return True
        output = resolve_output(path, force=True)
        _require_replaceable(output, inputs)
        # That has judged the inputs, among which an earlier report may well be.
        with recording():
            write_text(output.through_link(), text)
    except CannotCheck as obstacle:
        click.echo(f"no report was saved: {obstacle}", err=True)
        return False
    except OSError as error:
        click.echo(f"the report could not be written to {path}: {cause_of(error)}", err=True)
        return False
    return True


def _is_stream(path: str) -> bool:
    """A pipe, a device, or what the shell has opened: /dev/stdout is one even where it leads to a file."""
    if os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _require_replaceable(output: Output, inputs: Inputs) -> None:
    from ckptcheck.files.paths import is_same
    from ckptcheck.records.errors import CannotCheck

    if not os.path.isfile(output.place):
        return
    for place, shown in inputs.given.items():
        if is_same(place, output.place):
            raise output.replacing(shown)
    with open(output.place, "rb") as file:
        head = file.read(_SAMPLE_BYTES)
        file.seek(max(os.path.getsize(output.place) - _SAMPLE_BYTES, 0))
        last_line = file.read().rstrip().rpartition(b"\n")[2]
    # An input folder may hold an earlier report, which the search for inputs has then opened too.
    if not head or re.match(_REPORT_START, head) or re.match(_REPORT_END, last_line):
        return
    output.require_no_input()
    # A check that stops early never reaches some of its inputs.
    if b"\0" in head:
        raise CannotCheck(f"{output.shown} exists and is not text, so it is no report; choose another path")
