"""See a graph's nodes as the mappings, sequences and numbers that they would load as."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any

from ckptcheck.formats.pickles.graph import Call, Global, OldText

MAX_PLAIN_DEPTH = 32
MAX_PLAIN_VALUES = 200_000

_DICTS = ("OrderedDict", "defaultdict", "Counter", "dict")
_SEQUENCES = ("set", "frozenset", "list", "tuple", "Size", "deque")
_NUMPY_CODES = {
    "b1": "?",
    "i1": "b",
    "u1": "B",
    "i2": "h",
    "u2": "H",
    "i4": "i",
    "u4": "I",
    "i8": "q",
    "u8": "Q",
    "f2": "e",
    "f4": "f",
    "f8": "d",
}


def class_name(node: Any) -> str:
    """The dotted name of the class or function that makes `node`, or ""."""
    if type(node) is not Call:
        return ""
    name = node.name
    if name.endswith(("._reconstructor", ".__newobj__")) and node.args and type(node.args[0]) is Global:
        return node.args[0].dotted
    return name


def attributes(node: Any) -> Mapping[Any, Any]:
    """An object's `__dict__` and slots."""
    state = node.state if type(node) is Call else None
    if type(state) is tuple and len(state) == 2 and all(part is None or type(part) is dict for part in state):
        return {**(state[0] or {}), **(state[1] or {})}
    if type(state) is Call:
        return state.entries or {}
    return state if type(state) is dict else {}


def mapping(node: Any) -> Mapping[Any, Any] | None:
    """The entries of a dict of any class, an OmegaConf included; None for anything else."""
    if isinstance(node, dict):
        return node
    if type(node) is not Call:
        return None
    if node.entries is not None:
        return node.entries
    name = class_name(node)
    if name.startswith("omegaconf."):
        content = attributes(node).get("_content")
        return content if type(content) is dict else None
    last = node.args[-1] if node.args else None
    is_dict = name.rpartition(".")[2] in _DICTS
    if type(last) is dict and (is_dict or node.name.endswith("._reconstructor")):
        return last
    if is_dict and type(last) is list:
        # Python 2 gave an OrderedDict its pairs as an argument.
        pairs = (pair for pair in last if type(pair) in (list, tuple) and len(pair) == 2)
        return {key: value for key, value in pairs if isinstance(key, str | int)}
    return {} if is_dict else None


def members(node: Any) -> Mapping[Any, Any] | None:
    """The entries of a dict, or else the attributes of an object."""
    entries = mapping(node)
    return entries if entries is not None else attributes(node) or None


def sequence(node: Any) -> Sequence[Any] | None:
    if type(node) in (list, tuple):
        items: Sequence[Any] = node
        return items
    if type(node) in (set, frozenset):
        return sorted((item for item in node if isinstance(item, str | int)), key=str)
    if type(node) is not Call:
        return None
    name = class_name(node)
    content = attributes(node).get("_content") if name.startswith("omegaconf.") else node.items
    if content is None and name.rpartition(".")[2] in _SEQUENCES:
        content = node.args[0] if node.args else []
    return content if type(content) in (list, tuple) else None


def raw_bytes(node: Any) -> bytes | None:
    if type(node) in (bytes, bytearray):
        return bytes(node)
    if type(node) is OldText:
        return node.raw
    if class_name(node) == "_codecs.encode" and node.args and isinstance(node.args[0], str):
        return node.args[0].encode("latin-1", "replace")
    return None


def numpy_code(dtype: Any) -> str | None:
    """A pickled numpy dtype as its short code, such as `f4`."""
    is_dtype = class_name(dtype) == "numpy.dtype" and dtype.args and isinstance(dtype.args[0], str)
    return str(dtype.args[0]) if is_dtype else None


def scalar(node: Any) -> Any:
    """The number or text that `node` wraps, or else `node` itself."""
    if type(node) is not Call:
        return str(node) if type(node) is OldText else node
    name = class_name(node)
    if name.startswith("omegaconf.") and "_val" in attributes(node):
        value = attributes(node)["_val"]
        return value if type(value) is Call else scalar(value)
    if name.startswith("pathlib") and all(isinstance(part, str) for part in node.args):
        return "/".join(node.args).replace("//", "/", 1)
    if name.endswith("multiarray.scalar") and len(node.args) == 2:
        code, raw = numpy_code(node.args[0]) or "", raw_bytes(node.args[1]) or b""
        if code in _NUMPY_CODES and len(raw) == int(code[1]):
            return struct.unpack("<" + _NUMPY_CODES[code], raw)[0]
        if code.startswith("U"):
            return raw.decode("utf-32-le", "replace").rstrip("\0")
    return node


def plain(node: Any) -> Any:
    """As nested JSON values. What has no such form, or lies past the limits, becomes `<its class>`."""
    budget = MAX_PLAIN_VALUES
    open_nodes: set[int] = set()

    def convert(node: Any) -> Any:
        nonlocal budget
        node = scalar(node)
        budget -= 1
        if node is None or type(node) in (bool, int, float, str):
            return node
        if type(node) is Global:
            return node.dotted
        if budget < 0 or id(node) in open_nodes or len(open_nodes) > MAX_PLAIN_DEPTH:
            return "<...>"
        open_nodes.add(id(node))
        try:
            if (items := sequence(node)) is not None:
                return [convert(item) for item in items]
            if (entries := members(node)) is not None:
                return {_key_text(key): convert(value) for key, value in entries.items()}
            return _opaque(node)
        finally:
            open_nodes.discard(id(node))

    return convert(node)


def _key_text(key: Any) -> str:
    key = scalar(key)
    return str(key) if isinstance(key, str | int | float) else repr(key)


def _opaque(node: Any) -> Any:
    name = class_name(node)
    if name.startswith("omegaconf."):
        return None
    if name and len(node.args) == 1 and isinstance(node.args[0], str | int | float):
        # An enum member or a device: a class around one value.
        return scalar(node.args[0])
    return f"<{name or type(node).__name__}>"
