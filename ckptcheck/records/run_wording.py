"""Exceptions and places of a dry run, cut down to one line."""

from __future__ import annotations

from ckptcheck.records.run import Crash, Raised, Site
from ckptcheck.records.wording import shortened

MAX_MESSAGE = 300


def crash_line(crash: Crash) -> str:
    return first_line(exception_text(crash.causes[0]))


def exception_text(raised: Raised) -> str:
    return f"{raised.kind}: {raised.message.strip()}".removesuffix(": ")


def first_line(text: str) -> str:
    return shortened(text.strip().partition("\n")[0], MAX_MESSAGE)


def site_text(site: Site) -> str:
    return f"{(site.path or '').rpartition('-packages/')[2]}:{site.line}"
