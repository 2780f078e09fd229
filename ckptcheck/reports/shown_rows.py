"""The rows that `--show` asked for, as text that goes before the report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ckptcheck.records.wording import count
from ckptcheck.reports.visible import visible

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report

OPENING, CLOSING = "⟦", "⟧"


def shown_rows(report: Report, colour: bool = False) -> str:
    return "".join(f"{_title(row)}\n  {_text(row, colour)}\n\n" for row in report.extra.get("shown", ()))


def _title(row: Mapping[str, Any]) -> str:
    pieces = row["pieces"]
    name = ", ".join(filter(None, [row["path"], f"row {row['row']}", row["column"]]))
    title = f"{visible(name)}: {count(sum(len(piece['ids']) for piece in pieces), 'token')}"
    if any(piece["trained"] is None for piece in pieces):
        return title
    trained = sum(len(piece["ids"]) for piece in pieces if piece["trained"])
    return f"{title}, {OPENING}{trained} trained{CLOSING}"


def _text(row: Mapping[str, Any], colour: bool) -> str:
    """A line break is spelled out too, since it is a token like any other."""
    parts = []
    for piece in row["pieces"]:
        text = "\\n\n  ".join(map(visible, piece["text"].split("\n")))
        if piece["trained"]:
            text = f"{OPENING}{text}{CLOSING}".replace(f"\n  {CLOSING}", f"{CLOSING}\n  ")
        if piece["trained"] and colour:
            import click

            text = click.style(text, fg="green")
        parts.append(text)
    return "".join(parts).removesuffix("\n  ")
