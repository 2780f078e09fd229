"""The tensors of two checkpoints while they are being paired."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from ckptcheck.formats.checkpoints import numbers
from ckptcheck.formats.checkpoints.equality import Advance, agree_in_order
from ckptcheck.formats.checkpoints.inline_tensors import with_storage
from ckptcheck.formats.checkpoints.scanning import in_threads
from ckptcheck.records.checkpoint import ITEM_BYTES, Tensor
from ckptcheck.records.sameness import How, TensorPair

# Handing a job to a thread costs as much as reading a small tensor, so these go in batches.
BATCH_BYTES = 1 << 20

_Result = TypeVar("_Result")
_Key = TypeVar("_Key", bound=Hashable)


class CheckpointSide:
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.stored = tensors
        # Those whose values, or at least whose packed bytes, can be read.
        self.tensors: dict[str, Tensor] = {}
        self.unreadable: dict[str, str] = {}
        for name, tensor in tensors.items():
            if not (why := numbers.why_unreadable(tensor)):
                self.tensors[name] = with_storage(tensor)
                continue
            self.unreadable[name] = why
            if why == tensor.dtype and tensor.storage and tensor.strides is None and not tensor.offset:
                self.tensors[name] = Tensor((tensor.storage.size,), "uint8", tensor.storage)
        # Those of them that have no partner yet.
        self.left = dict(self.tensors)

    def read(
        self, read: Callable[[Tensor, Advance], _Result], names: Iterable[str], title: str
    ) -> dict[str, _Result]:
        chosen = {name: self.tensors[name] for name in names}
        jobs = [(stored_bytes(tensor), partial(read, tensor)) for tensor in chosen.values()]
        return dict(zip(chosen, in_batches(title, jobs), strict=True))


class PairSearch:
    def __init__(self, old: Mapping[str, Tensor], new: Mapping[str, Tensor]) -> None:
        self.old, self.new = CheckpointSide(old), CheckpointSide(new)
        self.pairs: list[TensorPair] = []

    @property
    def is_open(self) -> bool:
        return bool(self.old.left and self.new.left)

    def add(self, pair: TensorPair) -> None:
        self.pairs.append(pair)
        for side, names in ((self.old, pair.old), (self.new, pair.new)):
            for name in names:
                side.left.pop(name, None)

    def confirm(self, candidates: Sequence[tuple[str, str]], is_by_name: bool = False) -> None:
        """Pairs those that hold the same numbers in the same order."""
        tensors = [(self.old.tensors[old], self.new.tensors[new]) for old, new in candidates]
        jobs = [(stored_bytes(old), partial(agree_in_order, old, new)) for old, new in tensors]
        for (old, new), agrees in zip(candidates, in_batches("comparing values", jobs), strict=True):
            before, after = self.old.stored[old], self.new.stored[new]
            is_packed = old in self.old.unreadable or new in self.new.unreadable
            if agrees and (before.dtype == after.dtype or not is_packed):
                how: How = "equal" if before.dtype == after.dtype else "cast"
                if before.shape != after.shape:
                    how = "reshaped"
                self.add(TensorPair((old,), (new,), how, is_by_name=is_by_name))

    def precisions(self) -> list[str]:
        """The dtypes that a cast between the tensors that are left can have rounded to, widest first."""
        olds, news = (
            {t.dtype for t in side.left.values() if "float" in t.dtype} for side in (self.old, self.new)
        )
        narrower = {
            one
            for ours, theirs in ((olds, news), (news, olds))
            for one in ours
            if any(ITEM_BYTES[one] <= ITEM_BYTES[other] for other in theirs)
        }
        return sorted(narrower, key=lambda dtype: (-ITEM_BYTES[dtype], dtype)) or ["float32"]


def shared_keys(
    olds: Mapping[str, _Key], news: Mapping[str, _Key]
) -> dict[_Key, tuple[list[str], list[str]]]:
    """For each key that both sides have, the names that have it."""
    cells: dict[_Key, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, keys in enumerate((olds, news)):
        for name, key in keys.items():
            cells[key][side].append(name)
    return {key: cell for key, cell in cells.items() if all(cell)}


def stored_bytes(tensor: Tensor) -> int:
    return tensor.elements * ITEM_BYTES[tensor.dtype]


def in_batches(title: str, jobs: Sequence[tuple[int, Callable[[Advance], _Result]]]) -> list[_Result]:
    """Each job comes with its size in bytes."""
    batches: list[list[Callable[[Advance], _Result]]] = []
    sizes: list[int] = []
    for size, job in jobs:
        if not sizes or sizes[-1] + size > BATCH_BYTES:
            batches.append([])
            sizes.append(0)
        batches[-1].append(job)
        sizes[-1] += size
    work = [(size, partial(_each, batch)) for size, batch in zip(sizes, batches, strict=True)]
    return [result for results in in_threads(title, work) for result in results] if work else []


def _each(jobs: Sequence[Callable[[Advance], Any]], advance: Advance) -> list[Any]:
    return [job(advance) for job in jobs]
