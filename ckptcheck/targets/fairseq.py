"""A data folder with a training command's flags."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.records.findings import Skipped
from ckptcheck.records.target import Target
from ckptcheck.targets import vocabulary
from ckptcheck.targets.flags import flag_settings
from ckptcheck.targets.request import Request

SHORT_FLAGS = {"-a": "--arch", "-s": "--source-lang", "-t": "--target-lang"}


def load(request: Request) -> Target | None:
    if not request.options.flags or not request.source.is_dir():
        return None
    words = vocabulary.load(request) or Target(request.source.path, "vocabulary")
    settings = flag_settings(request.options.flags, SHORT_FLAGS)
    skip = Skipped("settings that the flags leave at their defaults", "only the flags given were compared")
    return replace(words, kind="flags", settings=settings, remarks=(skip,))
