"""The bytes of one tensor of the copy. Those that need no arithmetic are copied without importing numpy."""

from __future__ import annotations

from collections.abc import Iterable

from ckptcheck.fixes.edits import Edit
from ckptcheck.fixes.sink import Payload, of_storage
from ckptcheck.formats.pickles.graph import Call
from ckptcheck.records.checkpoint import ITEM_BYTES, Tensor, is_contiguous
from ckptcheck.records.errors import CannotCheck


def payload(edit: Edit, big_endian: bool = False) -> Payload:
    """Its values in logical order, and nothing else of its storage."""
    tensor = edit.tensor
    if tensor and _is_lazy_view(tensor.origin):
        raise CannotCheck(
            f"{edit.stored} was saved as a lazy view; save it again after resolve_conj() and resolve_neg()"
        )
    if tensor and tensor.storage and not edit.changes_values and _lies_in_order(tensor):
        storage = tensor.storage
        if storage.big_endian == big_endian and storage.size == edit.size:
            return of_storage(storage)
        if storage.big_endian == big_endian and (start := storage.start()) is not None:
            return Payload(
                edit.size, place=(storage.source, start + tensor.offset * ITEM_BYTES[tensor.dtype])
            )

    def blocks() -> Iterable[bytes]:
        from ckptcheck.fixes.values import edited_blocks

        return edited_blocks(edit, big_endian)

    return Payload(edit.size, blocks)


def _is_lazy_view(node: object) -> bool:
    """Its last argument asks torch to conjugate or negate the stored numbers."""
    last = node.args[-1] if type(node) is Call and node.args else None
    return type(last) is dict and bool(last.get("conj") or last.get("neg"))


def _lies_in_order(tensor: Tensor) -> bool:
    return tensor.layout == "dense" and is_contiguous(tensor)
