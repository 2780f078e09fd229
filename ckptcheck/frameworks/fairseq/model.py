"""A data folder with `fairseq-train`'s flags: built by fairseq where it is at hand, or else only read."""

from __future__ import annotations

import re
from dataclasses import replace

from ckptcheck.config.flags import flag_settings
from ckptcheck.formats.vocabularies.data_bin import DICTIONARY_NAME
from ckptcheck.frameworks.fairseq.conventions import FairseqConventions
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Loader, Model
from ckptcheck.records.wording import path_word
from ckptcheck.targets import vocabulary
from ckptcheck.targets.built import built_target, with_vocabularies
from ckptcheck.targets.interpreter import Unavailable, ask_for_model, require
from ckptcheck.targets.request import Request

SHORT_FLAGS = {"-a": "--arch", "-s": "--source-lang", "-t": "--target-lang"}

# What loading fills in: markers, and 0.12.2's spare copies of each encoder layer's parameters.
_REMADE = re.compile(r"\.(_float_tensor|version)$|\.\d+\.(in_proj|out_proj|fc[12])_(weight|bias)$")


def load(request: Request) -> Model | None:
    settings = flag_settings(request.options.flags, SHORT_FLAGS)
    if not (
        isinstance(request.conventions, FairseqConventions)
        or any(DICTIONARY_NAME.fullmatch(child.name) for child in request.source.children())
        or (request.checkpoint is None and "arch" in settings)
    ):
        return None
    words = vocabulary.load(request) or Model(request.source.path)
    try:
        if "arch" not in settings:
            raise Unavailable("fairseq builds the model only when the flags hold --arch")
        if any(each.refused for each in words.vocabularies):
            raise Unavailable("fairseq builds the model only from dictionaries that it can read")
        return _built(request, words)
    except Unavailable as obstacle:
        skip = Skipped(
            "the model's tensors, and settings that the flags leave at their defaults",
            str(obstacle),
            "tensors",
        )
        return replace(
            words, path="the flags", settings=settings, unknown_tensors=skip, built_with=("flags",)
        )


def _built(request: Request, words: Model) -> Model:

    options, checkpoint = request.options, request.checkpoint
    require("fairseq", options)
    question = {"data": path_word(request.source), "flags": options.flags}
    answer = ask_for_model("fairseq_model", question, "the model of these flags", checkpoint, options)
    if checkpoint is None:
        answer["optional"] = [name for name in answer["tensors"] if _REMADE.search(name)]
    loader = Loader("fairseq", unrecorded=("fairseq's upgrades of older checkpoints and of other heads",))
    target = built_target(Model("the new model", loader=loader, built_with=("flags",)), answer, checkpoint)
    return with_vocabularies(target, words.vocabularies, request.conventions)
