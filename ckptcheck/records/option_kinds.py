"""The kinds of value that an option takes.

Each is read from the command line, from a gate's config and from Python, and is spelled back as words.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any


class OptionKind:
    """One piece of text. The other kinds say how they differ from it."""

    # What a gate's config must give, for the message that refuses anything else.
    wanted = "text in quotes"
    is_repeated = False

    def unset(self) -> Any:
        return None

    def choices(self) -> Sequence[str]:
        """Every word that is allowed, where they can be listed."""
        return ()

    def from_words(self, given: Any) -> Any:
        """From one word, or from all of them if the option is repeated. Raises ValueError."""
        return given

    def from_python(self, value: Any) -> Any:
        return value

    def holds(self, value: Any) -> bool:
        """Whether a gate's config may give this value."""
        return _is_text(value) and value != ""

    def from_config(self, value: Any) -> Any:
        return self.from_python(value)

    def spelled(self, flag: str, value: Any) -> list[str]:
        return [flag, str(value)]


class PathValue(OptionKind):
    def from_python(self, value: Any) -> str | None:
        return None if value is None else os.fspath(value)

    def from_config(self, value: str) -> str:
        return os.path.expanduser(value)


class SwitchValue(OptionKind):
    wanted = "true or false"

    def unset(self) -> bool:
        return False

    def holds(self, value: Any) -> bool:
        return isinstance(value, bool)

    def spelled(self, flag: str, value: bool) -> list[str]:
        return [flag] if value else []


class CountValue(OptionKind):
    wanted = "a whole number above 0"

    def from_words(self, given: str) -> int:
        if not given.strip().removeprefix("+").isdecimal() or int(given) < 1:
            raise ValueError(f"{given!r} is not {self.wanted}")
        return int(given)

    def holds(self, value: Any) -> bool:
        return type(value) is int and value > 0


class NumberValue(OptionKind):
    wanted = "a number"

    def from_words(self, given: str) -> float:
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", given.strip()):
            raise ValueError(f"{given!r} is not {self.wanted}")
        return float(given)

    def holds(self, value: Any) -> bool:
        return type(value) in (int, float)


class ByteSizeValue(CountValue):
    def from_words(self, given: str) -> int:
        if found := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGT])(I)?)?B?", given.upper()):
            number, prefix, is_binary = found.groups()
            unit = (1024 if is_binary else 1000) ** " KMGT".index(prefix or " ")
            if size := int(float(number) * unit):
                return size
        raise ValueError(f"{given!r} is not a size such as 500MB or 5GB")


class ChoiceValue(OptionKind):
    def __init__(self, *words: str) -> None:
        self.words = words
        self.wanted = " or ".join(f'"{word}"' for word in words)

    def choices(self) -> Sequence[str]:
        return self.words

    def from_words(self, given: str) -> str:
        if given not in self.words:
            raise ValueError(f"{given!r} is not {self.wanted}")
        return given

    def holds(self, value: Any) -> bool:
        return value in self.words


class ListValue(OptionKind):
    """Several texts. In Python and in a config, one text stands for a list of one."""

    wanted = "a list of texts in quotes"
    is_repeated = True

    def unset(self) -> tuple[str, ...]:
        return ()

    def from_python(self, value: Any) -> tuple[str, ...]:
        return several(value)

    def holds(self, value: Any) -> bool:
        return _is_text(value) or (isinstance(value, list) and all(map(_is_text, value)))

    def spelled(self, flag: str, value: Iterable[str]) -> list[str]:
        return [word for item in value for word in (flag, item)]


class RuleListValue(ListValue):
    def choices(self) -> Sequence[str]:
        from ckptcheck.records.findings import GAP_CODES, RULES

        return (*RULES, *GAP_CODES)

    def from_words(self, given: tuple[str, ...]) -> tuple[str, ...]:
        for rule in given:
            if rule not in self.choices():
                raise ValueError(not_a_rule(rule))
        return given

    def from_config(self, value: Any) -> tuple[str, ...]:
        return self.from_words(several(value))


class TrailingWordsValue(ListValue):
    """Another program's flags, which follow `--`. One text may hold them all."""

    def from_words(self, given: tuple[str, ...]) -> tuple[str, ...]:
        if given and not given[0].startswith("-") and "=" not in given[0]:
            raise ValueError(f"Got unexpected extra argument ({given[0]})")
        return given

    def from_python(self, value: Any) -> tuple[str, ...]:
        import shlex

        return tuple(shlex.split(value) if isinstance(value, str) else map(str, value))

    def from_config(self, value: str | list[str]) -> tuple[str, ...]:
        texts = several(value)
        try:
            return self.from_python(texts[0] if len(texts) == 1 else texts)
        except ValueError:
            return texts

    def spelled(self, flag: str, value: Iterable[str]) -> list[str]:
        return [flag, *value]


class TableValue(OptionKind):
    """NAME=VALUE, where each value is kept as text."""

    wanted = 'a table such as { labels = 5, tags = "tags.txt" }'
    is_repeated = True

    def unset(self) -> dict[str, Any]:
        return {}

    def from_words(self, given: tuple[str, ...]) -> dict[str, Any]:
        table = {}
        for word in given:
            name, equals, text = word.partition("=")
            if not name or not equals:
                raise ValueError(f"{name!r} is not of the form NAME=VALUE")
            table[name] = text
        return table

    def from_python(self, value: Any) -> dict[str, Any]:
        return {name: str(item) for name, item in (value or {}).items()}

    def holds(self, value: Any) -> bool:
        return isinstance(value, dict) and all(type(item) in (int, str) for item in value.values())

    def from_config(self, value: dict[str, Any]) -> dict[str, Any]:
        return {name: os.path.expanduser(str(item)) for name, item in value.items()}

    def spelled(self, flag: str, value: Any) -> list[str]:
        return [word for name, item in value.items() for word in (flag, f"{name}={item}")]


class LiteralTableValue(TableValue):
    """NAME=VALUE, where each value is a Python literal, or else text."""

    wanted = "a table such as { name = 1 }"

    def from_words(self, given: tuple[str, ...]) -> dict[str, Any]:
        return {name: literal(text) for name, text in super().from_words(given).items()}

    def from_python(self, value: Any) -> dict[str, Any]:
        return dict(value or {})

    def holds(self, value: Any) -> bool:
        return isinstance(value, dict)

    def from_config(self, value: dict[str, Any]) -> dict[str, Any]:
        return value

    def spelled(self, flag: str, value: Any) -> list[str]:
        texts = {name: item if _is_bare_text(item) else repr(item) for name, item in value.items()}
        return super().spelled(flag, texts)


TEXT = OptionKind()
PATH = PathValue()
SWITCH = SwitchValue()
COUNT = CountValue()
NUMBER = NumberValue()
BYTE_SIZE = ByteSizeValue()
TEXTS = ListValue()
RULE_NAMES = RuleListValue()
TRAILING_WORDS = TrailingWordsValue()
TABLE = TableValue()
LITERAL_TABLE = LiteralTableValue()


def several(words: str | Iterable[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)


def not_a_rule(word: str) -> str:
    from difflib import get_close_matches

    near = get_close_matches(str(word), RULE_NAMES.choices(), 1)
    advice = f"the nearest is {near[0]}" if near else "ckptcheck explain lists them"
    return f"{word!r} is not a rule, nor the code of a gap; {advice}"


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_bare_text(value: Any) -> bool:
    """Whether it is read back as itself without quotes."""
    return isinstance(value, str) and literal(value) == value


def literal(text: str) -> Any:
    """A Python literal, or else the text itself."""
    import ast
    import warnings

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
