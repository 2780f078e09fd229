"""Find a model in the Hugging Face cache: `models--ORG--NAME/refs/REVISION` names a folder in `snapshots`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from ckptcheck.files.suffixes import holds_weights
from ckptcheck.files.text import head_text
from ckptcheck.records.locking import current_lock
from ckptcheck.records.source import Source

MAX_REVISION_BYTES = 100

# The first of these that is set says where the cache is, with the folder below it.
_CACHE_VARIABLES = {
    "HF_HUB_CACHE": "",
    "HUGGINGFACE_HUB_CACHE": "",
    "TRANSFORMERS_CACHE": "",
    "HF_HOME": "hub",
    "XDG_CACHE_HOME": "huggingface/hub",
    "HOME": ".cache/huggingface/hub",
}
OFFLINE_VARIABLES = ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")

_WORD = r"\w[\w.-]*"
HUB_NAME = re.compile(rf"({_WORD})/({_WORD})(?:@({_WORD}))?((?:/{_WORD})*)/?", re.ASCII)
# The models from before the Hub had owners are told from `org/model` by their revision.
_OWNERLESS_NAME = re.compile(rf"()({_WORD})@({_WORD})((?:/{_WORD})*)/?", re.ASCII)
_IN_SNAPSHOT = re.compile(rf"(?:^|/)models--({_WORD})/snapshots/({_WORD})((?:/{_WORD})*)$", re.ASCII)


def cached(name: str) -> Source | None:
    """For `org/model`, with `@revision` and a path inside it if wanted."""
    found = HUB_NAME.fullmatch(name) or _OWNERLESS_NAME.fullmatch(name)
    if found is None:
        return None
    owner, model, revision, inner = found.groups()
    for cache in cache_folders({**os.environ, "HOME": "~"}):
        expanded = os.path.expandvars(os.path.expanduser(cache))
        folder = snapshot(f"{owner}/{model}".lstrip("/"), revision or "main", expanded)
        path = os.path.normpath(f"{folder}{inner}")
        if folder and os.path.exists(path):
            return Source(path)
    return None


def hub_name(path: str) -> str | None:
    """`org/model@revision/file`, for a path into anyone's cache."""
    found = _IN_SNAPSHOT.search(os.path.normpath(path).replace(os.sep, "/"))
    return f"{found[1].replace('--', '/')}@{found[2]}{found[3]}" if found else None


def snapshot(name: str, revision: str, cache: str) -> str | None:
    """The folder of one revision, which is a branch, a tag or a commit."""
    folder, lock = _in_cache(name, revision, cache), current_lock()
    return lock.hub_snapshot(name, revision, folder) if lock else folder


def _in_cache(name: str, revision: str, cache: str) -> str | None:
    home = os.path.join(cache, f"models--{name.replace('/', '--')}")
    pointer = Source(os.path.join(home, "refs", revision))
    if pointer.is_file() and os.access(pointer.path, os.R_OK):
        revision = (head_text(pointer, MAX_REVISION_BYTES) or "").strip()
    folder = os.path.join(home, "snapshots", revision)
    return folder if revision and os.path.isdir(folder) else None


def is_enough(source: Source) -> bool:
    """Someone who has used only a model's tokenizer has its folder too, without the weights."""
    if is_offline(os.environ) or source.is_file():
        return True
    return any(holds_weights(file.name) for file in source.children())


def cache_folders(environment: Mapping[str, str]) -> list[str]:
    """Where a process with these variables keeps its models. Nothing in the values is expanded."""
    folders = []
    for name, below in _CACHE_VARIABLES.items():
        if environment.get(name):
            folders.append(os.path.join(environment[name], below))
            # Only transformers before version 5 reads that one, so the Hub's own cache counts beside it.
            if name != "TRANSFORMERS_CACHE":
                break
    return folders


def is_offline(environment: Mapping[str, str]) -> bool:
    return any(environment.get(name, "").lower() in ("1", "true", "yes", "on") for name in OFFLINE_VARIABLES)
