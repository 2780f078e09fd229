"""A data folder with `fairseq-train`'s flags: built by fairseq where it is at hand, or else only read."""

from __future__ import annotations

import re
from dataclasses import replace

from ckptcheck.formats.vocabularies.data_bin import DICTIONARY_NAME
from ckptcheck.frameworks.fairseq import Fairseq
from ckptcheck.records.findings import Skipped
from ckptcheck.records.target import Loader, Target
from ckptcheck.records.wording import path_word
from ckptcheck.targets.request import Request

SHORT_FLAGS = {"-a": "--arch", "-s": "--source-lang", "-t": "--target-lang"}

# What loading fills in: markers, and 0.12.2's spare copies of each encoder layer's parameters.
_REMADE = re.compile(r"\.(_float_tensor|version)$|\.\d+\.(in_proj|out_proj|fc[12])_(weight|bias)$")


def load(request: Request) -> Target | None:
    if not request.options.flags or not request.source.is_dir():
        return None
    from ckptcheck.config.flags import flag_settings
    from ckptcheck.targets import vocabulary
    from ckptcheck.targets.interpreter import Unavailable

    settings = flag_settings(request.options.flags, SHORT_FLAGS)
    if not (
        (request.checkpoint and Fairseq.recognises(request.checkpoint))
        or any(DICTIONARY_NAME.fullmatch(child.name) for child in request.source.children())
        or (request.checkpoint is None and "arch" in settings)
    ):
        return None
    words = vocabulary.load(request) or Target(request.source.path, "vocabulary")
    try:
        if "arch" not in settings:
            raise Unavailable("fairseq builds the model only when the flags hold --arch")
        if any(each.refused for each in words.vocabularies):
            raise Unavailable("fairseq builds the model only from dictionaries that it can read")
        return _built(request, words)
    except Unavailable as obstacle:
        skip = Skipped(
            "the model's tensors, and settings that the flags leave at their defaults", str(obstacle)
        )
        return replace(words, path="the flags", kind="flags", settings=settings, remarks=(skip,))


def _built(request: Request, words: Target) -> Target:
    from ckptcheck.targets.built import built_target, with_vocabularies
    from ckptcheck.targets.interpreter import ask, require

    options, checkpoint = request.options, request.checkpoint
    require("fairseq", options)
    question = {"data": path_word(request.source), "flags": options.flags}
    answer = ask("fairseq_model", question, "the model of these flags", checkpoint, options)
    if checkpoint is None:
        answer["optional"] = [name for name in answer["tensors"] if _REMADE.search(name)]
    loader = Loader("fairseq", unrecorded=("fairseq's upgrades of older checkpoints and of other heads",))
    target = built_target(Target("the new model", "fairseq", loader=loader), answer, checkpoint)
    return with_vocabularies(target, words.vocabularies, checkpoint)
