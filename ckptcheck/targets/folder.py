"""A folder that holds a target: a spec, or else any of vocabularies, weights and a training config."""

from __future__ import annotations

import re
from dataclasses import replace

from ckptcheck.files.text import DOCUMENT_SUFFIXES
from ckptcheck.formats.checkpoints.folders import weight_files
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Model
from ckptcheck.records.wording import listing
from ckptcheck.targets.request import Request

# Larger documents are data, not descriptions of a model.
MAX_SPEC_BYTES = 4 << 20

_NOT_CONFIG = re.compile(
    r"token|vocab|generation|processor|\.index\.|state|results|metrics|dataset_|^(pyproject|ckptcheck)\.toml$"
)


def load(request: Request) -> Model | None:
    folder = request.source
    if not folder.is_dir():
        return None
    from ckptcheck.targets import spec

    files = [child for child in folder.children() if child.name.lower().endswith(DOCUMENT_SUFFIXES)]
    files.append(folder.child(".hydra").child("config.yaml"))
    small = [
        replace(request, source=file) for file in files if file.is_file() and file.size() <= MAX_SPEC_BYTES
    ]
    specs = [target for inner in small if (target := spec.load(inner))]
    if len(specs) > 1:
        raise CannotCheck(f"{folder} holds {listing(target.path for target in specs)}; name one of them")
    if specs:
        return specs[0]
    return _with_config(request, [inner for inner in small if not _NOT_CONFIG.search(inner.source.name)])


def _with_config(request: Request, documents: list[Request]) -> Model | None:
    if not documents:
        return _weights_and_words(request, optional=False)
    from ckptcheck.targets import training_config

    configs = [inner for inner in documents if training_config.describes_model(inner)]
    chosen = [inner for inner in configs if inner.source.name.startswith("config.")] or configs
    rest = _weights_and_words(request, optional=bool(chosen))
    names = listing(inner.source.name for inner in chosen)
    if len(chosen) > 1 and rest is None:
        raise CannotCheck(f"{request.source} holds {names}; name one of them")
    if len(chosen) > 1 and rest is not None:
        skip = Skipped(
            f"{names} in {request.source}", "there are several configs; name one as the target", "config"
        )
        return replace(rest, remarks=(*rest.remarks, skip))
    has_words = bool(rest and rest.vocabularies)
    config = training_config.load(chosen[0], has_words) if chosen else None
    if config is None or rest is None:
        return config or rest
    return replace(
        rest,
        path=config.path if rest.tensors is None else rest.path,
        built_with=config.built_with,
        settings=config.settings,
        vocabularies=rest.vocabularies or config.vocabularies,
        remarks=(*rest.remarks, *config.remarks),
    )


def _weights_and_words(request: Request, optional: bool) -> Model | None:
    """Unless `optional`, a folder with neither is refused as one that holds no checkpoint."""
    from ckptcheck.targets import vocabulary, weights

    folder = request.source
    words = vocabulary.load(request)
    own = {file.path for file in request.checkpoint.files} if request.checkpoint else set()
    others = [file for file in weight_files(folder) if file.path not in own]
    if words is None:
        return None if optional and not others else weights.load(request)
    if len(others) > 1:
        skip = Skipped(f"the checkpoints in {folder}", "there are several; name one as the target", "tensors")
        return replace(words, remarks=(skip,))
    model = weights.load(replace(request, source=others[0])) if others else None
    return words if model is None else replace(model, vocabularies=words.vocabularies)
