"""Data sets that a config lists in the terms of `datasets.load_dataset`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from glob import iglob
from typing import Any

from ckptcheck.config.options import Option
from ckptcheck.config.tree import Keys, entries
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.jobs.trainer import Flag

# Sources that only name the format of `data_files`.
_FORMATS = frozenset({"json", "csv", "parquet", "arrow", "text", "imagefolder", "audiofolder", "webdataset"})
_FILE = Flag("data", always_path=True)
_SOURCE = Flag("data", hub=True, always_path=True)


def listed_sets(job: Job, name: str) -> Iterator[tuple[Keys, Mapping[str, Any]]]:
    """The tables under that key of the config, which holds one or a list of them."""
    value = job.config.get((name,))
    if isinstance(value, Mapping | list):
        job.taken.update(key for key in job.options.given if key.partition(".")[0] == name)
    if isinstance(value, Mapping):
        yield (name,), value
    for place, entry in enumerate(value if isinstance(value, list) else ()):
        if isinstance(entry, Mapping):
            yield (name, str(place)), entry


def add_data_set(job: Job, keys: Keys, entry: Mapping[str, Any], source_key: str) -> None:
    """A need for each of its files, or one for its place on the Hub."""
    source = entry.get(source_key)
    files = [job.config_option((*keys, "data_files"), text) for text in _texts(entry.get("data_files"))]
    named = job.config_option((*keys, source_key), source) if isinstance(source, str) else None
    needs: list[RequiredPath] = []
    if named and named.text not in _FORMATS:
        home = data_source(job, named)
        is_folder = os.path.isdir(home.found.path)
        if not files or not (is_folder or all(job.exists(job.path(file.text)) for file in files)):
            needs, files = [home], []
        files = [_inside(job, home, file) for file in files]
    elif not files and isinstance(folder := entry.get("data_dir"), str):
        files = [job.config_option((*keys, "data_dir"), folder)]
    needs += [need for file in files for need in _matches(job, file)]
    job.needs += [need._replace(entry=entry) for need in needs]


def data_source(job: Job, option: Option) -> RequiredPath:
    """A file or folder, or else a name on the Hub."""
    need = job.named(option, _SOURCE) or job.need(option, _SOURCE)
    # The cache of models says nothing about a data set.
    is_name = need.path != job.path(option.text) or need.fixes
    return job.need(option, _SOURCE)._replace(remote=option.text) if is_name else need


def _inside(job: Job, home: RequiredPath, file: Option) -> Option:
    path = os.path.join(home.word.text, file.text)
    is_inside = next(iglob(job.path(path)), None) and not job.exists(job.path(file.text))
    return file._replace(word=file.word._replace(text=path)) if is_inside else file


def _matches(job: Job, file: Option) -> list[RequiredPath]:
    need = job.named(file, _FILE) or job.need(file, _FILE)
    if need.remote or need.found.state != "absent":
        return [need]
    return [job.need(file, _FILE, path) for path in sorted(iglob(need.path, recursive=True))] or [need]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        yield from (item for item in value if isinstance(item, str))
    elif isinstance(value, Mapping):
        yield from (text for _, inner in entries(value) for text in _texts(inner))
