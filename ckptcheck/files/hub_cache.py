"""Find a model in the Hugging Face cache: `models--ORG--NAME/refs/REVISION` names a folder in `snapshots`."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ckptcheck.records.source import Source

_WORD = r"\w[\w.-]*"
HUB_NAME = re.compile(rf"({_WORD})/({_WORD})(?:@({_WORD}))?((?:/{_WORD})*)/?", re.ASCII)
_WEIGHTS = re.compile(r"(?!training_args).*\.(safetensors|bin|gguf|pt|pth|ckpt)|model_index\.json")


def cached(name: str) -> Source | None:
    """For `org/model`, with `@revision` and a path inside it if wanted."""
    found = HUB_NAME.fullmatch(name)
    if found is None:
        return None
    owner, model, revision, inner = found.groups()
    repository = _cache_folder() / f"models--{owner}--{model}"
    pointer = repository / "refs" / (revision or "main")
    commit = pointer.read_text(errors="replace").strip() if os.path.isfile(pointer) else revision or ""
    path = repository / "snapshots" / commit / inner.lstrip("/")
    return Source(path) if commit.isalnum() and os.path.exists(path) else None


def is_enough(source: Source) -> bool:
    """Someone who has used only a model's tokenizer has its folder too, without the weights."""
    is_offline = os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on")
    return is_offline or source.is_file() or any(_WEIGHTS.fullmatch(file.name) for file in source.children())


def _cache_folder() -> Path:
    given = os.environ.get
    home = given("HF_HOME") or os.path.join(given("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    folder = given("HF_HUB_CACHE") or given("HUGGINGFACE_HUB_CACHE") or os.path.join(home, "hub")
    return Path(os.path.expandvars(os.path.expanduser(folder)))
