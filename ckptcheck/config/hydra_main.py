"""Where a Hydra program finds its config: its `@hydra.main`, read from the syntax tree, and its flags."""

from __future__ import annotations

import ast
import os
import warnings
from typing import Any, NamedTuple

from ckptcheck.config.options import Options
from ckptcheck.files.text import MAX_CONFIG_BYTES, read_bytes
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import resolve
from ckptcheck.shell.words import unknown

_PARAMETERS = ("config_path", "config_name", "version_base")


class HydraMain(NamedTuple):
    # The folders of configs in Hydra's order, and the primary config's name in them.
    roots: tuple[str, ...]
    name: str
    # Whether the code may register configs and keys that no file has.
    has_schema: bool = False
    version_base: str | None = "1.1"
    script_folder: str | None = None

    @property
    def primary(self) -> str:
        paths = [os.path.join(root, self.name.removesuffix(".yaml") + ".yaml") for root in self.roots]
        return next(filter(os.path.isfile, paths), paths[-1])


def hydra_main(script: str, options: Options, folder: str) -> HydraMain | None:
    """None for a command that is not seen to be Hydra's."""
    arguments, is_plain = _decorator(script)
    flags = {option.flag: option.text for option in options.arguments}
    name = flags.get("--config-name") or flags.get("-cn") or (arguments or {}).get("config_name")
    path = flags.get("--config-path") or flags.get("-cp")
    if arguments is not None:
        path = path or arguments.get("config_path") or os.curdir
    if not name and arguments and path and path.endswith(".yaml"):
        path, name = os.path.split(path)
    # Hydra reads --config-path from the program's folder, and --config-dir from the working one.
    home = os.path.dirname(script)
    places = ((home, path), (folder, flags.get("--config-dir") or flags.get("-cd")))
    roots = tuple(resolve(start, text) for start, text in places if text)
    if not name or not roots:
        return None
    return HydraMain(roots, name, not is_plain, (arguments or {}).get("version_base", "1.1"), home)


def _decorator(script: str) -> tuple[dict[str, Any] | None, bool]:
    """The arguments of `@hydra.main` or of a wrapper of it, and whether it is used with no schema."""
    try:
        code = read_bytes(Source(script), MAX_CONFIG_BYTES) if script.endswith(".py") else b""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(code if b"hydra" in code else b"")
    except (OSError, CannotCheck, SyntaxError, ValueError, RecursionError, MemoryError):
        return None, False
    constants = {
        target.id: statement.value
        for statement in module.body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name)
    }
    functions = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
    for call in (each for node in functions for each in node.decorator_list if isinstance(each, ast.Call)):
        is_hydra = ast.unparse(call.func) == "hydra.main"
        given = dict(zip(_PARAMETERS, call.args, strict=False))
        given.update({word.arg: word.value for word in call.keywords if word.arg in _PARAMETERS})
        if is_hydra or any(word.arg == "config_name" for word in call.keywords):
            arguments = {name: _constant(node, constants) for name, node in given.items()}
            return arguments, is_hydra and b"ConfigStore" not in code
    return None, False


def _constant(node: ast.expr, constants: dict[str, ast.expr]) -> str | None:
    if isinstance(node, ast.Name) and node.id in constants:
        return _constant(constants[node.id], {})
    if isinstance(node, ast.Constant):
        return None if node.value is None else str(node.value)
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "os.path.join":
        return os.path.join("", *(_constant(part, constants) or "" for part in node.args))
    return unknown(ast.unparse(node))
