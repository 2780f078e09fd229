"""The options that every reporting command takes, and the printing of its report."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import click

from ckptcheck.records.findings import RULES
from ckptcheck.reports import FORMATS, render

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report

INTERRUPTED = 130

# Whether a path exists or can be read is for the check to say, in its report.
PATH = click.Path(readable=False)


def reporting(ask: Callable[..., Report]) -> Callable[..., None]:
    """Make a command of a function that returns a report. Put it below the command's own options."""

    @click.option(
        "--format", "format_name", type=click.Choice(list(FORMATS)), default="text", help="What to print."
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
        format_name: str, fail_on: Literal["error", "warning"], ignore: tuple[str, ...], **arguments: Any
    ) -> None:
        from ckptcheck.reports.report import judged

        try:
            report = judged(ask(**arguments), ignore, fail_on)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            sys.exit(INTERRUPTED)
        write(_rendered(report, format_name))
        sys.exit(report.exit_status)

    return command


def write(text: str) -> None:
    """Print to stdout, in whatever encoding the console has. A closed pipe ends quietly."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _rendered(report: Report, format_name: str) -> str:
    wants_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    if format_name == "text" and wants_colour and sys.stdout.isatty():
        from ckptcheck.reports import terminal

        return terminal.render(report, colour=True)
    return render(report, format_name)
