"""Find the labels that a job trains on. A file that it names comes before whatever lies in its folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ckptcheck.commands.launch.data import files_of
from ckptcheck.files.paths import is_within
from ckptcheck.formats.datasets import find_fields
from ckptcheck.formats.labels import masks
from ckptcheck.formats.labels.column_names import label_columns
from ckptcheck.formats.labels.search import LabelSearch, SearchLimits
from ckptcheck.jobs.common_flags import DATA_WORDS
from ckptcheck.jobs.job import Job, names_in
from ckptcheck.records.dataset import Field
from ckptcheck.records.log import Log
from ckptcheck.records.roles import words
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known

LIMITS = SearchLimits(entries=200_000, file_bytes=64 << 20)

_PICTURES = re.compile(r"(jpeg)?images?|imgs?|img_dir", re.I)
_TABLES = (".parquet", ".pq", ".arrow")


class FoundLabels(NamedTuple):
    fields: list[Field]
    # Whether they only lie near what the job names, or among labels of another kind.
    is_guess: bool = False


def find_job_labels(job: Job, paths: Sequence[str], log: Log) -> FoundLabels:
    roots = [path for path in paths if os.path.isdir(path)]
    every = list(dict.fromkeys([*paths, *_below(job, roots)]))
    files = [path for path in every if os.path.isfile(path)]
    folders = [path for path in every if os.path.isdir(path)]
    inner = [
        path for path in folders if not any(path != other and is_within(other, path) for other in folders)
    ]
    outer = [path for path in folders if path not in inner]
    beside = [sibling for folder in inner for sibling in _masks_beside(folder)]
    columns = [o.text for name, o in job.options.given.items() if {"label", "column"} <= set(words(name))]
    for places in (files, inner, outer, beside):
        search = LabelSearch(log, columns, roots, LIMITS)
        search.search([Source(path) for path in places])
        if fields := search.fields or [field for path in places for field in _in_tables(path)]:
            # Where files give the labels, folders only share out the pictures.
            fields = [field for field in fields if field.label_format != "folders"] or fields
            is_mixed = len({field.label_format for field in fields}) > 1
            return FoundLabels(fields, is_mixed or places is beside)
    return FoundLabels([])


def _below(job: Job, roots: Sequence[str]) -> Iterator[str]:
    """The paths that a config gives from one of its data roots."""
    for option in (*job.options.given.values(), *job.listed_options()):
        is_data = not (DATA_WORDS | {"dataloader", "list", "dir"}).isdisjoint(words(option.flag))
        if is_data and option.text and is_known(option.text) and not os.path.isabs(option.text):
            paths = (os.path.normpath(os.path.join(root, option.text)) for root in roots)
            yield from filter(os.path.exists, paths)


def _masks_beside(folder: str) -> Iterator[str]:
    """`masks` for `images`, and `masks/train` for `images/train`."""
    whole = os.path.abspath(folder)
    for pictures, split in ((whole, ""), os.path.split(whole)):
        home, name = os.path.split(pictures)
        for other in names_in(home) if _PICTURES.fullmatch(name) else ():
            path = os.path.normpath(os.path.join(home, other, split))
            if os.path.isdir(path) and masks.is_named_for_masks(Source(os.path.join(home, other))):
                yield shown(path)


def _in_tables(path: str) -> list[Field]:
    """The column of class ids in Parquet and Arrow files."""
    tables = [Source(file) for file in files_of(path) if file.endswith(_TABLES)]
    if sum(table.size() for table in tables) > LIMITS.file_bytes:
        return []
    found = [field for table in tables for field in find_fields(table, Log())]
    names = label_columns([field.name for field in found])
    return [replace(field, label_format="csv", classes=None) for field in found if field.name in names]
