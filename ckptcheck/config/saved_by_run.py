"""The config that a run saved for its checkpoint, where that is no table of settings inside the file."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any

from ckptcheck.config.setting_names import kind_of, known_kind, name_of
from ckptcheck.config.setting_values import typed
from ckptcheck.config.tree import ConfigFile
from ckptcheck.files.text import read_document, read_text
from ckptcheck.formats.pickles.values import mapping, members, plain, scalar, sequence
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.settings import SavedConfig, leaves
from ckptcheck.records.source import Source

# As in RUN/lightning_logs/version_0/checkpoints/last.ckpt.
MAX_LEVELS_BELOW_RUN = 4
MAX_LISTED_ITEMS = 64
MAX_SETTINGS = 1000
MAX_SETTINGS_BYTES = 256 << 10

# After the checkpoint's name, with or without its own suffix.
_SETTINGS_SUFFIXES = (".opt", ".json", ".yaml", ".yml", ".args")
_FLAG_DUMPS = ("args.json", "args.yaml", "args.txt", "opt.json", "opt.yaml", "opt.txt", "train_opt.txt")
# As in `   ngf: 32   [default: 64]`.
_DUMPED_FLAG = re.compile(r"^[ \t]*(\w+)[ \t]*[:=][ \t]*(\S+)[ \t]*(?:\[default: .*)?$", re.M)

_LOGGER_FOLDER = re.compile(r"version_\d+")
# The folders that trainers make inside a run's. Any other may hold weights from elsewhere.
_MADE_BY_RUN = re.compile(
    r"version_\d+|\w*logs?|csv|tensorboard|(checkpoints?|ckpts?|models?|weights|epoch|step)([-_=]?\d+)?"
)


def saved_configs(checkpoint: Checkpoint, in_use: Collection[str] = ()) -> Iterator[SavedConfig | Skipped]:
    """Surest first: what is inside the file, and then the files of its run. `in_use` are the new configs."""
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
    own = set(map(os.path.realpath, in_use))
    for file in () if checkpoint.settings else _files_beside(checkpoint):
        table = {} if os.path.realpath(file.path) in own else _table_in(file)
        if _describes(table, checkpoint):
            yield SavedConfig(table, file.path)


def _files_beside(checkpoint: Checkpoint) -> Iterator[Source]:
    if checkpoint.source.is_file():
        name = checkpoint.source.name
        stems = dict.fromkeys((name, os.path.splitext(name)[0]))
        names = (*(stem + suffix for stem in stems for suffix in _SETTINGS_SUFFIXES), *_FLAG_DUMPS)
        files = (Source(os.path.join(os.path.dirname(checkpoint.path), name)) for name in names)
        yield from (file for file in files if file.is_file() and file.size() <= MAX_SETTINGS_BYTES)


def _table_in(file: Source) -> Mapping[str, Any]:
    """Nobody named the file, so one that is no table of settings is passed over."""
    try:
        text = read_text(file)
        if file.name.endswith(".txt") and not text.lstrip().startswith("{"):
            return {name: typed(value) for name, value in _DUMPED_FLAG.findall(text)}
        document = read_document(file)
    except (CannotCheck, OSError):
        return {}
    return document if isinstance(document, Mapping) else {}


def _describes(table: Mapping[str, Any], checkpoint: Checkpoint) -> bool:
    """Whether these are a model's settings, and its widths are those of the checkpoint's tensors."""
    named = [(known_kind(name_of(path)), value) for path, value in islice(leaves(table), MAX_SETTINGS)]
    widths = [value for kind, value in named if kind == "width" and type(value) is int and value > 4]
    sizes = {size for tensor in checkpoint.tensors.values() for size in tensor.shape} if widths else set()
    is_of_a_model = sum(kind not in (None, "training") for kind, _ in named) > 1
    return is_of_a_model and 3 * sum(width in sizes for width in widths) > 2 * len(widths)


def _inside(checkpoint: Checkpoint) -> dict[str, Any]:
    settings = {}
    for name, node in checkpoint.saved.items():
        items = sequence(node)
        is_short_list = items is not None and 0 < len(items) <= MAX_LISTED_ITEMS
        values = items if items and is_short_list else [node]
        is_plain = all(isinstance(scalar(value), str | int | float) for value in values)
        if is_plain and kind_of(name_of([name])) not in ("training", "unknown"):
            settings[name] = plain(node)
        elif not checkpoint.settings and name not in checkpoint.other_keys:
            # A table of settings may stand under any key.
            entries = members(node) or {}
            table = (
                plain(node) if 1 < len(entries) <= MAX_SETTINGS and "param_groups" not in entries else None
            )
            if isinstance(table, dict) and _describes(table, checkpoint):
                settings = table | settings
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
