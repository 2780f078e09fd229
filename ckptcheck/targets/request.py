"""What a target's loader is given."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

from ckptcheck.conventions.general import Conventions
from ckptcheck.files.text import DOCUMENT_SUFFIXES, starts_as_json_object
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.frozen import Frozen
from ckptcheck.records.options import DiffOptions, flags_of
from ckptcheck.records.source import Source
from ckptcheck.records.wording import command, path_word


class Request(Frozen):
    source: Source
    checkpoint: Checkpoint | None
    options: DiffOptions
    # Whether `source` is no path but `file.py:Name` or `package.module:Name`.
    is_code: bool = False
    # Those of the checkpoint.
    conventions: Conventions | None = None

    @property
    def with_build(self) -> str | None:
        """The command that asks the same with `--build`."""
        if self.checkpoint is None:
            return None
        flags = flags_of(replace(self.options, build=True), command="diff")
        return command("ckptcheck", "diff", path_word(self.checkpoint.path), path_word(self.source), *flags)

    def json_file(self, name: str) -> Request | None:
        """The request for the JSON file that was named, or for the folder's file of this name."""
        if self.is_code:
            return None
        if self.source.is_dir():
            file = self.source.child(name)
            return replace(self, source=file) if file.is_file() else None
        return self if self.source.is_file() and starts_as_json_object(self.source) else None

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
