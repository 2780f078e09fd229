"""What a path holds, told from its content. The flag that names it has no say."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from ckptcheck.files.suffixes import CHECKPOINT_SUFFIXES, holds_weights
from ckptcheck.files.text import DOCUMENT_SUFFIXES, head_text
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.source import Source

# `state` is saved beside weights, as an optimizer's is. `saves` is a folder of several checkpoints.
Content = Literal["checkpoint", "state", "saves", "vocabulary", "data", "settings", "code", "unknown"]

MAX_LISTED = 2000
# A pickle or JSON file past this size is not parsed only to see what it is.
MAX_TASTED_BYTES = 64 << 20

ARRAY_SUFFIXES = (".npy", ".npz", ".h5", ".hdf5", ".parquet", ".arrow", ".idx")
ROW_SUFFIXES = (".jsonl", ".ndjson", ".jsonl.gz", ".json.gz", ".csv", ".tsv")
CODE_SUFFIXES = (".py", ".sh", ".jinja", ".j2")
MEDIA_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".wav", ".flac", ".mp3", ".mp4")
MODEL_CONFIGS = frozenset({"config.json", "adapter_config.json", "model_index.json"})
_LISTS_TOKENS = re.compile(r"vocab|dict|token|symbol|alphabet|charset|\.model$|\.spm$", re.I)
_SAVE_NAME = re.compile(r"\d\d|checkpoint|epoch|step")
_WEIGHT_NAME = re.compile(r"model|weight|ckpt|checkpoint|adapter|projector")


def content_of(path: str) -> Content:
    source = Source(path)
    try:
        if source.is_dir():
            return _of_folder(source)
        return _of_file(source) if source.is_file() else "unknown"
    except (Fault, CannotCheck, OSError):
        # The check that its name calls for will say what is wrong with it.
        return promised(path) or "unknown"


def promised(path: str) -> Content | None:
    """What the name alone promises."""
    from ckptcheck.formats.datasets.field_names import split_in
    from ckptcheck.formats.vocabularies import is_likely

    name = os.path.basename(path).lower()
    if name.endswith((*ARRAY_SUFFIXES, *ROW_SUFFIXES)) or (name.endswith(".bin") and split_in(name)):
        return "data"
    if "." in name and (is_likely(name) or name.endswith(("tokenizer.json", ".model", ".spm"))):
        return "vocabulary"
    return "checkpoint" if name.endswith(CHECKPOINT_SUFFIXES) else None


def is_model_folder(path: str) -> bool:
    """As `save_pretrained` writes one."""
    names = os.listdir(path) if os.path.isdir(path) and os.access(path, os.R_OK) else []
    is_pipeline = "model_index.json" in names
    return is_pipeline or (not MODEL_CONFIGS.isdisjoint(names) and any(map(holds_weights, names)))


def parts_of_model(folder: str) -> list[str]:
    """The folders in it that `save_pretrained` wrote, unless they are numbered as a run's saves are."""
    is_listed = os.path.isdir(folder) and os.access(folder, os.R_OK)
    names = sorted(os.listdir(folder))[:MAX_LISTED] if is_listed else []
    paths = (os.path.join(folder, name) for name in names if not _SAVE_NAME.search(name))
    return list(filter(is_model_folder, paths))


def files_below(folder: str) -> Iterator[str]:
    """Links that lead nowhere are among them. Raises OSError for a folder that may not be read."""
    with os.scandir(folder) as entries:
        listed = sorted(islice(entries, MAX_LISTED + 1), key=lambda entry: (entry.is_dir(), entry.name))
    for entry in listed:
        if entry.name.startswith((".", "__")):
            continue
        if not entry.is_dir():
            yield entry.path
        elif not os.path.realpath(folder).startswith(os.path.realpath(entry.path)):
            yield from files_below(entry.path)


def _of_folder(folder: Source) -> Content:
    from ckptcheck.formats.vocabularies.tokenizer import MAIN_FILES

    if is_model_folder(folder.path):
        return "checkpoint"
    paths = list(islice(files_below(folder.path), MAX_LISTED))
    own = [os.path.basename(path) for path in paths if os.path.dirname(path) == folder.path]
    kinds = {promised(path) for path in paths}
    if "data" in kinds and not MODEL_CONFIGS & set(own):
        return "data"
    saved = [path for path in paths if promised(path) == "checkpoint"]
    if saved and _of_file(Source(saved[0])) in ("checkpoint", "state"):
        return "checkpoint" if sum(map(holds_weights, own)) == 1 else "saves"
    if any(name in MAIN_FILES for name in own):
        return "vocabulary"
    return "code" if any(name.endswith(".py") for name in own) else "data"


def _of_file(source: Source) -> Content:
    from ckptcheck.formats.checkpoints.file_readers import reader_for

    name = source.name.lower()
    if name.endswith(CODE_SUFFIXES):
        return "code"
    if reader := reader_for(source):
        return _of_saved(source, reader)
    if name.endswith(DOCUMENT_SUFFIXES) and not name.endswith(".json"):
        return "settings"
    head = head_text(source)
    if name.endswith(".json"):
        if _holds_vocabulary(source):
            return "vocabulary"
        is_rows = (head or "").lstrip().startswith("[") or re.search(r"\}\s*\n\{", head or "")
        return "data" if is_rows else promised(name) or "settings"
    # Any short lines could be tokens, so text needs the name too.
    if _LISTS_TOKENS.search(name) and promised(name) != "data" and _holds_vocabulary(source):
        return "vocabulary"
    if name.endswith(".bin") and head is None and not _WEIGHT_NAME.search(name):
        return "data"
    return promised(name) or ("data" if head is not None or name.endswith(MEDIA_SUFFIXES) else "unknown")


def _of_saved(source: Source, reader: str) -> Content:
    from ckptcheck.formats import checkpoints

    if reader == "plain_pickle" and source.size() > MAX_TASTED_BYTES:
        return "unknown"
    if reader == "plain_pickle" and _holds_vocabulary(source):
        return "vocabulary"
    saved = checkpoints.read_file(source)
    floats = [name for name, tensor in saved.tensors.items() if "float" in tensor.dtype]
    is_all_floats = len(floats) == len(saved.tensors) > 1 and reader != "npz"
    if "param_groups" in saved.saved or (not floats and {"optimizer", "optimizers"} & saved.saved.keys()):
        return "state"
    if is_all_floats or reader == "gguf_file" or any("." in name or "weight" in name for name in floats):
        return "checkpoint"
    return "vocabulary" if not saved.tensors and _holds_vocabulary(source) else "data"


def _holds_vocabulary(source: Source) -> bool:
    from ckptcheck.formats import vocabularies

    return source.size() <= MAX_TASTED_BYTES and bool(vocabularies.read_file(source))
