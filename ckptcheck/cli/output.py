"""The options that every reporting command takes, and the printing of its report."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

import click

from ckptcheck.cli.report_files import saving_reports
from ckptcheck.records.findings import RULES
from ckptcheck.reports import FORMATS, render

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report

CANNOT_CHECK = 2
INTERRUPTED = 130

# Whether a path exists or can be read is for the check to say, in its report.
PATH = click.Path(readable=False)


def reporting(ask: Callable[..., Report]) -> Callable[..., None]:
    """Make a command of a function that returns a report. Put it below the command's own options."""

    @click.option(
        "--format", "format_name", type=click.Choice(list(FORMATS)), default="text", help="What to print."
    )
    @click.option(
        "--report",
        "report_files",
        metavar="FORMAT=FILE",
        callback=_report_files,
        multiple=True,
        help="Also write the report to a file, as in sarif=report.sarif. Repeatable.",
    )
    @click.option(
        "--fail-on",
        type=click.Choice(["error", "warning"]),
        default="error",
        help="The mildest finding that gives exit status 1.  [default: error]",
    )
    @click.option(
        "--ignore",
        type=click.Choice(RULES),
        metavar="RULE",
        multiple=True,
        help="Turn this rule's findings into notes. Repeatable.",
    )
    @functools.wraps(ask)
    def command(
        format_name: str,
        report_files: list[tuple[str, str]],
        fail_on: Literal["error", "warning"],
        ignore: tuple[str, ...],
        **arguments: Any,
    ) -> None:
        from ckptcheck.reports.report import judged

        with saving_reports(report_files, arguments.values()) as save:
            try:
                report = judged(ask(**arguments), ignore, fail_on)
            except KeyboardInterrupt:
                click.echo("interrupted", err=True)
                sys.exit(INTERRUPTED)
            write(_rendered(report, format_name))
            is_saved = save(report)
        sys.exit(report.exit_status if is_saved else CANNOT_CHECK)

    return command


def write(text: str) -> None:
    """Print to stdout, in whatever encoding the console has. A closed pipe ends quietly."""
    if sys.stdout is None:
        return
    encoding = sys.stdout.encoding or "utf-8"
    if not "█".encode(encoding, "ignore"):
        text = text.replace("█", "#")
    try:
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except OSError as error:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            click.echo(f"the output could not be written: {(error.strerror or '').lower()}", err=True)
            sys.exit(CANNOT_CHECK)


def _rendered(report: Report, format_name: str) -> str:
    wants_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    if format_name == "text" and wants_colour and sys.stdout and sys.stdout.isatty():
        from ckptcheck.reports import terminal

        return terminal.render(report, colour=True)
    return render(report, format_name)


def _report_files(
    _ctx: click.Context, _param: click.Parameter, values: Iterable[str]
) -> list[tuple[str, str]]:
    files = []
    for value in values:
        format_name, _, path = value.partition("=")
        if format_name not in FORMATS or not path:
            raise click.BadParameter(
                f"{value!r} is not FORMAT=FILE, with one of {', '.join(FORMATS)} as FORMAT"
            )
        files.append((format_name, os.path.expanduser(path)))
    return files
