"""Printing to stdout."""

from __future__ import annotations

import os
import sys

import click

CANNOT_CHECK = 2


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


def wants_colour() -> bool:
    is_refused = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return not is_refused and sys.stdout is not None and sys.stdout.isatty()
