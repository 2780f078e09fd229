"""YAML as training code writes it: unknown tags are kept as data, and 1e-5 is a number."""

from __future__ import annotations

import re
from typing import Any

import yaml

_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    pass


def _untagged(loader: Any, _tag: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    if isinstance(node, yaml.SequenceNode):
        return loader.construct_sequence(node, deep=True)
    return node.value


_Loader.add_multi_constructor("", _untagged)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _loader, node: node.value)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def parse_yaml(text: str, max_nesting: int, max_nodes: int) -> Any:
    """Raises ValueError for text that is not YAML, or is past a limit once its aliases are expanded."""
    try:
        _measure(text, max_nesting, max_nodes)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        where = f" (line {error.problem_mark.line + 1})" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{where}") from None
    except (yaml.YAMLError, TypeError, KeyError, IndexError, AttributeError) as error:
        raise ValueError(str(error).splitlines()[0]) from None


def _measure(text: str, max_nesting: int, max_nodes: int) -> None:
    nodes = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = nodes - before
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise ValueError(f"the alias *{event.anchor} refers to itself")
            nodes += anchored.get(event.anchor, 0)
        nodes += 1
        if len(opened) > max_nesting:
            raise ValueError(f"it is past the limit of {max_nesting} levels of nesting")
        if nodes > max_nodes:
            raise ValueError(f"it is past the limit of {max_nodes} values, aliases expanded")
