"""YAML as training code writes it: unknown tags are kept as data, and 1e-5 is a number."""

from __future__ import annotations

import json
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


def _reference(_loader: Any, node: yaml.Node) -> str:
    """HyperPyYAML's `!ref <a[b]>/file` as OmegaConf spells it. Arithmetic is left for the run."""
    if not isinstance(node.value, str) or _ARITHMETIC.search(node.value):
        return "${!ref:}"
    return _TAGGED_KEY.sub(lambda key: "${" + key[1].replace("[", ".").replace("]", "") + "}", node.value)


_TAGGED_KEY = re.compile(r"<([\w.\[\]-]+)>")
_ARITHMETIC = re.compile(r"\s[-+*/%]|>(\*+|\+|//)[<\d(]|^[\d.]+[*+]<|>-\d+$")
# Starts a comment outside a quoted text, and can be turned back inside one.
_SLASHES = " #\uf8f2"

_Loader.add_multi_constructor("", _untagged)
_Loader.add_constructor("!ref", _reference)
_Loader.add_constructor("!copy", _reference)
_Loader.add_constructor("!PLACEHOLDER", lambda _loader, _node: "???")
# The parts of a joined path are no paths themselves.
for _tag in ("!join", "!concat", "!apply:os.path.join"):
    _Loader.add_constructor(_tag, lambda _loader, _node: "${!join:}")
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _loader, node: node.value)
_EXPONENT = ("tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789"))
_Loader.add_implicit_resolver(*_EXPONENT)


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


def parse_commented_json(text: str, max_nesting: int, max_nodes: int) -> Any:
    """JSON with `//` comments and trailing commas. Raises ValueError for any other departure from JSON."""
    text = _comments_as_yaml(text)
    parse_yaml(text, max_nesting, max_nodes)
    return _json_value(yaml.compose(text, _Loader))


def _comments_as_yaml(text: str) -> str:
    return text.replace("\t", " ").replace("//", _SLASHES)


def _json_value(node: yaml.Node | None) -> Any:
    if isinstance(node, yaml.MappingNode) and node.flow_style:
        return {str(_json_value(key)): _json_value(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode) and node.flow_style:
        return [_json_value(item) for item in node.value]
    if not isinstance(node, yaml.ScalarNode):
        raise ValueError("it is not in JSON's form")
    return node.value.replace(_SLASHES, "//") if node.style == '"' else json.loads(node.value)


def key_lines(text: str) -> dict[tuple[str, ...], int]:
    """The line of each key, from 0, in YAML or JSON that `parse_yaml` accepts; none in any other text."""
    lines: dict[tuple[str, ...], int] = {}
    try:
        top: Any = yaml.compose(_comments_as_yaml(text) if text.lstrip()[:1] in "{/" else text, _Loader)
    except yaml.YAMLError:
        return lines
    is_one_table = isinstance(top, yaml.SequenceNode) and len(top.value) == 1
    waiting: list[tuple[tuple[str, ...], Any]] = [((), top.value[0] if is_one_table else top)]
    for above, node in waiting:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            keys = above if key.value == "<<" else (*above, str(key.value))
            lines.setdefault(keys, key.start_mark.line)
            waiting.append((keys, value))
    return lines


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


class _Inline(dict[Any, Any]):
    pass


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_implicit_resolver(*_EXPONENT)
_Dumper.add_representer(list, lambda d, items: d.represent_sequence("tag:yaml.org,2002:seq", items, True))
_Dumper.add_representer(_Inline, lambda d, table: d.represent_mapping("tag:yaml.org,2002:map", table, True))


def write_yaml(table: dict[str, Any], inline_in: tuple[str, ...]) -> str:
    """Lists take one line each, and so do the entries of the tables named by `inline_in`."""
    compact = {
        key: {name: _Inline(entry) if isinstance(entry, dict) else entry for name, entry in value.items()}
        for key, value in table.items()
        if key in inline_in and value
    }
    return yaml.dump(table | compact, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
