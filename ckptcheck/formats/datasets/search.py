"""What the readers of data share while they look through files."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ckptcheck.formats.datasets.field_names import field_role
from ckptcheck.records.dataset import Field
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Skipped
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source


class FoundFields(NamedTuple):
    """All that reading one file has given."""

    fields: Sequence[Field]
    remarks: Sequence[Fact | Skipped] = ()
    # The files and columns that the remarks account for, each with the reason.
    passed_over: Mapping[str, str] = {}


class Search(NamedTuple):
    log: Log
    # The dtype of files that have no header.
    dtype: str | None = None
    # The fields that the user asked for.
    named: Collection[str] = ()
    # Whether the file was come upon in a folder, and so need not be data.
    is_guess: bool = False

    def pass_over(self, source: Source, column: str, kind: str) -> None:
        """Say so where something that would be taken for ids holds other values."""
        is_prose = kind == "text" and not column.endswith(("ids", "label", "labels"))
        if not column:
            # Features are no ids. A shard among shards of ids is, whatever it was saved as.
            is_shard = bool(field_role(source.name, ())) or source.name in self.named
            self.log.skip(
                "data", source.path, f"it holds {kind} values, not ids", source.path, matters=is_shard
            )
        elif column in self.named or (field_role(column.rpartition("/")[2], ()) and not is_prose):
            self.log.skip("data", column, f"it holds {kind} values, not ids", column, source.path)
