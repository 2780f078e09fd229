"""What fairseq's translation and language modelling tasks load from a data-bin."""

from __future__ import annotations

import os
import re

from ckptcheck.jobs.facts import AtWord, NotInDataFolder
from ckptcheck.jobs.job import Job, RequiredPath, names_in
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known

_PAIRED = re.compile(r"[^.]+\.([^.-]+)-([^.-]+)\..+")


def check_data_bins(job: Job) -> None:
    options = job.options
    task = options.text("task", "task._name") or "translation"
    given = [options.text(*names) or "" for names in (("source_lang", "s"), ("target_lang", "t"))]
    train, valid = options.text("train_subset") or "train", options.text("valid_subset") or "valid"
    is_open = options.unread or options.get("user_dir") or not all(map(is_known, [*given, train, valid]))
    if task not in ("translation", "language_modeling", "masked_lm") or is_open:
        return
    for place, need in enumerate(job.of("data")):
        # An earlier command may fill the folder, and one that may not be read has its own finding.
        is_settled = need.found.state == "present" and job.disk.find(f"{need.path}/dict.txt").by is None
        if not (is_settled and os.path.isdir(need.found.path) and os.access(need.found.path, os.R_OK)):
            continue
        # Only the first shard gives dictionaries and validation data.
        splits = [train] if place or options.get("disable_validation") else [train, *valid.split(",")]
        names = [name for name in names_in(need.found.path) if os.path.exists(f"{need.found.path}/{name}")]
        if task == "translation":
            _translation(job, need, names, given, splits, not place)
        else:
            lacking = ["dict.txt"] if not place and "dict.txt" not in names else []
            lacking += [f"the {split} split" for split in splits if not _has(names, split)]
            _report(job, need, lacking, "Binarize the data again with fairseq-preprocess --only-source")


def _translation(
    job: Job, need: RequiredPath, names: list[str], given: list[str], splits: list[str], is_first: bool
) -> None:
    pairs = list(dict.fromkeys(found.groups() for found in map(_PAIRED.fullmatch, names) if found))
    advice = "Binarize the data again with fairseq-preprocess, or copy the whole folder"
    if not all(given) and not pairs:
        _report(job, need, ["binarized data for any pair of languages"], advice)
        return
    source, target = given if all(given) else pairs[0]
    if pairs and not {(source, target), (target, source)} & set(pairs):
        advice = f"Name the languages that it holds: --source-lang {pairs[0][0]} --target-lang {pairs[0][1]}"
        _report(job, need, [f"the languages {source}-{target}"], advice)
        return
    dictionaries = [f"dict.{language}.txt" for language in (source, target)] if is_first else []
    lacking = [name for name in dictionaries if name not in names]
    for split in splits:
        stems = (f"{split}.{source}-{target}", f"{split}.{target}-{source}")
        absent = [
            side for side in (source, target) if not any(_has(names, f"{stem}.{side}") for stem in stems)
        ]
        if absent:
            lacking.append(
                f"the {split} split" if absent[1:] else f"the {absent[0]} side of the {split} split"
            )
    _report(job, need, lacking, advice)


def _has(names: list[str], stem: str) -> bool:
    """Half of an indexed pair is the data reader's finding."""
    return any(name in names for name in (stem, f"{stem}.idx", f"{stem}.bin"))


def _report(job: Job, need: RequiredPath, lacking: list[str], advice: str) -> None:
    if lacking:
        unsure = job.command.depends_on
        fact = NotInDataFolder(shown(need.path), lacking, advice, severity="warning" if unsure else "error")
        job.faults.append(fact.given(AtWord(need.word, depends_on=unsure)))
        job.needs.remove(need)
