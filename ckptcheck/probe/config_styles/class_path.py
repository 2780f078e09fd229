"""`class_path` and `init_args`, as LightningCLI takes them."""

from __future__ import annotations

import functools
import importlib.util
import inspect
from typing import Any

from ..describe import Refused
from . import imported, table_at


def named_class(config: dict[str, Any], keys: list[str]) -> Any:
    return imported(table_at(config, keys)["class_path"])


def instantiate(config: dict[str, Any], keys: list[str]) -> Any:
    if importlib.util.find_spec("jsonargparse") is None:
        return _made(table_at(config, keys), is_called=True)
    import jsonargparse

    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(named_class(config, keys), "model", fail_untyped=False)
    try:
        parsed = parser.parse_object({"model": table_at(config, keys)})
    except jsonargparse.ArgumentError as error:
        raise Refused(str(error)) from None
    return (getattr(parser, "instantiate", None) or parser.instantiate_classes)(parsed)["model"]


def _made(value: Any, is_called: bool) -> Any:
    """For code that follows the convention without the library. An optimizer's class waits for its call."""
    if isinstance(value, list):
        return [_made(item, is_called) for item in value]
    if not isinstance(value, dict) or "class_path" not in value:
        return value
    kind = imported(value["class_path"])
    takes = inspect.signature(kind).parameters
    arguments = {
        name: _made(inner, "Callable" not in str(getattr(takes.get(name), "annotation", "")))
        for name, inner in {**(value.get("init_args") or {}), **(value.get("dict_kwargs") or {})}.items()
    }
    return kind(**arguments) if is_called else functools.partial(kind, **arguments)
