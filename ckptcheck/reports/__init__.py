"""One file for each output format. Each has `render(report) -> str`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report

FORMATS = {
    "text": "terminal",
    "json": "json_report",
    "sarif": "sarif",
    "junit": "junit",
    "github": "github",
    "markdown": "markdown",
}


def render(report: Report, format_name: str) -> str:
    text: str = import_module(f"{__name__}.{FORMATS[format_name]}").render(report)
    return text
