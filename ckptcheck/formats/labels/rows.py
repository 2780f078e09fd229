"""What the readers of labels share: a class id as text spells it, and rows of ids as a block."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ckptcheck.records.dataset import Block, Field, Place, Shard

# Tables with a gap in a column write its whole numbers as 1.0, and numpy.savetxt as 1.0e+00.
_NUMBER = re.compile(r"[-+]?[0-9]{1,15}([.,][0-9]*)?([eE][-+]?[0-9]{1,2})?")
_LARGEST = 1 << 53


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def class_id(text: str) -> int | None:
    if len(text) < 16 and text.isascii() and text.isdigit():
        return int(text)
    if not is_number(text):
        return None
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() and abs(number) < _LARGEST else None


def block_of(column: str, rows: Sequence[Sequence[int | None]]) -> Block:
    import numpy as np

    ids = [value for row in rows for value in row if value is not None]
    lengths = [len(row) - row.count(None) for row in rows]
    nulls = [number for number, row in enumerate(rows) for _ in range(len(row) - lengths[number])]
    return Block(column, [np.array(ids, np.int64)], np.array(lengths, np.int64), nulls=nulls)


class HeldIds(NamedTuple):
    """A chunk of ids that were read when the file was recognised, one to a row."""

    ids: Sequence[int | None]
    first: int = 0

    @property
    def size(self) -> int:
        return len(self.ids)

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        yield block_of(columns[0], [(value,) for value in self.ids])


def held(ids: Sequence[int | None], rows: int = 1 << 16) -> list[HeldIds]:
    return [HeldIds(ids[first : first + rows], first) for first in range(0, len(ids), rows)]


@dataclass(frozen=True)
class ListShard(Shard):
    """A column of a list with no header, so that only its values say what it is."""

    delimiter: str = ""
    # The lines that have more cells than the others.
    long_lines: Collection[int] = ()


def at_line(lines: Sequence[int | None], place: Place, is_null: bool) -> Place:
    """Bound to the line of each row, it is a shard's `locate`."""
    line = lines[place.row or 0]
    return place if line is None else place._replace(row=None, line=line)


def numbered_names(names: Iterable[str]) -> tuple[list[int | None], list[str]]:
    """The ids count the names in order of appearance, and say nothing of the loader's own."""
    known: dict[str, int] = {}
    return [known.setdefault(name, len(known)) if name else None for name in names], list(known)


def values_of(field: Field) -> set[int]:
    """Its distinct ids, by reading it all."""
    blocks = (
        block
        for shard in field.shards
        for chunk in shard.chunks
        for block in chunk.blocks([shard.column], lambda _: None)
        if block.column == shard.column
    )
    return {value for block in blocks for piece in block.ids for value in piece.tolist()}
