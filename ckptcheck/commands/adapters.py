"""An adapter is half a model. Against a tokenizer or a config, it is judged together with its base."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from ckptcheck.commands.adapter_base import check_same_base
from ckptcheck.commands.added_tokens import check_added_tokens
from ckptcheck.commands.comparing import check_fit
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.compare.comparison import compare
from ckptcheck.compare.matching import match_tensors
from ckptcheck.formats.vocabularies import tokenizer
from ckptcheck.frameworks import conventions_of
from ckptcheck.frameworks.loading import load_target
from ckptcheck.frameworks.peft import model as adapter
from ckptcheck.frameworks.peft import tensors as peft
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.facts.circumstances import OnOtherBase
from ckptcheck.records.log import Log
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.targets.request import Request


def with_base(checkpoint: Checkpoint, text: str, options: DiffOptions, log: Log) -> tuple[Checkpoint, Model]:
    """The two sides to compare. Where the base is one of them, the adapter is first checked against it."""
    if "adapter_config" not in checkpoint.companions:
        raise CannotCheck(f"--base is for an adapter, and {checkpoint.path} has no adapter_config.json")
    base = options.base
    if base is None or adapter.adapter_config(Request(Source(text), checkpoint, options)):
        target = load_target(text, checkpoint, options)
        is_about_base = target.tensors is None and not (
            target.loader.loads_adapter or target.unknown_tensors or target.is_spec
        )
        base = _own_base(checkpoint) if is_about_base else None
        if base is None:
            if target.loader.loads_adapter:
                _check_own_tokenizer(checkpoint, text, target, options, log)
                if os.path.isfile(os.path.join(text, "config.json")):
                    check_same_base(_own_base(checkpoint), text, options.values, log)
            return checkpoint, target
    model = open_checkpoint(base, None, log)
    own = replace(options, arguments={}, flags=(), resume=False)
    if fit := adapter.on_base(checkpoint, checkpoint.settings, base, own):
        log.add(*check_fit(checkpoint, fit, own, log).differences)
    check_same_base(_own_base(checkpoint), base, options.values, log)
    both = on_top(checkpoint, model)
    target = load_target(text, both, options)
    check_added_tokens(checkpoint, model, target.vocabularies, log)
    return both, target


def _check_own_tokenizer(
    checkpoint: Checkpoint, text: str, target: Model, options: DiffOptions, log: Log
) -> None:
    """LoRA's shapes are the same on a base with other tokens. Only a tokenizer saved with it can tell."""
    base: str | None = text
    if file := adapter.adapter_config(Request(Source(text), checkpoint, options)):
        base = options.base or adapter.named_base(file.document or {}, file.source.parent)
    if base is None or compare(match_tensors(conventions_of(checkpoint), target, options.allow)).errors:
        return
    try:
        vocabularies = tuple(tokenizer.in_folder(checkpoint.folder))
        model = open_checkpoint(base, None, Log()) if vocabularies else None
    except (CannotCheck, Fault) as obstacle:
        log.skip("embedding-rows", f"the tokenizer beside the adapter against {base}", str(obstacle))
        return
    if model:
        words = Model(checkpoint.path, vocabularies=vocabularies)
        comparison = check_fit(
            on_top(checkpoint, model), words, DiffOptions(old_vocab=options.old_vocab), log
        )
        log.add(*(each.given(OnOtherBase()) if each.is_error else each for each in comparison.differences))


def for_vocabularies(checkpoint: Checkpoint, vocabularies: Sequence[Vocabulary], log: Log) -> Checkpoint:
    """The model whose embeddings an adapter uses: its base where that is found, and what it saved whole."""
    path = _own_base(checkpoint)
    base = None if path is None else open_checkpoint(path, None, log)
    check_added_tokens(checkpoint, base, vocabularies, log)
    if base is None:
        log.skip(
            "embedding-rows",
            f"the base of {checkpoint.path}",
            "it is not on this machine; pass its folder as --checkpoint",
        )
    return on_top(checkpoint, base or replace(checkpoint, tensors={}))


def on_top(checkpoint: Checkpoint, base: Checkpoint) -> Checkpoint:
    whole = peft.whole_tensors(checkpoint.tensors)
    tensors = peft.as_wrapped(base.tensors, checkpoint.tensors)
    # A resize grows every tensor on the vocabulary, though the adapter may have saved only one.
    for _, _, axes, _ in conventions_of(replace(base, tensors=tensors)).embeddings():
        sizes = [
            whole[name].shape[axis]
            for name, axis in axes.items()
            if name in whole and whole[name].shape[axis:]
        ]
        for name, axis in axes.items() if sizes else ():
            shape = tensors[name].shape
            tensors[name] = tensors[name]._replace(shape=(*shape[:axis], sizes[0], *shape[axis + 1 :]))
    return replace(base, tensors={**tensors, **whole})


def names_under(checkpoint: Checkpoint, base: Checkpoint) -> dict[str, str]:
    """For each of the base's tensors, the name by which the adapter knows it."""
    return dict(zip(base.tensors, peft.as_wrapped(base.tensors, checkpoint.tensors), strict=False))


def _own_base(checkpoint: Checkpoint) -> str | None:
    return adapter.named_base(checkpoint.settings, checkpoint.folder)
