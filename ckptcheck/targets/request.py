"""What a target's loader is given."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ckptcheck.files.text import DOCUMENT_SUFFIXES
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.source import Source


@dataclass(frozen=True)
class Request:
    source: Source
    checkpoint: Checkpoint | None
    options: DiffOptions
    # Whether `source` is no path but `file.py:Name` or `package.module:Name`.
    is_code: bool = False

    @cached_property
    def document(self) -> dict[Any, Any] | None:
        """The file as a JSON, YAML or TOML table, parsed once for all loaders; None if it is not one."""
        from ckptcheck.files.text import head_text, read_document
        from ckptcheck.records.errors import CannotCheck

        head = head_text(self.source) if self.source.is_file() else None
        is_named = self.source.name.lower().endswith(DOCUMENT_SUFFIXES)
        if not head or not (is_named or any(mark in head for mark in (": ", ":\n", '":', " = "))):
            return None
        try:
            document = read_document(self.source)
        except CannotCheck:
            if is_named:
                raise
            return None
        return document if isinstance(document, dict) else None
