"""Which of a pickle's imports would run code, and which `torch.load` refuses by default.

The standard library is judged by a list of what is harmless, because so much of it can start a program.
Other packages are judged by a list of what is not, because checkpoints name their authors' own classes.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from ckptcheck.formats.pickles.graph import Call, Global
from ckptcheck.formats.pickles.reader import BadPickle, HugePickle, Pickle, parse
from ckptcheck.formats.pickles.values import raw_bytes

MAX_NESTED_LOADS = 4

_PYTHON_2 = {"__builtin__": "builtins", "copy_reg": "copyreg", "exceptions": "builtins"}
_RETIRED = {
    "commands",
    "cPickle",
    "popen2",
    "imp",
    "pipes",
    "distutils",
    "urllib2",
    "httplib",
    "new",
    "lib2to3",
}
_STANDARD = sys.stdlib_module_names | _RETIRED
# Any other standard name followed by a dot is the user's own package, such as `code.model`.
_STANDARD_PACKAGES = {
    *("asyncio", "collections", "concurrent", "ctypes", "curses", "dbm", "distutils", "email", "encodings"),
    *("ensurepip", "html", "http", "idlelib", "importlib", "json", "lib2to3", "logging", "multiprocessing"),
    *("os", "pathlib", "re", "sqlite3", "tkinter", "unittest", "urllib", "venv", "wsgiref", "xml", "xmlrpc"),
    *("zipfile", "_pyrepl", "sysconfig"),
}
# All that most checkpoints name. The patterns below take milliseconds to compile, so they wait for a need.
_USUAL = {
    "collections.OrderedDict",
    "torch._utils._rebuild_tensor_v2",
    *(f"torch.{kind}Storage" for kind in ("Float", "Half", "BFloat16", "Long")),
}
_HARMLESS = r"""(?x)
    builtins\.(set|frozenset|dict|list|tuple|int|long|float|complex|bool|str|unicode|bytes|bytearray
        |object|slice|range|xrange|Ellipsis|NotImplemented|getattr|len|min|max|sum|abs|print|type|\w+Error)
    |(collections|collections\.abc|datetime|decimal|fractions|enum|math|itertools|array|zoneinfo|random
        |statistics|numbers|_random)\.[A-Za-z]\w*
    |array\._array_reconstructor|typing\.[A-Z][a-z]\w*|dataclasses\.(Field|_[A-Z]\w*)
    |argparse\.Namespace|optparse\.Values|configparser\.\w+|types\.(SimpleNamespace|NoneType|GenericAlias)
    |pathlib(\._local)?\.\w*Path|copyreg\.(_reconstructor|__newobj__|__newobj_ex__)|_codecs\.encode
    |_?functools\.partial|_?operator\.(add|sub|mul|truediv|neg|lt|le|gt|ge|eq|ne|or_|getitem|itemgetter)
    |re\._compile|uuid\.(UUID|SafeUUID)|logging\.getLogger|_?io\.(BytesIO|StringIO)|time\.struct_time
    |signal\.(Signals|Handlers|Sigmasks)|http\.HTTP(Status|Method)|re\.RegexFlag|socket\.(AddressFamily|SocketKind)"""
_HARMFUL = r"""(?x)
    (pip|setuptools|pkg_resources|IPython|requests|httpx|aiohttp|urllib3|paramiko|pexpect|sh|cffi|joblib
        |cloudpickle|yaml|test)\..*(?<!\.Version)
    |dill\.(?!_dill\.(_load_type|_create_array)$).*
    |numpy\.(load|save\w*|fromfile|memmap|(testing|f2py|distutils|ctypeslib|lib\._?npyio\w*)\..*)
    |pandas\.(.*\.)?(read_\w+|eval)|sympy\.(.*\.)?(sympify|lambdify|parse_expr)
    |torch\.(load|save|compile|serialization\.(?!_get_layout$).*|(hub|package|_dynamo|_inductor|_ops)\.[a-z_.]*
        |utils\.(collect_env|bottleneck|cpp_extension|_config_module|data\.datapipes\.utils\.decoder)\..*
        |jit\.(load|unsupported_tensor_ops\..*)|fx\.experimental\..*|_utils\._import_dotted_name)"""
# Reached through another module's attributes, as in `torch.serialization` + `os.system`.
_STEPPING_STONES = {
    *("os", "posix", "nt", "sys", "subprocess", "builtins", "importlib", "pickle", "shutil", "socket"),
    *("runpy", "ctypes", "eval", "exec", "system", "popen", "attrgetter", "methodcaller", "f_globals"),
    *("write_text", "write_bytes", "unlink", "rmdir", "tofile", "CodeType", "FunctionType"),
}
_WEIGHTS_ONLY = r"""(?x)
    collections\.(OrderedDict|Counter)|builtins\.(set|bytearray|complex)|_codecs\.encode
    |torch\._utils\._rebuild_(?!xla)\w+|torch\._tensor\._rebuild_from_type_v2|torch\.serialization\._get_layout
    |torch\.nn\.parameter\.Parameter|torch\.storage\.(Unt|T)ypedStorage|torch\.(cuda\.|sparse\.)?\w*(Tensor|Storage)
    |torch\.(Size|device|per_\w+|bool|(u?int|q?u?int|b?float|complex|bits)\d\w*)"""


def unsafe_globals(found: Pickle, depth: int = 0) -> list[str]:
    names = [node.dotted for node in found.globals if _runs_code(node)]
    for call in found.calls:
        names.extend(_unsafe_in_call(call, depth))
    names.extend(_handed_on(found))
    return sorted(set(names))


def refused_globals(found: Pickle) -> list[str]:
    """Those that `torch.load(weights_only=True)` does not allow."""
    return sorted({_modern(node) for node in found.globals if not _is_allowed_by_torch(node)})


def _is_allowed_by_torch(node: Global) -> bool:
    return node.dotted in _USUAL or bool(re.fullmatch(_WEIGHTS_ONLY, _modern(node)))


def further_modules(found: Pickle) -> list[str]:
    """Those that it imports and that come with neither Python, torch nor numpy."""
    modules = {_PYTHON_2.get(node.module, node.module) for node in found.globals}
    return sorted(module for module in modules if not _comes_with_torch(module))


def _comes_with_torch(module: str) -> bool:
    package, dot, _ = module.partition(".")
    return package in ("torch", "numpy") or (
        package in _STANDARD and (not dot or package in _STANDARD_PACKAGES)
    )


def _modern(node: Global) -> str:
    return f"{_PYTHON_2.get(node.module, node.module)}.{node.name}"


def _runs_code(node: Global) -> bool:
    if node.dotted in _USUAL:
        return False
    name = _modern(node)
    package, dot, _ = _PYTHON_2.get(node.module, node.module).partition(".")
    if package in _STANDARD and (not dot or package in _STANDARD_PACKAGES):
        return not re.fullmatch(_HARMLESS, name)
    if package == "test" and not dot:
        return False  # A script of the user's own, not the standard library's test suite.
    return bool(re.fullmatch(_HARMFUL, name)) or any(map(_is_stepping_stone, node.name.split(".")))


def _is_stepping_stone(name: str) -> bool:
    return name.lstrip("_") in _STEPPING_STONES or (name.startswith("__") and name.endswith("__"))


def _unsafe_in_call(call: Call, depth: int) -> Iterator[str]:
    name = _modern(call.function) if type(call.function) is Global else ""
    if name in ("builtins.getattr", "dill._dill._load_type"):
        wanted = call.args[name == "builtins.getattr" :][:1]
        if not wanted or not isinstance(wanted[0], str):
            yield f"{name}(<computed>)"
        elif _is_stepping_stone(wanted[0]) or _is_package_lookup(call):
            yield f"{name}({wanted[0]})"
    elif name == "builtins.type" and len(call.args) > 1:
        yield name
    elif name == "torch.storage._load_from_bytes":
        # Plain `pickle.dump` stores each tensor so, and the bytes go to an unrestricted `torch.load`.
        yield from _unsafe_in_nested(raw_bytes(call.args[0]) if call.args else None, depth) or ()


def _is_package_lookup(call: Call) -> bool:
    """`getattr(torch.hub, "load")` is the global `torch.hub.load` by another road."""
    owner = call.args[0]
    return (
        type(owner) is Global
        and len(call.args) > 1
        and bool(re.fullmatch(_HARMFUL, f"{owner}.{call.args[1]}"))
    )


def _unsafe_in_nested(data: bytes | None, depth: int) -> list[str]:
    if data is None or depth >= MAX_NESTED_LOADS or not data.startswith(b"\x80"):
        return ["torch.storage._load_from_bytes"]
    names: list[str] = []
    position = 0
    for _ in range(5):  # The pickles of the legacy layout.
        try:
            inner = parse(data, position)
        except HugePickle:
            return ["torch.storage._load_from_bytes"]
        except BadPickle as damage:
            return names + unsafe_globals(damage.partial, depth + 1)
        names += unsafe_globals(inner, depth + 1)
        position = inner.end
    return names


def _handed_on(found: Pickle) -> Iterator[str]:
    """Functions that are judged by their arguments, given to another function to call out of sight."""
    judged = {
        n for n in found.globals if _modern(n) in ("builtins.getattr", "torch.storage._load_from_bytes")
    }
    for call in found.calls if judged else ():
        state = call.state if type(call.state) is tuple else ()
        yield from (
            part.dotted for part in (*call.args[:8], *state[:8]) if type(part) is Global and part in judged
        )
