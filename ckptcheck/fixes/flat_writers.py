"""Write a set of named tensors with nothing around it, in any format that `fix` writes."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping

from ckptcheck.fixes.edits import Edit
from ckptcheck.fixes.payloads import payload
from ckptcheck.fixes.sink import File, Payload, of_bytes, plain_file
from ckptcheck.formats.checkpoints.safetensors_file import DTYPES
from ckptcheck.records.checkpoint import ITEM_BYTES
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.fitting import RECORD_NAME, record_text

_CODES = {dtype: code for code, dtype in DTYPES.items()}


def flat_file(
    format_name: str, edits: Mapping[str, Edit], metadata: Mapping[str, str], fitted: Mapping[str, str]
) -> File:
    """Only safetensors has a place for `metadata`."""
    if format_name == "safetensors":
        return _safetensors(edits, {**metadata, **({RECORD_NAME: record_text(fitted)} if fitted else {})})
    if packed := next((name for name, edit in edits.items() if edit.dtype not in ITEM_BYTES), None):
        raise _cannot_hold(format_name, packed, edits[packed])
    if format_name == "npz":
        from ckptcheck.fixes.zip_writer import zip_file

        return zip_file({f"{name}.npy": _npy(name, edit) for name, edit in edits.items()})
    from ckptcheck.fixes.torch_writer import TorchWriter

    writer = TorchWriter(format_name)
    return writer.file(writer.state_dict(edits), fitted)


def npy_header(code: str, shape: tuple[int, ...], by_column: bool = False) -> bytes:
    text = f"{{'descr': '{code}', 'fortran_order': {by_column}, 'shape': {shape}, }}"
    text += " " * (-(len(text) + 11) % 64) + "\n"
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode()


def _safetensors(edits: Mapping[str, Edit], metadata: Mapping[str, str]) -> File:
    """A tied tensor is stored under each of its names, since a strict load needs them all."""
    # The widest come first, so that each tensor starts on a multiple of its own width.
    by_width = sorted(edits, key=lambda name: -ITEM_BYTES.get(edits[name].dtype, 0))
    ends = dict(zip(by_width, itertools.accumulate(edits[name].size for name in by_width), strict=True))
    header: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    for name, edit in edits.items():
        # The reader leaves the codes of packed dtypes as they are.
        code, shape = _CODES.get(edit.dtype, edit.dtype), edit.shape
        if code == "float4_e2m1fn_x2" and shape:
            code, shape = "F4", (*shape[:-1], 2 * shape[-1])
        if not code.isupper():
            raise _cannot_hold("safetensors", name, edit)
        header[name] = {
            "dtype": code,
            "shape": shape,
            "data_offsets": (ends[name] - edit.size, ends[name]),
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return plain_file(
        of_bytes(len(text).to_bytes(8, "little") + text), *(payload(edits[n]) for n in by_width)
    )


def _npy(name: str, edit: Edit) -> Payload:
    from ckptcheck.fixes.torch_writer import array_code
    from ckptcheck.fixes.values import edited_blocks

    if edit.dtype.startswith(("bfloat", "float8")):
        raise _cannot_hold("npz", name, edit)
    header = npy_header(f"<{array_code(edit.dtype)}", edit.shape)
    return Payload(len(header) + edit.size, lambda: itertools.chain([header], edited_blocks(edit, False)))


def _cannot_hold(format_name: str, name: str, edit: Edit) -> CannotCheck:
    return CannotCheck(f"{name} is {edit.dtype}, which {format_name} cannot hold; give OUT another ending")
