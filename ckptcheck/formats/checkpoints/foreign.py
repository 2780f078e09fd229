"""Formats that ckptcheck knows and does not read. Such a file is not broken."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source

_EXPORT = "check the PyTorch or safetensors weights of the same model"
_UNPACK = "unpack it first"

# How the file starts, what it is, and what to do.
_BY_HEAD = (
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"\x1f\x8b\x08", "a gzip file", _UNPACK),
    (rb"BZh[1-9]", "a bzip2 file", _UNPACK),
    (rb"\xfd7zXZ\0", "an xz file", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "a zstd file", _UNPACK),
    (rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07", "a 7z or RAR archive", _UNPACK),
    (rb"\x89HDF\r\n\x1a\n", "a Keras model or another HDF5 file", _EXPORT),
    (rb"\x93NUMPY", "a single numpy array", "save named arrays with numpy.savez"),
    (rb"....TFL3", "a TensorFlow Lite model", _EXPORT),
    (rb"....ET\d\d", "an ExecuTorch program", _EXPORT),
    (rb"lmgg|fmgg|tjgg", "a model in the old GGML format", "convert it to GGUF"),
    # Protocol buffers and MessagePack have no magic number, so these go by their first fields.
    (rb"\x08\x01\x12.{1,5}\x0a.{0,200}serve", "a TensorFlow SavedModel", _EXPORT),
    (rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]", "an ONNX model", _EXPORT),
    (rb"([\x81-\x8f]|\xde..)[\xa1-\xbf][\w/.-]{1,31}[\x80-\x8f\xc7-\xc9\xd4-\xde]", "a Flax file", _EXPORT),
)
_BY_MEMBER = (
    (r"model\.weights\.(h5|npz)", "a Keras model", _EXPORT),
    (r"[^/]+/(archive_format|serialized_exported_program\.json)", "a torch.export archive", _EXPORT),
    (r"[^/]+/\.data/extern_modules", "a torch.package archive", _EXPORT),
)
_BY_FILE = (
    (r"saved_model\.pb", "a TensorFlow SavedModel"),
    (r".*\.data-\d{5}-of-\d{5}", "a TensorFlow checkpoint"),
    (r"_CHECKPOINT_METADATA|manifest\.ocdbt", "an Orbax checkpoint"),
    (r".*\.onnx", "an ONNX model"),
    (r".*\.msgpack", "a Flax model"),
    (r".*\.keras|.*(model|weights).*\.h5", "a Keras model"),
)


def refuse_foreign_file(source: Source, head: bytes) -> None:
    for start, kind, advice in _BY_HEAD:
        if re.match(start, head, re.S):
            raise _unread(f"{source} is {kind}", advice)
    if re.fullmatch(r".*\.(data-\d{5}-of-\d{5}|ckpt[-\d]*\.index)", source.name):
        raise _unread(f"{source} is part of a TensorFlow checkpoint", _EXPORT)


def foreign_archive(source: Source, members: Iterable[str]) -> CannotCheck:
    for name in members:
        for pattern, kind, advice in _BY_MEMBER:
            if re.fullmatch(pattern, name):
                return _unread(f"{source} is {kind}", advice)
    return CannotCheck(f"{source} is a zip archive that torch did not write; {_UNPACK}")


def refuse_foreign_folder(folder: Source, files: Mapping[str, Source]) -> None:
    for pattern, kind in _BY_FILE:
        if any(re.fullmatch(pattern, name) for name in files):
            raise _unread(f"{folder} holds {kind}", _EXPORT)


def _unread(what: str, advice: str) -> CannotCheck:
    return CannotCheck(f"{what}, which ckptcheck does not read; {advice}")
