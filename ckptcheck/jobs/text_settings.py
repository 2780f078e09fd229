"""The settings with which a training command prepares raw text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ckptcheck.formats.chats.templates import template_file
from ckptcheck.jobs.job import Job
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.raw_text import ChatTemplate
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known


def length_setting(job: Job, name: str, default: int) -> tuple[int | None, str]:
    """The length, and its name as the command spells it. None where it is turned off."""
    option = job.options.given.get(name)
    if option is None:
        return default, name
    if not is_known(option.text):
        raise CannotCheck(f"only running could tell {option.flag}, at which its rows are cut")
    return (option.value if type(option.value) is int and option.value > 0 else None), option.flag


def stated_template(job: Job, path: str) -> ChatTemplate:
    return template_file(Source(shown(job.path(path))))


def names_in_table(table: Any) -> dict[str, str]:
    """The entries of a config's table that hold one name each."""
    entries = table.items() if isinstance(table, Mapping) else ()
    return {str(key): value for key, value in entries if isinstance(value, str)}
