"""The files of the copy: those that are recoded, those that are carried over, and the new vocabularies."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from ckptcheck.fixes.data_writers import recoded_files
from ckptcheck.fixes.folder import carried_file, files_below
from ckptcheck.fixes.recoding import Recoding
from ckptcheck.fixes.sink import File, copied_file
from ckptcheck.formats.checkpoints.file_readers import is_torch_file
from ckptcheck.formats.datasets import holds_unknown_data
from ckptcheck.formats.vocabularies.tokenizer import MAIN_FILES, SIDE_FILES
from ckptcheck.records.dataset import Field
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import listing


def replaced_files(recodings: Sequence[Recoding]) -> dict[str, File]:
    columns: dict[str, dict[str, Recoding]] = {}
    for recoding in recodings:
        if recoding.field.vocabulary_path and recoding.wanted.format != "fairseq":
            raise CannotCheck(f"a data-bin needs a fairseq dictionary, and {recoding.wanted.path} is none")
        for shard in recoding.field.shards:
            columns.setdefault(shard.path, {})[shard.column] = recoding
    return {
        path: file
        for source, own in columns.items()
        for path, file in recoded_files(Source(source), own).items()
    }


def folder_files(
    data: Source, home: str, replaced: dict[str, File], recodings: Sequence[Recoding]
) -> dict[str, File]:
    carried = _carried(data) if data.is_dir() else []
    files = {file.path: carried_file(file) for file in carried} | replaced
    files = {os.path.relpath(path, home): file for path, file in files.items()}
    fresh: dict[str, Source] = {}
    for recoding in recodings:
        for stale in _vocabulary_files(recoding.present):
            files.pop(os.path.relpath(stale.path, home), None)
        fresh |= _beside(recoding, home)
    return files | {name: copied_file(source) for name, source in fresh.items()}


def refuse_unread_files(
    data: Source, fields: Sequence[Field], recodings: Sequence[Recoding], log: Log
) -> None:
    """A file that gave no field is copied only if it is seen to hold no ids."""
    known = {shard.path for field in fields for shard in field.shards}
    known |= {f"{path[:-4]}.idx" for path in known if path.endswith(".bin")}
    known |= {each.path for recoding in recodings for each in (recoding.present, recoding.wanted)}
    known = set(map(os.path.normpath, known))
    unread = [file for file in _carried(data) if os.path.normpath(file.path) not in known]
    if paths := [file.path for file in unread if holds_unknown_data(file)]:
        raise CannotCheck(
            f"{listing(paths)} may hold ids that reindex cannot change, and would keep them beside the new "
            "vocabulary; move each out of the folder, and encode it again from its text"
        )
    for child in data.children():
        if child.is_dir() and child.name.startswith("."):
            log.skip("copy", child.path, "a hidden folder is not copied", matters=False)


def _carried(folder: Source) -> list[Source]:
    """The log is left out: it gives the sizes of the dictionaries that are no longer used."""
    files = (file for child in folder.children() for file in files_below(child))
    return [file for file in files if file.name != "preprocess.log"]


def _beside(recoding: Recoding, home: str) -> Iterator[tuple[str, Source]]:
    """The wanted vocabulary takes the present one's name, under which the training code looks for it."""
    field, present, wanted = recoding.field, recoding.present, recoding.wanted
    sources = _vocabulary_files(wanted)
    name = os.path.relpath(field.vocabulary_path or present.path, home)
    is_inside = not name.startswith(os.pardir) and (field.vocabulary_path or present.format == wanted.format)
    if field.shards[0].path.endswith(".bin") and wanted.format == "fairseq" and not field.vocabulary_path:
        name, is_inside = "dict.txt" if field.name == "tokens" else f"dict.{field.name}.txt", True
    if len(sources) == 1 and is_inside:
        yield name, sources[0]
    else:
        yield from ((source.name, source) for source in sources)


def _vocabulary_files(vocabulary: Vocabulary) -> list[Source]:
    """None for one that a checkpoint holds."""
    source = Source(vocabulary.path)
    if vocabulary.name == "tokenizer" and source.name in MAIN_FILES:
        return [file for name in (*MAIN_FILES, *SIDE_FILES) if (file := source.parent.child(name)).is_file()]
    return [] if is_torch_file(source) else [source]
