"""Inputs that have nothing to be compared with. They are read, to see that the program can read them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

from ckptcheck.commands.launch.data import MAX_SCANNED_BYTES, files_of
from ckptcheck.files.text import JSON_SUFFIXES, head_text, read_document, text_stream
from ckptcheck.formats.checkpoints.bad_downloads import refuse_failed_download
from ckptcheck.formats.checkpoints.file_readers import reader_for
from ckptcheck.formats.model_config import is_model_config
from ckptcheck.jobs.contents import MAX_LISTED, MEDIA_SUFFIXES, promised
from ckptcheck.jobs.program import read_program
from ckptcheck.records.errors import CannotCheck, broken, dead_link
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source
from ckptcheck.records.wording import byte_size, count, listing


def read_raw_data(path: str, log: Log) -> None:
    """Rows of JSON are parsed. Any other file must be there, and readable."""
    files = [Source(file) for file in files_of(path)]
    if not files:
        raise broken(path, "is an empty folder", "Put the data there, or name the folder that holds it")
    for file in files:
        if not file.is_file():
            raise dead_link(file)
        # An empty text file among others may be a label file for a picture that shows nothing.
        if file.path == path or promised(file.path) == "data":
            refuse_failed_download(file)
        else:
            file.open().close()
    rows = [file for file in files if file.name.lower().endswith(JSON_SUFFIXES)]
    if (size := sum(file.size() for file in rows)) > MAX_SCANNED_BYTES:
        log.skip("data", f"the rows of {path}", f"it holds {byte_size(size)} of JSON", path)
    elif rows:
        log.check(f"that {count(sum(map(_count_rows, rows)), 'row')} of {path} can be parsed", path)
    elif files[0].path != path:
        amount = count(len(files), "file") if len(files) < MAX_LISTED else f"the first {MAX_LISTED} files"
        log.check(f"that {amount} in {path} can be read", path)
    elif head_text(files[0]) or promised(path) or path.endswith(MEDIA_SUFFIXES) or reader_for(files[0]):
        log.check(f"that {path} can be read", path)
    else:
        log.skip("data", f"what is in {path}", "it is in no format that ckptcheck reads", path)


def _count_rows(file: Source) -> int:
    with file.open() as stream:
        try:
            lines = enumerate(text_stream(stream, file.read(0, 4)), 1)
            return sum(_is_row(file, number, line) for number, line in lines)
        except UnicodeDecodeError:
            raise broken(file, "is not UTF-8 text", "Save it as UTF-8") from None
        except _OneDocument:
            pass
    try:
        document = read_document(file)
    except CannotCheck as obstacle:
        raise broken(file, str(obstacle).removeprefix(f"{file} ")) from None
    return len(document) if isinstance(document, list) else 1


class _OneDocument(Exception):
    """A `.json` file whose first line is no row by itself."""


def _is_row(file: Source, number: int, line: str) -> bool:
    if not line.strip():
        return False
    if line.lstrip().startswith("[") and file.name.lower().endswith(".json"):
        raise _OneDocument
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        if line.strip() == "{" or (number == 1 and file.name.lower().endswith(".json")):
            raise _OneDocument from None
        raise broken(file, f"has a line that is no JSON: line {number}", "Fix or delete that line") from None
    return True


def read_settings(path: str, log: Log) -> None:
    """A file of settings that is not the command's config, such as DeepSpeed's."""
    try:
        document = read_document(Source(path))
    except CannotCheck as obstacle:
        raise broken(path, str(obstacle).removeprefix(f"{path} ")) from None
    if isinstance(document, dict) and is_model_config(document):
        log.skip("config", f"the model that {path} describes", "launch does not know how it is used", path)
    else:
        _unless_it_names_files(path, texts_in(document), log)


def read_code(path: str, log: Log) -> None:
    _unless_it_names_files(path, read_program(path).texts, log)


def inputs_among(texts: Iterable[str]) -> list[str]:
    """Those that look like the path of a checkpoint, a vocabulary or data."""
    return sorted(
        {text for text in texts if os.path.splitext(text)[1] and " " not in text and promised(text)}
    )


def _unless_it_names_files(path: str, texts: Iterable[str], log: Log) -> None:
    if named := inputs_among(texts):
        log.skip(
            "config", f"{listing(named)}, which {path} names", "launch does not know how it is used", path
        )
    log.check_routine(f"that {path} can be read", path)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)
