"""The paths in a second config, which a job names to describe its data."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.config.options import Option
from ckptcheck.config.tree import ConfigFile
from ckptcheck.jobs.common_flags import DATA_WORDS, PATH_WORDS
from ckptcheck.jobs.job import Job
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.roles import words
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import Word


def paths_in_data_config(job: Job, option: Option) -> Iterator[Option]:
    named, path = set(words(option.flag)), job.path(option.text)
    is_config = path.endswith(".toml") or (path.endswith((".yaml", ".yml")) and named & {"config", "cfg"})
    if not (is_config and named & DATA_WORDS and os.path.isfile(path)):
        return
    try:
        file = ConfigFile(Source(shown(path)))
        top = file.span(())
    except (CannotCheck, OSError):
        # The check of the file itself says why.
        return
    whole = top._replace(start=0, end=len(top.content))
    for key, text in _texts("", file.document):
        if PATH_WORDS & set(words(key)):
            beside = os.path.join(os.path.dirname(option.text), text)
            is_beside = job.exists(job.path(beside)) and not job.exists(job.path(text))
            yield Option(f"{option.name}.{key}", Word(beside if is_beside else text, whole.narrowed(text)))


def _texts(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _texts(str(name), inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(key, inner)
