"""The encoded data of a command, against its own vocabularies, embeddings and lengths."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from ckptcheck.compare.comparison import Comparison
from ckptcheck.compare.data.facts import FieldFact, LongSequences
from ckptcheck.conventions.general import Conventions
from ckptcheck.formats.datasets.field_names import field_role, name_words
from ckptcheck.jobs.contents import MAX_LISTED, ROW_SUFFIXES, files_below, promised
from ckptcheck.jobs.facts import ScriptMayCope
from ckptcheck.jobs.job import Job
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.settings import setting
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Embedding, Pairing, Vocabulary
from ckptcheck.records.wording import byte_size, command, path_word
from ckptcheck.shell.disk import shown

if TYPE_CHECKING:
    from ckptcheck.compare.data.limits import FieldLimits
    from ckptcheck.records.dataset import Field

MAX_SCANNED_BYTES = 256 << 20
_MAY_HOLD_IDS = (".json", ".bin", ".pt", ".pth", ".pkl", ".pickle", ".safetensors")


def files_of(path: str) -> list[str]:
    """Of a large folder, the first ones."""
    return list(islice(files_below(path), MAX_LISTED)) if os.path.isdir(path) else [path]


def encoded_fields(path: str, log: Log) -> list[Field]:
    """Empty for rows of text, even with a column of numbers beside it. Damage is logged."""
    from ckptcheck.formats.datasets import find_fields

    files = files_of(path)
    suspects = [file for file in files if promised(file) or file.endswith(_MAY_HOLD_IDS)]
    if os.path.isdir(path) and not suspects:
        return []
    if len(files) == MAX_LISTED:
        # To search a tree of pictures takes minutes.
        if any(not file.endswith((".json", ".txt", *ROW_SUFFIXES)) for file in suspects):
            why = f"it holds {MAX_LISTED} files or more"
            log.skip("data", f"any ids in {path}", why, command=scan_command([path], None))
        return []
    fields = find_fields(Source(path), log)
    return fields if any(field.layout != "scalars" for field in fields) else []


def label_arrays(job: Job, fields: Sequence[Field]) -> list[Field]:
    """Those with one class for each example, where the job states how many classes there are."""
    from ckptcheck.jobs.class_counts import stated_counts

    single = [field for field in fields if field.layout in ("scalars", "flat") and not field.classes]
    labels = [
        field for field in single if field_role(field.name, ()) == "labels" or name_words(field.name) == ["y"]
    ]
    if not (labels and stated_counts(job, "classes")) or _size_of(labels) > MAX_SCANNED_BYTES:
        return []
    return [replace(field, label_format="csv") for field in labels]


def _size_of(fields: Sequence[Field]) -> int:
    return sum(chunk.size for field in fields for shard in field.shards for chunk in shard.chunks)


def check_ids(
    job: Job,
    path: str,
    fields: Sequence[Field],
    new_model: Conventions | None,
    fit: Comparison | None,
    log: Log,
) -> None:
    """`new_model` is the one that the flags describe, and `fit` the comparison of a restored one."""
    from ckptcheck.commands.fields import check_fields

    named = [shown(need.found.path) for need in job.of("vocab") if need.found.state == "present"]
    fit = None if job.trainer.encoded_data else fit
    scan = scan_command([*named, path], fit)
    if (size := _size(path)) > MAX_SCANNED_BYTES:
        log.skip("data", f"the ids in {path}", f"it holds {byte_size(size)}", path, command=scan)
        return
    vocabularies = _vocabularies(named, path, fields, fit is None)
    for vocabulary in vocabularies:
        log.take(vocabulary.remarks)
    if job.trainer.new_model and new_model:
        # Training never reads the test split.
        fields = [
            replace(f, shards=tuple(s for s in f.shards if not s.split.startswith("test"))) for f in fields
        ]
    own = Log()
    check_fields(
        [f for f in fields if f.shards], _limits(job, vocabularies, new_model, fit), VocabOptions(), own
    )
    own.offer(scan)
    log.take_coverage(own)
    log.coverage.settle(path)
    may_resize = job.resizes is not False and not job.code.loads_strictly
    # A script of the user's own may change what its checkpoint or its config says.
    is_own = bool(fit or (new_model and not job.trainer.new_model))
    for fact in own.facts:
        if isinstance(fact, LongSequences) and not fact.is_error:
            # To drop a few long pairs from training is usual.
            log.add(replace(fact, severity="note"))
        elif isinstance(fact, LongSequences) and is_own:
            log.add(fact.given(ScriptMayCope("own loop", job.trainer.name), "warning"))
        elif isinstance(fact, FieldFact) and fact.is_error and is_own and may_resize and not vocabularies:
            log.add(fact.given(ScriptMayCope("may resize", job.trainer.name), "warning"))
        else:
            log.add(fact)


def scan_command(paths: Sequence[str], fit: Comparison | None) -> str:
    checkpoint = ("--checkpoint", path_word(fit.match.checkpoint.path)) if fit else ()
    return command("ckptcheck", "vocab", *map(path_word, paths), *checkpoint)


def _vocabularies(
    named: Sequence[str], path: str, fields: Sequence[Field], looks_beside: bool
) -> list[Vocabulary]:
    """Those that the command names, and those that come with the data."""
    from ckptcheck.formats.vocabularies import find_in_folder, read_file

    found = [vocabulary for field in fields for vocabulary in field.held]
    tied = sorted({field.vocabulary_path for field in fields if field.vocabulary_path})
    for source in map(Source, (*named, *tied)):
        found += find_in_folder(source) if source.is_dir() else read_file(source)
    if not found and looks_beside:
        found = find_in_folder(Source(path) if os.path.isdir(path) else Source(path).parent)
    return list({(vocabulary.path, vocabulary.name): vocabulary for vocabulary in found}.values())


def _limits(
    job: Job, vocabularies: Sequence[Vocabulary], new_model: Conventions | None, fit: Comparison | None
) -> FieldLimits:
    from ckptcheck.compare.data.limits import FieldLimits

    if fit:
        conventions = fit.match.conventions
        return FieldLimits(vocabularies, fit.pairings, conventions, conventions.embeddings())
    # The model that the run builds has an embedding for each dictionary.
    running = new_model.at_run_time(vocabularies) if new_model else []
    pairings = [Pairing(Embedding(v.role, v.size, {}), v) for v in running]
    size = setting(job.settings, "vocab_size")
    if size is None and new_model:
        size = new_model.checkpoint.settings.get("vocab_size")
    stated = [Embedding("tokens", size, {"vocab_size": 0})] if type(size) is int and size > 1 else []
    return FieldLimits(vocabularies, pairings, new_model, stated)


def _size(path: str) -> int:
    return sum(os.path.getsize(file) for file in files_of(path) if os.path.isfile(file))
