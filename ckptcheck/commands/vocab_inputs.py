"""Sort the paths that `vocab` is given into vocabularies and fields of data."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ckptcheck.files.locate import locate
from ckptcheck.files.paths import is_within, lies_in
from ckptcheck.formats import vocabularies as readers
from ckptcheck.formats.datasets import find_fields
from ckptcheck.formats.datasets.field_names import split_in
from ckptcheck.formats.datasets.text import is_text, text_field
from ckptcheck.records.dataset import Field
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import listing

_NO_DATA = (".py", ".sh", ".md", ".log", ".yaml", ".yml", ".toml")


class VocabInputs(NamedTuple):
    vocabularies: list[Vocabulary]
    fields: list[Field]
    # The vocabularies of each path, which can be set side by side.
    apart: list[list[Vocabulary]]


def read_inputs(sources: Sequence[Source], options: VocabOptions, log: Log) -> VocabInputs:
    vocabularies: list[Vocabulary] = []
    fields: list[Field] = []
    apart = []
    for source in sources:
        found, data = _read(source, options, log)
        vocabularies += found
        fields += data
        apart += [found] if found else []
    tied = {field.vocabulary_path for field in fields} - {vocabulary.path for vocabulary in vocabularies}
    vocabularies += [v for path in sorted(filter(None, tied)) for v in readers.read_file(locate(path))]
    if fields and not (vocabularies or options.checkpoint or options.fields):
        folders = {source.parent.path: source.parent for source in sources if source.is_file()}
        vocabularies = [vocabulary for folder in folders.values() for vocabulary in _beside(folder)]
    return VocabInputs(list({(v.path, v.name): v for v in vocabularies}.values()), fields, apart)


def log_unread_text(sources: Sequence[Source], fields: Sequence[Field], log: Log) -> None:
    """Text that is named for a split, in a folder that gave no data at all."""
    read = [shard.path for field in fields for shard in field.shards]
    for folder in sources:
        if not folder.is_dir() or any(lies_in(path, folder.path) for path in read):
            continue
        files = (file for file in folder.children() if split_in(file.name) and file.is_file())
        texts = [
            file.path
            for file in files
            if not (readers.is_likely(file.name) or file.name.endswith(_NO_DATA)) and is_text(file)
        ]
        if texts:
            why = "no labels were found there; to check the words, name each file as a PATH"
            log.skip("data", f"the text of {listing(texts)}", why, *texts)


def _read(source: Source, options: VocabOptions, log: Log) -> tuple[list[Vocabulary], list[Field]]:
    known = len(log.facts)
    fields = find_fields(source, log, options.dtype, options.fields)
    # Data that is damaged, or cannot be read for ids, is still no vocabulary.
    is_data = bool(fields) or len(log.facts) > known or source.path in log.coverage.passed_over
    found = [vocabulary for field in fields for vocabulary in field.held]
    if source.is_dir():
        found += readers.find_in_folder(source)
    elif not is_data:
        # Short lines could be either. Text has a split in its name, or is named by --field.
        is_named = any(
            fnmatchcase(alias, name) for name in options.fields for alias in (source.name, source.path)
        )
        is_limit = (
            source.path in options.fields.values() or readers.is_likely(source.name) or "dict" in source.name
        )
        if is_limit or not (is_named or split_in(source.name)) or not is_text(source):
            found = readers.read_file(source)
        if not found and is_text(source):
            fields = [text_field(source, split_in(source.name))]
    inside = (path for path in log.coverage.passed_over if is_within(path, source.path))
    if not (found or is_data or fields or any(inside)):
        raise CannotCheck(f"{source} holds no vocabulary or encoded data in a format that ckptcheck reads")
    return found, fields


def _beside(folder: Source) -> list[Vocabulary]:
    """Nobody named these files. If none serves, the report says which fields went unpaired."""
    try:
        return readers.find_in_folder(folder)
    except (Fault, CannotCheck, OSError):
        return []
