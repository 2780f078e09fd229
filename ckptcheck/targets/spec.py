"""A model spec: the tensors of a model, written down, with sizes that may refer to vocabularies."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.records.checkpoint import ITEM_BYTES, Tensor, as_torch_counts
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Binding, Loader, Model
from ckptcheck.targets.request import Request
from ckptcheck.targets.spec_loader import with_loader
from ckptcheck.targets.spec_sizes import Size, read_size
from ckptcheck.targets.spec_syntax import MAX_SPEC_TENSORS, VERSION, check_keys, choices, expand, texts

_KEYS = {
    "version": (int,),
    "sizes": (dict,),
    "dtype": (str,),
    "tensors": (dict,),
    "partial": (bool,),
    "ties": (list,),
    "loader": (dict,),
    "settings": (dict,),
    "unchecked": (list,),
}
_TENSOR_KEYS = {"shape": (list, str), "dtype": (str,), "optional": (bool,)}


def load(request: Request) -> Model | None:
    document, path = request.document or {}, request.source.path
    # A spec of a model whose tensors are not known says `tensors: null`.
    if not isinstance(document.get("tensors"), dict) and not {"tensors", "version"} <= document.keys():
        return None
    if type(version := document.get("version", VERSION)) is int and version != VERSION:
        raise CannotCheck(f"{path} is a spec of version {version}; this ckptcheck reads version {VERSION}")
    check_keys(path, document, _KEYS)
    settings = document.get("settings") or {}
    sizes = {
        str(name): read_size(request, str(name), entry, settings)
        for name, entry in (document.get("sizes") or {}).items()
    }
    unchecked = texts(f"{path}: unchecked", document.get("unchecked") or [])
    target = Model(
        path,
        is_spec=True,
        loader=Loader(unrecorded=tuple(unchecked)),
        partial=bool(document.get("partial")),
        ties=tuple(tuple(texts(f"{path}: each tie", tie)) for tie in document.get("ties") or ()),
        vocabularies=tuple(size.vocabulary for size in sizes.values() if size.vocabulary),
        kept_orders={
            size.vocabulary.path: size.keeps_order
            for size in sizes.values()
            if size.vocabulary and size.keeps_order is not None
        },
        sizes={name: size.value for name, size in sizes.items()},
        settings=settings,
        remarks=tuple(
            Skipped(what, f"{path} could not record that", "tensors", matters=False) for what in unchecked
        ),
    )
    if document["tensors"] is None:
        return target
    return with_loader(
        _with_tensors(target, document, sizes), document.get("loader") or {}, request.checkpoint
    )


def _with_tensors(target: Model, document: Mapping[str, Any], sizes: Mapping[str, Size]) -> Model:
    tensors: dict[str, Tensor] = {}
    optional: set[str] = set()
    bound: dict[str, dict[str, int]] = {}
    for pattern, entry in document["tensors"].items():
        where = f"{target.path}: {pattern}"
        table = entry if isinstance(entry, dict) else {"shape": entry}
        check_keys(where, table, _TENSOR_KEYS)
        is_open = table.get("shape") == "any"
        dimensions = [] if is_open else _dimensions(where, table.get("shape"), sizes)
        tensor = Tensor(
            tuple(sizes[size].value if isinstance(size, str) else size for size in dimensions),
            _dtype(where, table.get("dtype") or document.get("dtype") or "any"),
            layout="lazy" if is_open else "dense",
        )
        names = expand(target.path, str(pattern), MAX_SPEC_TENSORS - len(tensors))
        tensors.update(dict.fromkeys(names, as_torch_counts(tensor)))
        optional.update(names if table.get("optional") else ())
        for axis, size in reversed(list(enumerate(dimensions))):
            if isinstance(size, str) and sizes[size].vocabulary:
                bound.setdefault(size, {}).update(dict.fromkeys(names, axis))
    if not tensors:
        raise CannotCheck(f"{target.path} lists no tensors")
    if stray := next((name for tie in target.ties for name in tie if name not in tensors), None):
        raise CannotCheck(f"{target.path} ties {stray}, which is not among its tensors")
    bindings = tuple(Binding(v, axes) for name, axes in bound.items() if (v := sizes[name].vocabulary))
    return replace(target, tensors=tensors, optional=frozenset(optional), bindings=bindings)


def _dimensions(where: str, shape: Any, sizes: Mapping[str, Size]) -> list[int | str]:
    if not isinstance(shape, list) or not all(
        isinstance(size, str) or (type(size) is int and size >= 0) for size in shape
    ):
        raise CannotCheck(f"{where} needs a shape: a list of whole numbers and names of sizes")
    for size in shape:
        if isinstance(size, str) and size not in sizes:
            raise CannotCheck(f"{where} uses the unknown size '{size}'; {choices(size, sizes)}")
    return shape


def _dtype(where: str, written: str) -> str:
    dtype = written.removeprefix("torch.")
    # A format's own names for its packed types are in capitals, as in Q4_K.
    if dtype != "any" and dtype not in ITEM_BYTES and not dtype.isupper():
        raise CannotCheck(f"{where} has the unknown dtype '{dtype}'; {choices(dtype, ITEM_BYTES)}")
    return "" if dtype == "any" else dtype
