"""numpy's `.npz`: a zip of `<name>.npy`, stored or deflated.

Each starts with a magic string, a version, the length of a header, and that header as a Python literal.
"""

from __future__ import annotations

import ast
import re

from ckptcheck.files.zip_archive import Member, read_members
from ckptcheck.formats.checkpoints.inline_tensors import column_strides
from ckptcheck.formats.checkpoints.parts import side_by_side
from ckptcheck.formats.checkpoints.pickled import parse_checked
from ckptcheck.formats.checkpoints.torch_tensors import MALFORMED, as_shape, dtype_of_numpy_code
from ckptcheck.formats.checkpoints.weight_sets import below
from ckptcheck.formats.pickles.reader import MAX_PICKLE_BYTES
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import broken
from ckptcheck.records.source import Source

# numpy's own limit.
MAX_HEADER_BYTES = 10_000

_NUMBER = re.compile(r"([<>|=]?)([bfiuc](\d\d?))")


def read(source: Source, key: str | None) -> Checkpoint:
    members = read_members(source)
    arrays = side_by_side(_array, members.values(), source)
    found = {name.removesuffix(".npy"): array for name, array in zip(members, arrays, strict=True)}
    tensors = {name: array for name, array in found.items() if array is not None}
    opaque = tuple(name for name in found if name not in tensors)
    tensors = tensors if key is None else below(tensors, key, source)
    return Checkpoint(source, "npz", tensors, files=(source,), key=key, opaque=opaque)


def _array(member: Member) -> Tensor | None:
    """None for text, records, objects and files of other kinds."""
    head = member.read(0, 12 + MAX_HEADER_BYTES)
    if not head.startswith(b"\x93NUMPY"):
        if member.name.endswith(".npy"):
            raise broken(member.source, f"is damaged: {member.name} is not an array")
        return None
    text_at = 10 if head[6:7] == b"\x01" else 12
    start = text_at + int.from_bytes(head[8:text_at], "little")
    try:
        header = ast.literal_eval(head[text_at:start].decode("latin-1"))
        shape, code, by_column = as_shape(header["shape"]), str(header["descr"]), header["fortran_order"]
    except (*MALFORMED, SyntaxError, MemoryError):
        raise broken(member.source, f"is damaged: {member.name} has no valid header") from None
    if code == "|O":
        parse_checked(member.source, member.read_all(MAX_PICKLE_BYTES)[start:])
    number = _NUMBER.fullmatch(code)
    dtype = dtype_of_numpy_code(number[2]) if number else None
    if number is None or dtype is None or not (width := int(number[3])):
        return None
    member.big_endian = number[1] == ">"
    strides = column_strides(shape) if by_column else None
    tensor = Tensor(shape, dtype, member, start // width, strides, "unaligned" if start % width else "dense")
    if start + tensor.elements * width > member.size:
        raise broken(member.source, f"is damaged: {member.name} has fewer bytes than its shape needs")
    return tensor
