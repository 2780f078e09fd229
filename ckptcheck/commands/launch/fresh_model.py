"""The model that a command builds from a config file of its own, where it restores none."""

from __future__ import annotations

from collections.abc import Sequence

from ckptcheck.conventions.general import Conventions
from ckptcheck.files.text import read_json
from ckptcheck.formats.model_config import is_model_config
from ckptcheck.frameworks import conventions_of
from ckptcheck.jobs.job import RequiredPath
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown


def described_model(present: Sequence[RequiredPath]) -> Conventions | None:
    """It has settings, and no tensors. Several configs count as one only where they take the same input."""
    models = _described_models(present)
    sizes = {str(model.checkpoint.settings.get("vocab_size")) for model in models}
    lengths = {model.position_limit("tokens") for model in models}
    return models[0] if len(sizes) == len(lengths) == 1 else None


def _described_models(present: Sequence[RequiredPath]) -> list[Conventions]:
    paths = (shown(need.found.path) for need in present if need.role in ("file", "config"))
    models = []
    for source in (Source(path) for path in dict.fromkeys(paths) if path.endswith(".json")):
        try:
            settings = read_json(source)
        except (CannotCheck, Fault, OSError):
            continue  # The check of that file says why.
        if isinstance(settings, dict) and is_model_config(settings):
            models.append(conventions_of(Checkpoint(source, "config", {}, settings=settings)))
    return models
