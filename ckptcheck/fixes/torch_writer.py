"""Write a pickle's graph with its storages: as torch's zip, as its legacy format, or as a plain pickle."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from ckptcheck.fixes.edits import Edit
from ckptcheck.fixes.payloads import payload
from ckptcheck.fixes.sink import File, Payload, of_bytes, of_storage, plain_file
from ckptcheck.fixes.zip_writer import zip_file
from ckptcheck.formats.checkpoints.file_readers import LEGACY_MAGIC
from ckptcheck.formats.checkpoints.torch_legacy import PROTOCOL_VERSION
from ckptcheck.formats.checkpoints.torch_tensors import STORAGE_DTYPES
from ckptcheck.formats.pickles.graph import Call, Global, Persistent
from ckptcheck.formats.pickles.writer import dump
from ckptcheck.records.checkpoint import ITEM_BYTES, Pickled, Tensor, strides_of
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.fitting import RECORD_NAME, record_text

_STORAGE_CLASSES = {
    dtype: Global("torch", name) for name, dtype in STORAGE_DTYPES.items() if "Untyped" not in name
}
_UNTYPED = Global("torch.storage", "UntypedStorage")
_REBUILD = Global("torch._utils", "_rebuild_tensor_v2")
_REBUILD_ANY_DTYPE = Global("torch._utils", "_rebuild_tensor_v3")
_ORDERED_DICT = Global("collections", "OrderedDict")
_MACHINE = {
    "protocol_version": PROTOCOL_VERSION,
    "little_endian": True,
    "type_sizes": {"short": 2, "int": 4, "long": 4},
}


class TorchWriter:
    """Makes the nodes of edited tensors, and then the file. `pickled` is the graph that is being edited."""

    def __init__(self, format_name: str, pickled: Pickled | None = None) -> None:
        self._format = format_name
        self._protocol = pickled.protocol if pickled else 2
        self._old = pickled.storages if pickled else {}
        self._big_endian = any(storage.big_endian for storage in self._old.values())
        self._new: dict[str, Payload] = {}
        self._keys = (key for key in map(str, itertools.count()) if key not in self._old)
        self._shared: dict[object, Persistent] = {}

    def tensor(self, edit: Edit, like: Any = None) -> Call:
        """A node that rebuilds it. `like` is the node that it replaces, whose kind of object it keeps."""
        name = like.name if type(like) is Call else ""
        if name.startswith("numpy"):
            return _array(edit)
        if "_from_type" in name:
            inner = self.tensor(edit, Call(like.args[0], like.args[2]))
            return Call(like.function, (inner.function, like.args[1], inner.args, *like.args[3:]))
        if "arameter" in name:
            outer = Call(like.function, (self.tensor(edit, like.args[0]), *like.args[1:]), like.creates)
            outer.state = like.state
            return outer
        old = like.args if "._rebuild_tensor" in name else ()
        location = old[0].id[3] if old and type(old[0]) is Persistent else "cpu"
        storage = self._embedded(edit) if self._format == "pickle" else self._storage(edit, location)
        needs_grad = old[4:5] == (True,) and "float" in edit.dtype
        args = (
            storage,
            0,
            edit.shape,
            strides_of(Tensor(edit.shape, edit.dtype)),
            needs_grad,
            Call(_ORDERED_DICT, ()),
        )
        if edit.dtype in _STORAGE_CLASSES:
            return Call(_REBUILD, args)
        return Call(_REBUILD_ANY_DTYPE, (*args, Global("torch", edit.dtype)))

    def state_dict(self, edits: Mapping[str, Edit]) -> Call:
        node = Call(_ORDERED_DICT, ())
        node.entries = {name: self.tensor(edit) for name, edit in edits.items()}
        return node

    def file(
        self, root: Any, fitted: Mapping[str, str], members: Mapping[str, Payload] | None = None
    ) -> File:
        """`members` are the zip's other ones. Storages that `root` no longer refers to are left out."""
        references: list[Persistent] = []
        try:
            data = of_bytes(dump(root, self._protocol, references))
        except RecursionError:
            raise CannotCheck("the checkpoint is nested too deeply to be written again") from None
        counts = {each.id[2]: each.id[4] for each in references if each.id[0] == "storage"}
        stored = {key: self._new.get(key) or of_storage(self._old[key]) for key in counts}
        record = {RECORD_NAME: record_text(fitted)} if fitted else {}
        if self._format == "pickle":
            return plain_file(data)
        if self._format == "torch-legacy":
            keys = sorted(stored)
            parts = [
                part for key in keys for part in (of_bytes(counts[key].to_bytes(8, "little")), stored[key])
            ]
            return plain_file(of_bytes(_legacy_start(record)), data, of_bytes(dump(keys, 2)), *parts)
        inner = {
            "data.pkl": data,
            **{f"data/{key}": stored[key] for key in stored},
            **(members or {"version": of_bytes(b"3\n"), "byteorder": of_bytes(b"little")}),
            **{name: of_bytes(text.encode()) for name, text in record.items()},
        }
        return zip_file({f"archive/{name}": member for name, member in inner.items()})

    def _storage(self, edit: Edit, location: str) -> Persistent:
        """Tensors that were tied, and have the same edit, stay tied."""
        if edit.sharing not in self._shared:
            key = next(self._keys)
            self._new[key] = payload(edit, self._big_endian)
            self._shared[edit.sharing] = _reference(edit, key, location, self._format == "torch-legacy")
        return self._shared[edit.sharing]

    def _embedded(self, edit: Edit) -> Call:
        """In a plain pickle, each storage is a legacy file of its own."""
        reference = _reference(edit, "0", "cpu", legacy=True)
        head = _legacy_start({}) + dump(reference, 2) + dump(["0"], 2) + reference.id[4].to_bytes(8, "little")
        return Call(Global("torch.storage", "_load_from_bytes"), (head + _all_bytes(edit),))


def _reference(edit: Edit, key: str, location: str, legacy: bool) -> Persistent:
    kind = _STORAGE_CLASSES.get(edit.dtype)
    if kind is None and legacy:
        raise CannotCheck(f"torch's legacy format cannot hold {edit.dtype}; end OUT in .safetensors")
    count = edit.size // ITEM_BYTES[edit.dtype] if kind else edit.size
    return Persistent(("storage", kind or _UNTYPED, key, location, count, *([None] if legacy else [])))


def _legacy_start(record: Mapping[str, str]) -> bytes:
    """torch reads the facts about the machine and ignores them, so the record of the fitting goes there."""
    parts = (int.from_bytes(LEGACY_MAGIC, "little"), PROTOCOL_VERSION, {**_MACHINE, **record})
    return b"".join(dump(part, 2) for part in parts)


def _array(edit: Edit) -> Call:
    """Through names that every release of numpy has."""
    if edit.dtype.startswith(("bfloat", "float8")):
        raise CannotCheck(f"a numpy array cannot hold {edit.dtype}; end OUT in .safetensors")
    dtype = Call(Global("numpy", "dtype"), (array_code(edit.dtype), False, True))
    node = Call(Global("numpy.core.multiarray", "_reconstruct"), (Global("numpy", "ndarray"), (0,), b"b"))
    dtype.state = (3, "<" if ITEM_BYTES[edit.dtype] > 1 else "|", None, None, None, -1, -1, 0)
    node.state = (1, edit.shape, dtype, False, _all_bytes(edit))
    return node


def array_code(dtype: str) -> str:
    """numpy's short code, such as `f4`."""
    return f"{dtype[0]}{ITEM_BYTES[dtype]}"


def _all_bytes(edit: Edit) -> bytes:
    from ckptcheck.fixes.values import edited_blocks

    return b"".join(edited_blocks(edit, big_endian=False))
