"""Linear stores its weight as [outputs, inputs], and GPT-2's Conv1D the other way round."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from ckptcheck.conversions.base import Adaptation, BothSides, Conversion, Transfer, Unconvertible, Weight
from ckptcheck.conversions.formulas import ALL, Block, Formula, RowReader, Values

_DIFFERENCE = "matrices that are stored the other way round than the model's, as between Linear and Conv1D"
_BY_SHAPE = Conversion(
    "transpose", _DIFFERENCE, "transpose", "each layer has the same inputs and outputs on both sides"
)
_BY_NEIGHBOURS = _BY_SHAPE._replace(
    assumption="a square matrix is stored the other way round too, where all other matrices of its block are"
)
_TABLE = re.compile(r"(emb[^.]*|wte|wpe|table|shared)(\.weight)?$", re.I)
_MATRIX = re.compile(r"(weight\w*|kernel|\bw|original1?)$")
_BLOCK = re.compile(r"(.*?\.)??\d+\.(?=[^.]+\.)")
# Columns are gathered for this many rows at a time, which stay in the processor's cache.
_TILE = 256


def adapt(old: Weight, new: Weight, sides: BothSides) -> Adaptation | None:
    if len(old.shape) != 2 or old.shape != new.shape[::-1] or _TABLE.search(old.name):
        return None
    return Adaptation(_BY_SHAPE, _transposed, only_moves=True)


def with_squares(transfers: Sequence[Transfer], sides: BothSides) -> list[Transfer]:
    """A square matrix loads either way round, so only the other matrices of its block can tell."""
    if not any(map(_is_transposed, transfers)):
        return list(transfers)
    heads = {name for embedding in sides.conventions.embeddings() for name in embedding.axes}
    ways: dict[str, set[bool]] = defaultdict(set)
    for transfer in filter(_is_matrix, transfers):
        if not _is_square(transfer) and (_is_transposed(transfer) or transfer.old.name not in heads):
            ways[_block(transfer)].add(_is_transposed(transfer))
    settled = []
    for transfer in transfers:
        if _is_matrix(transfer) and _is_square(transfer) and ways[_block(transfer)] != {False}:
            apply = _transposed if ways[_block(transfer)] == {True} else _undecided
            transfer = transfer._replace(adaptation=Adaptation(_BY_NEIGHBOURS, apply, only_moves=True))
        settled.append(transfer)
    return settled


def _is_transposed(transfer: Transfer) -> bool:
    return transfer.adaptation is not None and transfer.adaptation.conversion.kind == "transpose"


def _is_matrix(transfer: Transfer) -> bool:
    old, new = transfer.old, transfer.new
    is_layer = _is_transposed(transfer) or (_MATRIX.search(old.name) and not _TABLE.search(old.name))
    return bool(is_layer) and len(old.shape) == len(new.shape) == 2 and old.shape != (1, 1)


def _is_square(transfer: Transfer) -> bool:
    return len({*transfer.old.shape, *transfer.new.shape}) == 1


def _block(transfer: Transfer) -> str:
    found = _BLOCK.match(transfer.new.name)
    return found[0] if found else ""


def _undecided(values: Values) -> Formula:
    raise Unconvertible(
        "a square matrix loads either way round, and the layers beside it do not show which is right",
        "Transpose the weights in code, going by the class of each layer",
    )


def _transposed(values: Values) -> Formula:
    def start(read: RowReader) -> RowReader:
        import numpy as np

        matrix = read(ALL)
        bits = matrix.view(f"u{matrix.itemsize}")

        def columns(wanted: slice) -> Block:
            part = bits[:, wanted]
            block = np.empty(part.shape[::-1], part.dtype)
            for first in range(0, len(part), _TILE):
                block[:, first : first + _TILE] = part[first : first + _TILE].copy().T
            return block.view(matrix.dtype)

        return columns

    return Formula(values.shape[::-1], (values,), start)
