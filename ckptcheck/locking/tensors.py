"""Tensors as lines such as `embed.weight: float32 50x16`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ckptcheck.locking.folding import fold_lines, unfold_lines
from ckptcheck.records.checkpoint import AbsentStorage, Tensor
from ckptcheck.records.source import Source

_WITHOUT_NUMBERS = ("meta", "lazy")


def tensor_text(tensor: Tensor) -> str:
    layout = "" if tensor.layout == "dense" else f" {tensor.layout}"
    return f"{tensor.dtype} {'x'.join(map(str, tensor.shape)) or 'scalar'}{layout}"


def tensor_of(text: str, storage: AbsentStorage) -> Tensor:
    dtype, shape, *rest = text.split(" ")
    sizes = () if shape == "scalar" else tuple(map(int, shape.split("x")))
    layout = rest[0] if rest else "dense"
    return Tensor(sizes, dtype, None if layout in _WITHOUT_NUMBERS else storage, layout=layout)


def describe_tensors(tensors: Mapping[str, Tensor]) -> list[Any]:
    """Tensors that are tied end in the same mark."""
    holders = Counter(tensor.identity for tensor in tensors.values())
    ties = [identity for identity, number in holders.items() if identity and number > 1]
    marks = {identity: f" #{number}" for number, identity in enumerate(ties, 1)}
    return fold_lines(
        f"{name}: {tensor_text(tensor)}{marks.get(tensor.identity or (), '')}"
        for name, tensor in tensors.items()
    )


def recall_tensors(folded: Sequence[Any], source: Source) -> dict[str, Tensor]:
    tensors = {}
    tied: dict[str, AbsentStorage] = {}
    for line in unfold_lines(folded):
        name, _, entry = line.rpartition(": ")
        text, _, mark = entry.partition(" #")
        storage = AbsentStorage(source)
        tensors[name] = tensor_of(text, tied.setdefault(mark, storage) if mark else storage)
    return tensors
