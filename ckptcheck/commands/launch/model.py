"""What a command says about its model, as a target for `diff`. It is built only with `--build`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ckptcheck.commands.launch.adapting import adapted_sizes, settings_shared_with_part
from ckptcheck.config.setting_names import kind_of, name_of
from ckptcheck.frameworks import conventions_of
from ckptcheck.jobs.common_flags import ADAPTER_FLAGS
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.settings import leaves
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.shell.disk import shown
from ckptcheck.targets import vocabulary
from ckptcheck.targets.request import Request
from ckptcheck.targets.training_config import loader_for

Opener = Callable[[RequiredPath], Checkpoint | None]


def target_of(
    job: Job,
    need: RequiredPath,
    checkpoint: Checkpoint,
    present: Sequence[RequiredPath],
    opened: Opener,
    options: DiffOptions,
) -> Model:
    described = _described(job, need, checkpoint, present, opened)
    if not options.build:
        return described
    from ckptcheck.commands.launch.building import built_by

    return built_by(job, described, checkpoint, options)


def _described(
    job: Job, need: RequiredPath, checkpoint: Checkpoint, present: Sequence[RequiredPath], opened: Opener
) -> Model:
    # A script that starts from a bare file has no folder to build its model from.
    is_bare = (
        need.role == "weights" and job.code.path and not (checkpoint.companions or checkpoint.source.is_dir())
    )
    if job.trainer.model_from == "folder" and not is_bare:
        return _from_folder(job, need, checkpoint, present, opened)
    named = [other for other in present if other.role == "vocab"]
    if job.trainer.encoded_data and not named:
        # Only a folder holds dictionaries, and the shards of one data set share them.
        named = [other for other in present if other.role == "data" and os.path.isdir(other.found.path)][:1]
    vocabularies = _vocabularies(named, checkpoint)
    # A model inside the model is built from its own settings.
    if need.role == "part":
        return Model(_name(job), vocabularies=vocabularies, settings=settings_shared_with_part(job))
    settings = job.settings if job.trainer.model_from == "flags" or is_bare else {}
    skip = Skipped(
        f"the settings that {_name(job)} leaves at their defaults",
        "launch builds no model",
        "setting",
        matters=False,
    )
    remarks = (skip,) if settings and checkpoint.settings else ()
    return Model(
        _name(job),
        vocabularies=vocabularies,
        settings=settings,
        remarks=remarks,
        loader=loader_for(settings, need.role == "resume"),
        config_files=tuple(config.found.path for config in job.of("config")),
        adapts=adapted_sizes(job, need),
    )


def _from_folder(
    job: Job, need: RequiredPath, checkpoint: Checkpoint, present: Sequence[RequiredPath], opened: Opener
) -> Model:
    """The model is that of a folder with a config and a tokenizer; the flags only say how it is trained."""
    start = next((other for other in present if other.role == "weights"), None)
    tokenizers = [other for other in present if other.role == "vocab"]
    if not job.of("vocab") and start and os.path.isdir(start.found.path):
        tokenizers = [start]
    target = Model(_name(job), vocabularies=_vocabularies(tokenizers, checkpoint))
    if need.role == "weights":
        return target
    flags = {path[-1]: value for path, value in leaves(job.settings)}
    run = {name: value for name, value in flags.items() if kind_of(name_of([name])) == "training"}
    model = opened(start) if start else None
    if "adapter_config" in checkpoint.companions:
        form = {saved: flags[name] for name, saved in ADAPTER_FLAGS.items() if name in flags}
        return _on_base(checkpoint, model, _name(job), {**run, **form} if need.role == "resume" else {})
    if model is None or "adapter_config" in model.companions:
        return replace(target, settings=run)
    return replace(
        target,
        path=model.path,
        tensors=_shared_tensors(checkpoint, model, job),
        partial=True,
        settings={**_fixed_settings(model.settings), **run},
    )


def _on_base(adapter: Checkpoint, base: Checkpoint | None, name: str, settings: dict[str, Any]) -> Model:
    from ckptcheck.frameworks.peft.model import on_base

    config = {**adapter.settings, **{key: settings[key] for key in ADAPTER_FLAGS.values() if key in settings}}
    target = on_base(adapter, config, base.path, DiffOptions(may_start_framework=False)) if base else None
    # Where the base has other names in memory than in its files, only building it could tell.
    if base is None or target is None or target.unknown_tensors:
        return Model(name, settings=settings)
    return replace(target, path=f"{name} on {base.path}" if settings else target.path, settings=settings)


def _shared_tensors(checkpoint: Checkpoint, model: Checkpoint, job: Job) -> dict[str, Tensor] | None:
    """The script picks the head and the dtype, and may add tokens, so only the rest must match."""
    free = ("labels",) if job.resizes is False else ("labels", *WORD_ROLES)
    tables = {name for e in conventions_of(checkpoint).embeddings() if e.role in free for name in e.axes}
    shared = {
        name: tensor._replace(dtype="")
        for name, tensor in model.tensors.items()
        if (saved := checkpoint.tensors.get(name)) and name not in tables and "int" not in saved.dtype
    }
    return shared or None


def _fixed_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _fixed_settings(value) if isinstance(value, Mapping) else value
        for name, value in settings.items()
        if kind_of(name_of([name])) not in ("vocabulary", "labels", "training")
    }


def _vocabularies(needs: Sequence[RequiredPath], checkpoint: Checkpoint) -> tuple[Vocabulary, ...]:
    paths = dict.fromkeys(shown(need.found.path) for need in needs)
    targets = (vocabulary.load(Request(Source(path), checkpoint, DiffOptions())) for path in paths)
    return tuple(each for target in targets if target for each in target.vocabularies)


def _name(job: Job) -> str:
    spot = job.command.words[0].spot
    return spot.path or next(
        (shown(need.path) for need in job.of("config") if not spot.content), "the command"
    )
