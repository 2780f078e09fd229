"""A transformers config: the model that it builds and what its loader does; or else, the config alone."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.conventions.general import Conventions
from ckptcheck.formats.model_config import is_model_config
from ckptcheck.formats.vocabularies import tokenizer
from ckptcheck.formats.vocabularies.labels import labels_of
from ckptcheck.frameworks.huggingface.folder import refused_index
from ckptcheck.frameworks.huggingface.sizes import saved_sizes
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.loading import IncompleteParts, NotConvertedOnResume
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Loader, Model
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.targets.built import built_target, with_vocabularies
from ckptcheck.targets.interpreter import Unavailable, ask_for_model, require
from ckptcheck.targets.model_answer import ModelAnswer
from ckptcheck.targets.request import Request

BUILT_WITH = ("model_class", "arguments")
# The tables are for a spec. A built model is asked instead.
_FROM_PRETRAINED = Loader(
    "from_pretrained",
    stops_on_missing=False,
    stops_on_unexpected=False,
    renames={"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"},
    drops=(
        *("*position_ids", "*rotary_emb.inv_freq", "*.attn.bias", "*.masked_bias", "*pooler.*"),
        *("cls.*", "lm_head.*", "vocab_*", "classifier.*", "pre_classifier.*", "score.*", "qa_outputs.*"),
    ),
    unrecorded=("weights in another layout than save_pretrained writes",),
)


def load(request: Request, file: Source, config: Mapping[str, Any]) -> Model:
    try:
        target = _built(request, file, config)
    except Unavailable as obstacle:
        target = _unbuilt(request, file, config, str(obstacle))
    found = tokenizer.in_folder(request.source) if request.source.is_dir() else []
    if request.options.values:
        target = replace(target, checkpoint=own_weights(request))
    if request.checkpoint and (refusal := refused_index(request.checkpoint)):
        target = replace(target, remarks=(*target.remarks, refusal))
    labels = list(_labels(target, request.conventions))
    target = replace(target, remarks=(*target.remarks, *(s for s in labels if isinstance(s, Skipped))))
    return with_vocabularies(
        target, [*found, *(v for v in labels if isinstance(v, Vocabulary))], request.conventions
    )


def describe(request: Request, file: Source, config: Mapping[str, Any], as_saved: bool) -> ModelAnswer:
    """The probe's answer. Without a checkpoint, `as_saved` picks the names on disk over those in memory."""
    options, checkpoint = request.options, request.checkpoint
    saved = checkpoint.settings if checkpoint and is_model_config(checkpoint.settings) else {}
    require("transformers", options)
    if config.get("quantization_config") or saved.get("quantization_config"):
        raise Unavailable("a quantized model's tensors depend on its quantizer, which is not run")
    question = {"config": config, "saved": saved, "class": options.model_class, "as_saved": as_saved}
    question["arguments"] = options.arguments
    return ask_for_model("transformers_model", question, f"the model of {file}", checkpoint, options)


def _built(request: Request, file: Source, config: Mapping[str, Any]) -> Model:
    checkpoint = request.checkpoint
    answer = describe(request, file, config, as_saved=True)
    remarks: list[Fact | Skipped] = []
    if checkpoint and request.options.resume and "trainer_state" in checkpoint.companions:
        remarks += _not_resumed(answer["arrivals"], checkpoint)
    if checkpoint and answer["unconverted"]:
        wanted = Counter(answer["unconverted"].values())
        remarks.append(IncompleteParts(checkpoint.path, _FROM_PRETRAINED.name, wanted, keys=tuple(wanted)))
        answer["tensors"] = {name: entry for name, entry in answer["tensors"].items() if name not in wanted}
    base = Model(
        file.path,
        built_with=BUILT_WITH,
        loader=_FROM_PRETRAINED._replace(prefix=answer["prefix"]),
        saved_settings=answer["saved"],
        remarks=tuple(remarks),
    )
    return built_target(base, answer, checkpoint)


def _not_resumed(arrivals: Mapping[str, Any], checkpoint: Checkpoint) -> Iterator[Fact]:
    """The Trainer resumes with `load_state_dict(strict=False)`, which neither renames nor converts."""
    lost = {origin: name for name, (origins, _) in arrivals.items() for origin in origins if origin != name}
    if lost:
        is_renaming = all(arrivals[name][1] is None for name in lost.values())
        keys = tuple(lost if is_renaming else dict.fromkeys(lost.values()))
        advice = (
            f"Build the model with from_pretrained({checkpoint.folder.path!r}) before resuming, "
            "which loads them"
        )
        yield NotConvertedOnResume(
            checkpoint.path, "the Trainer", _FROM_PRETRAINED.name, lost, is_renaming, advice, keys=keys
        )


def _unbuilt(request: Request, file: Source, config: Mapping[str, Any], why: str) -> Model:
    from ckptcheck.config.flags import overridden

    checkpoint, own = request.checkpoint, own_weights(request)
    settings = overridden(config, request.options.arguments)
    skip = Skipped(f"the tensors that {file} builds, and settings left at their defaults", why, "tensors")
    target = Model(file.path, settings=settings, unknown_tensors=skip, built_with=BUILT_WITH)
    if checkpoint is None:
        return target if own is None else replace(target, tensors=own.tensors, loader=_FROM_PRETRAINED)
    target = replace(target, saved_settings=saved_sizes(checkpoint, settings))
    if own is None or os.path.realpath(own.folder.path) == os.path.realpath(checkpoint.folder.path):
        return target
    shared = {name: tensor for name, tensor in own.tensors.items() if name in checkpoint.tensors}
    # Which of the other tensors the loader would rename or drop is not known.
    return replace(target, path=own.path, tensors=shared, partial=True) if shared else target


def own_weights(request: Request) -> Checkpoint | None:
    from ckptcheck.formats.checkpoints import read_checkpoint
    from ckptcheck.formats.checkpoints.hub_folder import entry_files
    from ckptcheck.formats.checkpoints.parts import by_name

    source = request.source
    return read_checkpoint(source) if source.is_dir() and entry_files(by_name(source)) else None


def _labels(target: Model, conventions: Conventions | None) -> Iterator[Vocabulary | Skipped]:
    """The config's labels, where a head of the checkpoint would serve them."""
    new = labels_of(target.settings, target.path)
    if new is None:
        return
    is_named = len(new.fillers) < len(new.ids)
    if conventions is None:
        yield from [new] if is_named else []
        return
    checkpoint = conventions.checkpoint
    heads = [embedding for embedding in conventions.embeddings() if embedding.role == "labels"]
    old = labels_of(checkpoint.settings, checkpoint.path)
    if not heads:
        if old and old.ids != new.ids and old.ids.keys() == new.ids.keys():
            yield Skipped(
                "the labels, which id2label has in another order",
                "no head for them was recognised",
                "token-order",
            )
        return
    name = next(iter(heads[0].axes))
    has_head = target.tensors is None or (
        name in target.tensors and target.tensors[name].shape[0] == new.size
    )
    if has_head and (is_named or new.size != heads[0].rows):
        yield new
