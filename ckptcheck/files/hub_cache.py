"""Find a model in the Hugging Face cache: `models--ORG--NAME/refs/REVISION` names a folder in `snapshots`."""

from __future__ import annotations

import os
import re

from ckptcheck.records.source import Source

MAX_REVISION_BYTES = 100

_WORD = r"\w[\w.-]*"
HUB_NAME = re.compile(rf"({_WORD})/({_WORD})(?:@({_WORD}))?((?:/{_WORD})*)/?", re.ASCII)
_WEIGHTS = re.compile(r"(?!training_args).*\.(safetensors|bin|gguf|pt|pth|ckpt)|model_index\.json")


def cached(name: str) -> Source | None:
    """For `org/model`, with `@revision` and a path inside it if wanted."""
    found = HUB_NAME.fullmatch(name)
    if found is None:
        return None
    owner, model, revision, inner = found.groups()
    folder = snapshot(f"{owner}/{model}", revision or "main")
    path = os.path.normpath(f"{folder}{inner}")
    return Source(path) if folder and os.path.exists(path) else None


def snapshot(name: str, revision: str, cache: str | None = None) -> str | None:
    """The folder of one revision, which is a branch, a tag or a commit."""
    home = os.path.join(cache or _cache_folder(), f"models--{name.replace('/', '--')}")
    pointer = Source(os.path.join(home, "refs", revision))
    if pointer.is_file() and os.access(pointer.path, os.R_OK):
        revision = pointer.read(0, MAX_REVISION_BYTES).decode("utf-8-sig", "replace").strip()
    folder = os.path.join(home, "snapshots", revision)
    return folder if revision and os.path.isdir(folder) else None


def is_enough(source: Source) -> bool:
    """Someone who has used only a model's tokenizer has its folder too, without the weights."""
    is_offline = os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on")
    return is_offline or source.is_file() or any(_WEIGHTS.fullmatch(file.name) for file in source.children())


def _cache_folder() -> str:
    given = os.environ.get
    home = given("HF_HOME") or os.path.join(given("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    folder = given("HF_HUB_CACHE") or given("HUGGINGFACE_HUB_CACHE") or os.path.join(home, "hub")
    return os.path.expandvars(os.path.expanduser(folder))
