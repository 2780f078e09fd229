"""A config that names the class of its model. With `--build` that is built; without, the gap says how."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

from ckptcheck.config.tree import Config
from ckptcheck.files.paths import folders_up
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Model
from ckptcheck.targets.built import built_target, trained_apart, with_vocabularies
from ckptcheck.targets.interpreter import Unavailable, ask_for_model
from ckptcheck.targets.request import Request

# The key that names a class, and the file of `probe/config_styles` that builds it.
STYLES = {"_target_": "hydra_target", "class_path": "class_path", "target": "target_params"}
MAX_LEVELS_UP = 3
MAX_NESTING = 2

_MODEL_KEYS = ("model", "module", "lit_module", "pl_module", "system", "network", "net", "arch")
_OTHER_KEYS = re.compile(r"data|loader|trainer|logger|callback|optim|sched|transform|hydra|lightning|profil")
_DOTTED = re.compile(r"[^\W\d]\w*(\.\w+)+")


class ModelTables(NamedTuple):
    style: str
    # The keys that lead to each table that may be the model's.
    places: list[tuple[str, ...]]
    # Whether there is one, whose key says that it is the model.
    is_sure: bool


def completed(model: Model, request: Request) -> Model:
    """`model` has the config's settings."""
    tables = model_tables(model.settings)
    if not request.options.build:
        if tables is None:
            return model
        return replace(model, unknown_tensors=not_built(model.path, request))
    if tables is None:
        why = "it names no class; give the training command in its place, as in --build -- python train.py"
        return replace(model, unknown_tensors=Skipped(f"the model of {model.path}", why, "tensors"))
    from ckptcheck.targets.causes import for_experiments, with_rebuild

    config = Config(deepcopy(dict(model.settings)))
    for path, value in request.options.put_back:
        config.set(path, value)
    question = {
        "path": model.path,
        "config": config.values,
        "style": tables.style,
        "nodes": tables.places,
        "is_sure": tables.is_sure,
        "folders": import_folders(model.path),
        **for_experiments(request.checkpoint, request.options),
    }
    what, checkpoint = f"the model of {model.path}", request.checkpoint
    needs = "hydra" if tables.style == "hydra_target" else "torch"
    try:
        answer = ask_for_model("config_model", question, what, checkpoint, request.options, needs)
    except Unavailable as obstacle:
        raise CannotCheck(f"{what} could not be built: {obstacle}") from None
    answer["settings"] = config.values
    base = replace(model, partial=False, unknown_tensors=None, has_run_settings=True)
    base = replace(base, remarks=(*base.remarks, *trained_apart(answer, checkpoint, model.path)))
    built = with_rebuild(built_target(base, answer, checkpoint), answer, request)
    return with_vocabularies(built, model.vocabularies, request.conventions)


def not_built(path: str, request: Request) -> Skipped:
    return Skipped(
        f"the tensors that {path} builds",
        "its code is run only with --build",
        "tensors",
        True,
        request.with_build,
    )


def model_tables(settings: Mapping[str, Any]) -> ModelTables | None:
    found = dict(_tables(settings, ()))
    for key in _MODEL_KEYS:
        # LightningCLI puts a config under its subcommand.
        for keys in ((key,), ("fit", key)):
            if keys in found:
                return ModelTables(found[keys], [keys], True)
    if () in found:
        return ModelTables(found[()], [()], True)
    style = next(iter(found.values()), None)
    return ModelTables(style, [keys for keys in found if found[keys] == style], False) if style else None


def _tables(table: Mapping[str, Any], keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """The outermost tables that name a class, each with its style."""
    for marker, style in STYLES.items():
        if isinstance(table.get(marker), str) and _DOTTED.fullmatch(table[marker]):
            yield keys, style
            if keys:
                return
    for key, inner in table.items() if len(keys) < MAX_NESTING else ():
        if isinstance(inner, Mapping) and not _OTHER_KEYS.search(str(key).lower()):
            yield from _tables(inner, (*keys, key))


def import_folders(config: str) -> list[str]:
    """Where the training script may lie, whose own folder would be importable."""
    homes = [os.curdir, *folders_up(os.path.dirname(config) or os.curdir, MAX_LEVELS_UP)]
    folders = (os.path.abspath(os.path.join(home, inner)) for inner in ("", "src") for home in homes)
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]
