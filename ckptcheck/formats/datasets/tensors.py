"""What `torch.save` or `pickle.dump` wrote: tensors, arrays or lists of ids, in dicts, tuples or examples."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ckptcheck.formats.checkpoints.file_readers import read_file, reader_for
from ckptcheck.formats.checkpoints.inline_tensors import with_storage
from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.datasets.field_names import field_role, name_words, split_in
from ckptcheck.formats.datasets.search import Search
from ckptcheck.formats.pickles.values import members, sequence
from ckptcheck.formats.vocabularies.maps import find_vocabularies
from ckptcheck.records.checkpoint import ITEM_BYTES, Checkpoint, Tensor
from ckptcheck.records.dataset import Block, Chunk, Field, Shard
from ckptcheck.records.errors import CannotCheck, over_limit
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source

MAX_DEPTH = 5
MAX_MEMBERS = 256
MAX_VALUES = 20_000_000
CHUNK_ROWS = 1 << 12

# The attributes in which BatchEncoding and TensorDataset keep what they were given.
_HOLDERS = ("data", "tensors")


class RowsChunk(NamedTuple):
    """Examples that are each a tensor, a list or a number."""

    rows: Sequence[Any]
    first: int

    @property
    def size(self) -> int:
        return sum(8 * (row.elements if isinstance(row, Tensor) else len(row)) for row in self.rows)

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        import numpy as np

        from ckptcheck.formats.checkpoints.numbers import blocks
        from ckptcheck.formats.datasets.nested import block_of

        if not all(isinstance(row, Tensor) for row in self.rows):
            rows = [
                np.concatenate([[], *blocks(r)]).tolist() if isinstance(r, Tensor) else r for r in self.rows
            ]
            yield block_of(columns[0], rows)
            return
        widths = [max(row.shape[-1] if row.shape else 1, 1) for row in self.rows]
        lengths = np.array([row.elements for row in self.rows])
        ids = (piece for row in self.rows for piece in blocks(row))
        yield Block(columns[0], ids, lengths, np.repeat(widths, lengths // widths))


class _Columns:
    """Sorts the values in a file by the keys that lead to them."""

    def __init__(self, source: Source, reader: TensorReader) -> None:
        self.whole: dict[str, Tensor] = {}
        self.rows: dict[str, list[Any]] = {}
        self.scalars: set[str] = set()
        # What was not looked into, and why.
        self.left: dict[str, str] = {}
        self._source, self._reader, self._visits = source, reader, 0

    def take(self, node: Any, path: tuple[str, ...] = (), is_row: bool = False, depth: int = 0) -> None:
        self._visits += 1
        if self._visits > MAX_VALUES:
            raise over_limit(self._source, "values in a pickle of data", MAX_VALUES)
        name, tensor, items = ".".join(path), self._reader.tensor(node), sequence(node)
        if tensor is not None and not is_row:
            self.whole[name] = tensor
        elif tensor is not None or (is_row and type(node) is int):
            self.rows.setdefault(name, []).append([node] if tensor is None else tensor)
            self.scalars.update([name] if tensor is None or not tensor.shape else [])
        elif is_row and items is not None and all(type(item) is int for item in items):
            self.rows.setdefault(name, []).append(list(items))
        elif depth == MAX_DEPTH:
            if items or members(node):
                self.left[name] = f"it lies more than {MAX_DEPTH} levels down; save it in a flatter form"
        elif items is not None:
            # A short tuple holds the parts of an example or of a data set; a list holds examples.
            has_parts = type(node) is tuple and len(items) <= 8
            for number, item in enumerate(items):
                inner = (*path, str(number)) if has_parts else path
                self.take(item, inner, is_row or not has_parts, depth + 1)
        elif len(entries := members(node) or {}) > MAX_MEMBERS:
            # A table of single values is a vocabulary, or its counts.
            if not all(isinstance(value, str | int | float) for value in entries.values()):
                self.left[name] = f"it has more than {MAX_MEMBERS} keys; save the examples as a list"
        else:
            for key, value in entries.items():
                is_holder = key in _HOLDERS and type(node) is not dict
                if not str(key).startswith("_"):
                    self.take(value, path if is_holder else (*path, str(key)), is_row, depth + 1)


def read(source: Source, search: Search) -> list[Field] | None:
    is_pickle = reader_for(source) == "plain_pickle"
    try:
        saved = read_file(source)
    except CannotCheck:
        if search.is_guess:
            return None
        raise
    if is_model(saved):
        return None
    columns = _Columns(source, TensorReader(source, saved.pickled.storages if saved.pickled else {}))
    if saved.pickled:
        columns.take(saved.pickled.root)
    else:
        columns.whole.update(saved.tensors)
    root = saved.pickled.root if saved.pickled else None
    held = find_vocabularies(root, source, "pickle", named_only=not is_pickle)
    if not held:
        return list(_fields(source, columns, search)) or None
    # Beside a vocabulary, numbers are as likely its counts as they are data.
    found = _fields(source, columns, search._replace(log=Log()))
    if not is_pickle:
        held = find_vocabularies(root, source, "pickle")
    ids = (field for field in found if field_role(field.name, ()) or not name_words(field.name))
    return [replace(field, held=tuple(held)) for field in ids] or None


def is_model(saved: Checkpoint) -> bool:
    return any(name.endswith((".weight", ".bias")) for name in saved.tensors) or "optimizer" in saved.saved


def _fields(source: Source, columns: _Columns, search: Search) -> Iterator[Field]:
    from ckptcheck.formats.datasets.arrays import tensor_chunks

    for name, why in columns.left.items():
        search.log.skip("data", f"{name} in {source}" if name else source.path, why, name, source.path)
    chunks: Sequence[Chunk]
    for name, rows in ({name: [tensor] for name, tensor in columns.whole.items()} | columns.rows).items():
        tensors = [row for row in rows if isinstance(row, Tensor)]
        if odd := next((tensor for tensor in tensors if not _holds_ids(tensor)), None):
            search.pass_over(source, name, odd.layout if "int" in odd.dtype else odd.dtype)
            continue
        rows = [with_storage(row)._replace(origin=None) if isinstance(row, Tensor) else row for row in rows]
        dtype = max((tensor.dtype for tensor in tensors), key=lambda name: ITEM_BYTES[name], default="int64")
        if name in columns.rows:
            chunks = [RowsChunk(rows[at : at + CHUNK_ROWS], at) for at in range(0, len(rows), CHUNK_ROWS)]
            is_flat = name in columns.scalars
        else:
            chunks, is_flat = tensor_chunks(source, rows[0]), len(rows[0].shape) < 2
        front, _, rest = name.partition(".")
        shown = rest if rest and front == split_in(front) else name
        shard = Shard(source.path, split_in(name), dtype, chunks, name)
        yield Field(shown or source.name, (shard,), "flat" if is_flat else "sequences")


def _holds_ids(tensor: Tensor) -> bool:
    return tensor.dtype.startswith(("int", "uint")) and tensor.layout in ("dense", "array", "embedded")
