"""The config that a run saved for its checkpoint, where that is no table of settings inside the file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from ckptcheck.config.setting_names import kind_of, name_of
from ckptcheck.config.setting_values import typed
from ckptcheck.config.tree import ConfigFile
from ckptcheck.formats.pickles.values import mapping, plain, scalar, sequence
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.settings import SavedConfig
from ckptcheck.records.source import Source

# As in RUN/lightning_logs/version_0/checkpoints/last.ckpt.
MAX_LEVELS_BELOW_RUN = 4
MAX_LISTED_ITEMS = 64

_LOGGER_FOLDER = re.compile(r"version_\d+")
# The folders that trainers make inside a run's. Any other may hold weights from elsewhere.
_MADE_BY_RUN = re.compile(
    r"version_\d+|\w*logs?|csv|tensorboard|(checkpoints?|ckpts?|models?|weights|epoch|step)([-_=]?\d+)?"
)


def saved_configs(checkpoint: Checkpoint) -> Iterator[SavedConfig | Skipped]:
    """Surest first: what is inside the file, and then the files of its run."""
    try:
        if inside := _inside(checkpoint):
            yield SavedConfig(inside)
    except CannotCheck as obstacle:
        yield Skipped(f"the config inside {checkpoint.path}", str(obstacle), "config", matters=False)
    # A fitted copy is no longer what the run's config describes.
    if not checkpoint.source.is_local or checkpoint.fitted or not checkpoint.files:
        return
    for file in _files_of_the_run(checkpoint):
        try:
            config = ConfigFile(file)
        except (CannotCheck, OSError) as obstacle:
            yield Skipped(f"the saved config {file}", str(obstacle), "config", matters=False)
        else:
            if _is_written_by_run(config, checkpoint):
                yield SavedConfig(config.document, file.path)


def _inside(checkpoint: Checkpoint) -> dict[str, Any]:
    settings = {}
    for name, node in checkpoint.saved.items():
        items = sequence(node)
        is_short_list = items is not None and 0 < len(items) <= MAX_LISTED_ITEMS
        values = items if items and is_short_list else [node]
        is_plain = all(isinstance(scalar(value), str | int | float) for value in values)
        if is_plain and kind_of(name_of([name])) not in ("training", "unknown"):
            settings[name] = plain(node)
    # kohya's scripts write their flags into the safetensors header.
    for name, text in (mapping(checkpoint.saved.get("metadata")) or {}).items():
        if isinstance(name, str) and name.startswith("ss_") and isinstance(text, str):
            settings[name.removeprefix("ss_")] = typed(text)
    meta = mapping(checkpoint.saved.get("meta")) or {}
    if isinstance(text := scalar(meta.get("cfg") or meta.get("config")), str):
        from ckptcheck.config.python_config import settings_in_text

        settings |= settings_in_text(text, checkpoint.source)
    return settings


def _files_of_the_run(checkpoint: Checkpoint) -> Iterator[Source]:
    folder = checkpoint.folder.path or os.curdir
    for level in range(MAX_LEVELS_BELOW_RUN):
        names = ["config.yaml", "hparams.yaml"] if level < 2 else []
        files = [Source(os.path.normpath(os.path.join(folder, n))) for n in (*names, ".hydra/config.yaml")]
        yield from (file for file in files if file.is_file())
        is_inner = _MADE_BY_RUN.fullmatch(os.path.basename(os.path.abspath(folder)))
        if files[-1].is_file() or not is_inner:
            return
        folder = os.path.join(folder, os.pardir)


def _is_written_by_run(config: ConfigFile, checkpoint: Checkpoint) -> bool:
    """A `config.yaml` near the weights is as often the one that its author goes on editing."""
    folder = os.path.basename(os.path.dirname(os.path.abspath(config.source.path)))
    if folder == ".hydra":
        return True
    if "pytorch-lightning_version" in checkpoint.saved:
        has_header = any(re.match(r"# (lightning\.pytorch|pytorch_lightning)==", t) for t in config.head[:1])
        return has_header or bool(_LOGGER_FOLDER.fullmatch(folder))
    # detectron2 writes its merged config beside checkpoints that count iterations.
    is_merged = "MODEL" in config.document and "_BASE_" not in config.document
    return is_merged and "iteration" in checkpoint.saved
