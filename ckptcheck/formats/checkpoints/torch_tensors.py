"""Turn the calls that would rebuild tensors into descriptions of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ckptcheck.formats.pickles.graph import Call, Global, Persistent
from ckptcheck.formats.pickles.reader import BadPickle, Pickle, parse
from ckptcheck.formats.pickles.values import attributes, numpy_code, raw_bytes, sequence
from ckptcheck.records.checkpoint import ITEM_BYTES, Shape, Storage, Tensor
from ckptcheck.records.errors import broken
from ckptcheck.records.source import Source

MAX_RANK = 64

STORAGE_DTYPES = {
    f"{kind}Storage": dtype
    for kind, dtype in {
        "Double": "float64",
        "Float": "float32",
        "Half": "float16",
        "BFloat16": "bfloat16",
        "Long": "int64",
        "Int": "int32",
        "Short": "int16",
        "Char": "int8",
        "Byte": "uint8",
        "Bool": "bool",
        "ComplexDouble": "complex128",
        "ComplexFloat": "complex64",
        "Untyped": "uint8",
        "QInt8": "qint8",
        "QUInt8": "quint8",
        "QInt32": "qint32",
        "QUInt4x2": "quint4x2",
        "QUInt2x4": "quint2x4",
    }.items()
}
_NUMPY_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex"}
MALFORMED = (IndexError, KeyError, TypeError, ValueError, AttributeError, RecursionError, BadPickle)


def storage_sizes(source: Source, found: Pickle) -> dict[str, tuple[int, int]]:
    """The bytes and the elements of each storage that the pickle refers to."""
    sizes = {}
    for reference in found.persistent:
        try:
            if reference.id[0] == "module":
                continue
            kind, storage_class, key, _, elements = reference.id[:5]
            if kind != "storage" or not isinstance(key, str) or type(elements) is not int or elements < 0:
                raise ValueError
            sizes[key] = (elements * ITEM_BYTES[STORAGE_DTYPES[storage_class.name]], elements)
        except MALFORMED:
            raise broken(source, "has a damaged pickle: it refers to a storage of no known kind") from None
    return sizes


class TensorReader:
    """Reads the tensors of one file."""

    def __init__(self, source: Source, storages: Mapping[str, Storage]) -> None:
        self._source = source
        self._storages = storages
        self._builders: dict[Global, _Builder | None] = {}
        # Layers repeat, and the graph shares their shapes and strides. It outlives this reader.
        self._views: dict[tuple[int, int], tuple[Shape, Shape, int]] = {}

    def tensor(self, node: Any) -> Tensor | None:
        """None where `node` is not a tensor."""
        if type(node) is not Call or type(node.function) is not Global:
            # A reader that assembles its own tree puts descriptions in it.
            return node if type(node) is Tensor else None
        if node.function not in self._builders:
            ours = node.function.module.startswith(("torch", "numpy"))
            self._builders[node.function] = _BUILDERS.get(node.function.name) if ours else None
        build = self._builders[node.function]
        try:
            return build(self, node, node.args) if build else None
        except MALFORMED:
            raise broken(self._source, f"has a damaged pickle: {node.name} cannot rebuild a tensor") from None

    def _dense(self, node: Call, args: Any, dtype: str | None = None, layout: str = "dense") -> Tensor:
        reference, offset, shape, strides = args[:4]
        if type(reference) is not Persistent:
            return Tensor(
                as_shape(shape), dtype or _embedded_dtype(reference), layout="embedded", origin=node
            )
        saved = reference.id
        storage = self._storages[saved[2]]
        dtype = dtype or STORAGE_DTYPES[saved[1].name]
        if len(saved) > 5 and saved[5] is not None:
            offset += saved[5][1]  # A view of a storage, which early releases saved.
        identity = id(shape), id(strides)
        shape, strides, reach = self._views.get(identity) or self._views.setdefault(
            identity, _view(shape, strides)
        )
        fits = type(offset) is int and 0 <= offset <= storage.size // ITEM_BYTES.get(dtype, 1) - reach
        if not fits and 0 not in shape and "x" not in dtype[5:]:  # quint4x2 packs two values in a byte.
            raise broken(self._source, "is damaged: a tensor reaches past the end of its storage")
        # Half the cost of calling Tensor, which counts for 50,000 of them.
        return tuple.__new__(Tensor, (shape, dtype, storage, offset, strides, layout, node))

    def _inner(self, node: Any) -> Tensor:
        inner = self.tensor(node)
        if inner is None:
            raise ValueError
        return inner

    def _from_type(self, node: Call, args: Any) -> Tensor | None:
        if type(args[0]) is Global and args[0].name not in _BUILDERS:
            return None  # A subclass that rebuilds itself from several tensors, as a jagged one does.
        tensor = self._inner(Call(args[0], args[2]))._replace(origin=node)
        if args[1].name == "ShardedTensor":
            return tensor._replace(layout="shard")
        holder = Call(None, ())
        holder.state = args[3]
        local = self.tensor(attributes(holder).get("_local_tensor"))
        if local is None:
            return tensor
        # A DTensor has its global shape, but holds only this rank's part.
        return local._replace(origin=node) if local.shape == tensor.shape else tensor._replace(layout="shard")

    def _sparse(self, node: Call, args: Any) -> Tensor:
        values, shape = args[1][1:3] if "coo" in _layout_name(args[0]) else args[1][2:4]
        return Tensor(as_shape(shape), self._inner(values).dtype, layout="sparse", origin=node)

    def _nested(self, node: Call, args: Any) -> Tensor:
        parts = self._inner(args[1]).shape[:1]
        return Tensor(parts, self._inner(args[0]).dtype, layout="nested", origin=node)


def _view(shape: Any, strides: Any) -> tuple[Shape, Shape, int]:
    """With the number of elements that it reaches over."""
    sizes, steps = as_shape(shape), as_shape(strides)
    return sizes, steps, 1 + sum((size - 1) * step for size, step in zip(sizes, steps, strict=True))


def as_shape(node: Any) -> Shape:
    sizes = sequence(node)
    if sizes is None or len(sizes) > MAX_RANK or not all(type(n) is int and 0 <= n < 1 << 63 for n in sizes):
        raise ValueError
    return tuple(sizes)


def _layout_name(node: Any) -> str:
    name: str = node.args[0] if type(node) is Call else node.name
    return name


def _embedded_dtype(storage: Call) -> str:
    data, position = raw_bytes(storage.args[0]) or b"", 0
    for _ in range(4):
        found = parse(data, position)
        position = found.end
    return STORAGE_DTYPES[found.root.id[1].name]


def dtype_of_numpy_code(code: str) -> str | None:
    """`f4` is `float32`. None for what is not a number."""
    if code == "b1":
        return "bool"
    return f"{_NUMPY_KINDS[code[0]]}{8 * int(code[1:])}" if code[0] in _NUMPY_KINDS else None


def _array(node: Call, shape: Any, dtype: Any) -> Tensor | None:
    name = dtype_of_numpy_code(numpy_code(dtype) or "?")
    return Tensor(as_shape(shape), name, layout="array", origin=node) if name else None


def _without_data(layout: str, dtype_at: int) -> _Builder:
    return lambda _, node, args: Tensor(
        as_shape(args[dtype_at + 1]), args[dtype_at].name, None, 0, None, layout, node
    )


def _wrapping(reader: TensorReader, node: Call, args: Any) -> Tensor:
    return reader._inner(args[0])._replace(origin=node)


def _lazy(_: TensorReader, node: Call, __: Any) -> Tensor:
    return Tensor((0,), "float32", layout="lazy", origin=node)


_Builder = Callable[[TensorReader, Call, Any], Tensor | None]
_BUILDERS: dict[str, _Builder] = {
    "_rebuild_tensor": TensorReader._dense,
    "_rebuild_tensor_v2": TensorReader._dense,
    "_rebuild_tensor_v3": lambda reader, node, args: reader._dense(node, args, args[6].name),
    "_rebuild_qtensor": lambda reader, node, args: reader._dense(node, args, layout="quantized"),
    "_rebuild_parameter": _wrapping,
    "_rebuild_parameter_with_state": _wrapping,
    "Parameter": _wrapping,
    "_rebuild_device_tensor_from_numpy": _wrapping,
    "_rebuild_device_tensor_from_cpu_tensor": _wrapping,
    "_rebuild_xla_tensor": _wrapping,
    "_rebuild_from_type": TensorReader._from_type,
    "_rebuild_from_type_v2": TensorReader._from_type,
    "_rebuild_sparse_tensor": TensorReader._sparse,
    "_rebuild_sparse_csr_tensor": TensorReader._sparse,
    "_rebuild_nested_tensor": TensorReader._nested,
    "_rebuild_meta_tensor_no_storage": _without_data("meta", 0),
    "_rebuild_wrapper_subclass": _without_data("subclass", 1),
    "UninitializedParameter": _lazy,
    "UninitializedBuffer": _lazy,
    "_reconstruct": lambda _, node, __: _array(node, *node.state[1:3]) if type(node.state) is tuple else None,
    "_frombuffer": lambda _, node, args: _array(node, args[2], args[1]),
}
