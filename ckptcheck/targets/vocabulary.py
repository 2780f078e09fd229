"""A dictionary as the target: the model is the checkpoint's own, with rows for these tokens."""

from __future__ import annotations

from ckptcheck.files.text import starts_as_json_object
from ckptcheck.formats.checkpoints.file_readers import reader_for
from ckptcheck.formats.vocabularies import find_in_folder, read_file
from ckptcheck.records.model import Model
from ckptcheck.targets.request import Request


def load(request: Request) -> Model | None:
    source = request.source
    if source.is_dir():
        found = find_in_folder(source)
    elif request.document is None or reader_for(source) or starts_as_json_object(source):
        found = read_file(source)
    else:
        # Lines of settings are not tokens.
        found = []
    return Model(source.path, vocabularies=tuple(found)) if found else None
