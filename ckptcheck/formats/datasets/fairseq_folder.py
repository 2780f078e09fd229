"""A data-bin folder: `SPLIT.SRC-TGT.LANG.idx`, or `SPLIT.idx` for one language. Each language is a field.

The raw layout has the text itself under those names, without an extension. Sentence tasks have the
sub-folders `input0`, `input1` and `label`. Megatron's indexes are found here too, since only their
content tells them apart.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ckptcheck.files.preprocess_log import read_log
from ckptcheck.formats.datasets.field_names import split_in
from ckptcheck.formats.datasets.search import FoundFields
from ckptcheck.formats.vocabularies import fairseq_dictionary
from ckptcheck.formats.vocabularies.data_bin import DATA_NAME, SPECIALS
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.records.dataset import Field, Shard
from ckptcheck.records.errors import Fault, broken
from ckptcheck.records.locking import lockable
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source

_RAW_NAME = re.compile(r"(?P<split>(train|valid|test)\d*)(\.None-None|\.[^.-]+-[^.]+\.(?P<language>[^.]+))?")


def of_file(source: Source, log: Log) -> list[Field]:
    index = source.parent.child(f"{source.name[:-4]}.idx") if source.name.endswith(".bin") else source
    is_indexed = index.name.endswith(".idx") and index.is_file()
    return list(_fields(source.parent, [index if is_indexed else source], log))


def find(folder: Source, children: Sequence[Source], log: Log) -> Iterator[Field]:
    yield from _fields(folder, children, log)
    inputs = folder.child("input0")
    if not inputs.is_dir():
        return
    for child in children:
        if child.name == "label" and child.is_dir():
            yield from _labels(child, log)
        elif re.fullmatch(r"input\d+", child.name) and child.is_dir():
            # The task reads every input with the first one's dictionary.
            for field in _fields(child, child.children(), log):
                yield replace(field, name=child.name, vocabulary_path=_dictionary(inputs, ""))


def _fields(folder: Source, files: Sequence[Source], log: Log, shift: int = 0) -> Iterator[Field]:
    indexes = [file for file in files if file.name.endswith(".idx") and file.is_file()]
    if not indexes:
        yield from _raw_fields(folder, files)
        return
    shards: dict[str, list[Shard]] = {}
    for file in indexes:
        parts = DATA_NAME.fullmatch(file.name)
        if parts is None or ".align." in file.name:
            log.skip("data", file.path, "it holds no token ids", file.path, matters=False)
            continue
        try:
            (field,) = _read_indexed(file, shift).fields
            if field.layout == "packed":
                yield field
            else:
                shards.setdefault(parts["language"] or "", []).append(
                    replace(field.shards[0], split=parts["split"])
                )
        except Fault as fault:
            log.add(fault.fact)
    names = {file.name for file in files}
    for file in files:
        is_split = file.name.endswith(".bin") and _RAW_NAME.fullmatch(file.name[:-4])
        if is_split and shards and f"{file.name[:-4]}.idx" not in names:
            log.add(broken(file, f"has no {file.name[:-4]}.idx beside it", "Binarize the data again").fact)
    sizes = read_log(folder).sizes
    for language, found in shards.items():
        yield Field(
            language or "tokens",
            tuple(found),
            vocabulary_path=_dictionary(folder, language),
            encoded_size=sizes.get(language or "None"),
        )


@lockable("indexed")
def _read_indexed(file: Source, shift: int) -> FoundFields:
    from ckptcheck.formats.datasets.indexed import read_index, read_shard

    index = read_index(file)
    if index.layout == "megatron":
        return FoundFields([Field(index.data.name, (read_shard(index, split_in(file.name)),), "packed")])
    return FoundFields([Field("", (read_shard(index, "", shift),))])


def _raw_fields(folder: Source, files: Sequence[Source]) -> Iterator[Field]:
    for file in files:
        parts = _RAW_NAME.fullmatch(file.name)
        if parts and file.is_file() and (path := _dictionary(folder, parts["language"] or "")):
            from ckptcheck.formats.datasets.text import text_field

            field = text_field(file, parts["split"])
            yield replace(field, name=parts["language"] or "tokens", vocabulary_path=path)


def _labels(folder: Source, log: Log) -> Iterator[Field]:
    """A class is its id less the special tokens, and the end token after it is taken off."""
    path = _dictionary(folder, "")
    fields = [field for field in _fields(folder, folder.children(), log, -len(SPECIALS)) if not field.encode]
    if path is None or not fields:
        log.skip(
            "data",
            folder.path,
            "it holds no binarized classes; scores for regression are not ids",
            matters=False,
        )
        return
    dictionary = fairseq_dictionary.read(folder.child("dict.txt"))[0]
    log.take(dictionary.remarks)
    names = [token for token in list(dictionary.ids)[len(SPECIALS) :] if token not in dictionary.fillers]
    stripped = dictionary.specials["eos"] - len(SPECIALS)
    for field in fields:
        yield Field("label", field.shards, "scalars", classes=listed_labels(names, path), stripped=stripped)


def _dictionary(folder: Source, language: str) -> str | None:
    file = folder.child(f"dict.{language}.txt" if language else "dict.txt")
    return file.path if file.is_file() else None
