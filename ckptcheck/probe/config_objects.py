"""Make a table of settings into the object that a constructor takes, as in `GPT(config)` or `setup(opt)`."""

from __future__ import annotations

import argparse
import dataclasses
import inspect
import re
import typing
from typing import Any

# A constructor's names for a config object.
CONFIG_ARGUMENT = re.compile(
    r"(\w+_)?(cfg|conf|config|configs|args|opts?|options|hparams|hp|hps|h|params|settings)"
)


class AttributeTable(dict):  # type: ignore[type-arg]
    """Serves code that was written for a dict, a Namespace, an EasyDict or a DictConfig."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.__dict__ = self

    def __reduce__(self) -> Any:
        return type(self), (dict(dict.items(self)),)


def with_attributes(value: Any) -> Any:
    if isinstance(value, dict):
        return AttributeTable({key: with_attributes(inner) for key, inner in value.items()})
    return [with_attributes(item) for item in value] if isinstance(value, list) else value


def annotations_of(maker: Any) -> dict[str, Any]:
    is_class = isinstance(maker, type)
    function = maker.__init__ if is_class else maker
    try:
        return typing.get_type_hints(function)
    except Exception:
        # A name that is imported only for type checkers.
        return dict(getattr(function, "__annotations__", {}))


def config_object(table: dict[str, Any], annotation: Any) -> Any:
    """Of the annotated class, where that is one for configs."""
    kinds: list[Any] = [annotation, *getattr(annotation, "__args__", ())]
    for kind in filter(lambda each: isinstance(each, type), kinds):
        if hasattr(kind, "from_dict") and hasattr(kind, "model_type"):
            return kind.from_dict(table)
        if dataclasses.is_dataclass(kind):
            return _dataclass(kind, table)
        if issubclass(kind, argparse.Namespace):
            return kind(**with_attributes(table))
        if kind.__name__ == "DictConfig":
            return kind(table)
    return with_attributes(table)


def _dataclass(kind: Any, table: dict[str, Any]) -> Any:
    """A training config has other settings too, and may keep these in a table of their own."""
    names = set(inspect.signature(kind).parameters)
    tables = [table, *(inner for inner in table.values() if isinstance(inner, dict))]
    own, hints = max(tables, key=lambda each: len(names.intersection(each))), annotations_of(kind)
    if own and names.isdisjoint(own):
        raise TypeError(
            f"{kind.__name__} has none of the given settings; it takes {', '.join(sorted(names))}"
        )
    given = {name: value for name, value in own.items() if name in names}
    return kind(**{n: config_object(v, hints.get(n)) if isinstance(v, dict) else v for n, v in given.items()})
