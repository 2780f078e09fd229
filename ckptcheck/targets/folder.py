"""A folder that holds a target: a spec, or else vocabularies, weights or both."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.checkpoints.folders import weight_files
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.target import Target
from ckptcheck.records.wording import listing
from ckptcheck.targets.request import DOCUMENT_SUFFIXES, Request

# Larger documents are data, not descriptions of a model.
MAX_SPEC_BYTES = 4 << 20


def load(request: Request) -> Target | None:
    folder = request.source
    if not folder.is_dir():
        return None
    from ckptcheck.targets import spec, vocabulary, weights

    files = [child for child in folder.children() if child.name.lower().endswith(DOCUMENT_SUFFIXES)]
    small = [
        replace(request, source=file) for file in files if file.is_file() and file.size() <= MAX_SPEC_BYTES
    ]
    specs = [target for inner in small if (target := spec.load(inner))]
    if len(specs) > 1:
        raise CannotCheck(f"{folder} holds {listing(target.path for target in specs)}; name one of them")
    if specs:
        return specs[0]
    words = vocabulary.load(request)
    own = {file.path for file in request.checkpoint.files} if request.checkpoint else set()
    others = [file for file in weight_files(folder) if file.path not in own]
    if words is None:
        return weights.load(request)
    if len(others) > 1:
        skip = Skipped(f"the checkpoints in {folder}", "there are several; name one as the target")
        return replace(words, remarks=(skip,))
    model = weights.load(replace(request, source=others[0])) if others else None
    return words if model is None else replace(model, vocabularies=words.vocabularies)
