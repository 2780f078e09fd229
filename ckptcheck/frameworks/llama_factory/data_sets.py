"""The data sets that a run names, by way of `dataset_info.json`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ckptcheck.config.options import Option
from ckptcheck.files.locate import nearest
from ckptcheck.files.text import read_json
from ckptcheck.jobs.facts import AtWord, DataSetUndefined
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.trainer import Flag
from ckptcheck.records.errors import CannotCheck, cause_of
from ckptcheck.records.facts.files import Broken
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known

_REGISTRY = "dataset_info.json"
_DEFAULT_FOLDER = "data"
# Values of `dataset_dir` that name no folder.
_REMOTE = ("ONLINE", "REMOTE:")
# Each of these takes the place of an entry's `file_name`.
_ELSEWHERE = ("hf_hub_url", "ms_hub_url", "om_hub_url", "script_url", "cloud_file_name")
_DATA = Flag("data")


def add_data_sets(job: Job) -> None:
    stated, encoded = job.take("dataset_dir"), job.take("tokenized_path")
    lists = [option for name in ("dataset", "eval_dataset") if (option := job.take(name))]
    names = [
        option._replace(word=option.word.part(name.strip()))
        for option in lists
        for name in option.text.split(",")
    ]
    if encoded and job.exists(job.path(encoded.text)):
        job.needs.append(job.need(encoded, _DATA))
        return
    if not names:
        return
    folder = stated.text if stated else _DEFAULT_FOLDER
    if folder.startswith(_REMOTE):
        job.needs += [job.need(name, _DATA)._replace(remote=name.text) for name in names]
        return
    registry = job.need(stated or lists[0], Flag("config"), job.path(os.path.join(folder, _REGISTRY)))
    if registry.found.state != "present":
        job.needs.append(registry)
        return
    source = Source(shown(registry.found.path))
    try:
        known = read_json(source)
    except (CannotCheck, OSError) as error:
        damage = f"{source} cannot be read: {cause_of(error)}" if isinstance(error, OSError) else str(error)
        job.faults.append(Broken(source.path, damage).given(AtWord(registry.word, is_about_file=True)))
        return
    for name in names:
        _add(job, name, known if isinstance(known, dict) else {}, folder, source.path)


def _add(job: Job, name: Option, known: Mapping[str, Any], folder: str, registry: str) -> None:
    entry = known.get(name.text)
    entry = entry if isinstance(entry, dict) else {}
    remote = next((str(entry[key]) for key in _ELSEWHERE if key in entry), None)
    if remote or not is_known(name.text):
        job.needs.append(job.need(name, _DATA)._replace(remote=remote, entry=entry))
    elif isinstance(file := entry.get("file_name"), str):
        job.needs.append(job.need(name, _DATA, job.path(os.path.join(folder, file)))._replace(entry=entry))
    else:
        meant = nearest(name.text, [other for other in known if other != name.text])
        job.faults.append(DataSetUndefined(registry, name.text, meant).given(AtWord(name.word)))
