"""A program's flags, overrides and config keys, under one spelling."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from ckptcheck.config.references import REFERENCE
from ckptcheck.config.setting_values import typed
from ckptcheck.config.tree import MISSING, Config, KeyInFile, entries
from ckptcheck.files.suffixes import CHECKPOINT_SUFFIXES
from ckptcheck.files.text import DOCUMENT_SUFFIXES
from ckptcheck.shell.words import SourceSpan, Word, is_known, known_start, unknown

OFF = frozenset({"", "false", "none", "null", "no", "0"})

_OVERRIDE = re.compile(r"(?:\+{0,2}|~)([A-Za-z_][\w./@-]*)=(.*)|~([A-Za-z_][\w.@-]*)", re.DOTALL)
_NUMBER = re.compile(r"-?[\d.]+(e-?\d+)?")
_FLAG = re.compile(r"--?[A-Za-z]")
_KEY = re.compile(r"[A-Za-z_]\w*(\.\w+)*")
# Flags after which all bare words are `KEY VALUE`.
_BEFORE_PAIRS = frozenset({"opts", "set", "set_cfgs", "cfg_options", "options", "overrides"})


class Option(NamedTuple):
    # As the user spelled it: `--restore-file`, `checkpoint.restore_file`.
    flag: str
    word: Word
    # A flag with no value, or a config's boolean.
    is_switch: bool = False
    # The keys that lead to it in a config file.
    keys: tuple[str, ...] = ()
    # Each value, where it has a list of them.
    items: tuple[str, ...] = ()
    # The bare words after its value, which a flag that takes several would take too.
    following: tuple[str, ...] = ()
    # The whole word, for one in Hydra's form: `a.b=1`, `+a=1`, `++a=1` or `~a`.
    override: str = ""
    # Its one value, where that was given as a Python object and not as text.
    literal: tuple[Any, ...] = ()

    @property
    def text(self) -> str:
        return self.word.text

    @property
    def name(self) -> str:
        return self.flag.lstrip("-").replace("-", "_") if self.flag.startswith("-") else self.flag

    @property
    def sign(self) -> str:
        return self.override.partition(self.flag)[0]

    @property
    def value(self) -> Any:
        if self.literal:
            return self.literal[0]
        if self.items:
            return [typed(item) for item in self.items]
        if self.override.endswith(("'", '"')):
            return self.text
        if self.override and re.fullmatch(r"\[[^][{}'\"]*\]", self.text):
            return [typed(item.strip()) for item in self.text[1:-1].split(",") if item.strip()]
        return typed(self.text)


def plain(flag: str) -> str:
    return flag.lstrip("-+").replace("-", "_").lower()


def lone_word(text: str) -> Word:
    """A word that is in no script."""
    content = text.encode("utf-8", "replace")
    return Word(text, SourceSpan(None, content, 0, len(content)))


class Options:
    """The one reader of a command's words. It does not know the parser that they were written for."""

    def __init__(self, arguments: Sequence[Word]) -> None:
        # The command's own flags and overrides, in order.
        self.arguments: list[Option] = []
        # The last of each name, with the keys of its configs.
        self.given: dict[str, Option] = {}
        self.positional: list[Word] = []
        # Words that only running could tell, and that may hold further flags.
        self.unread: list[Word] = []
        self._words = arguments
        self._by_ending: dict[str, dict[str, None]] = {}
        rest = list(reversed(arguments))
        while rest:
            word = rest.pop()
            if _FLAG.match(word.text):
                self._read_flag(word, rest)
            elif not self._read_override(word):
                self.positional.append(word)
                if not is_known(word.text) and not known_start(word.text) and "/" not in word.text:
                    self.unread.append(word)
        for option in self.arguments:
            if option.sign != "~":
                self.add(option)

    @classmethod
    def of(cls, texts: Sequence[str]) -> Options:
        return cls([lone_word(text) for text in texts])

    def add(self, option: Option, wins: bool = True) -> None:
        name = plain(option.flag)
        if wins or name not in self.given:
            self.given[name] = option
            self._by_ending.setdefault(name.rpartition(".")[2], {})[name] = None

    def add_config(self, config: Config) -> None:
        """Its keys become options beneath the command's own, whose references it resolves."""
        for key, pair in self._keys_and_pairs(config):
            self._take_pair(key, pair)
        for keys, value in entries(config.values):
            name, spot = ".".join(keys), config.origin(keys)
            scalars = (
                [item for item in value if not isinstance(item, dict | list)]
                if isinstance(value, list)
                else []
            )
            items = tuple(_as_word(item, name) for item in scalars)
            text = (
                ",".join(items) if value is None or isinstance(value, dict | list) else _as_word(value, name)
            )
            own = self.given.get(plain(name))
            if own and "${" in own.text:
                self.add(own._replace(word=own.word._replace(text=text)))
            elif spot and (isinstance(config.origins.get(keys), KeyInFile) or keys not in config.origins):
                self.add(
                    Option(name, Word(text, spot.narrowed(text)), isinstance(value, bool), keys, items), False
                )

    def pairs(self, config: Config) -> list[Option]:
        """Overrides in the form `KEY VALUE`, as after `--opts`, with or without that key in the config."""
        return [pair for _, pair in self._keys_and_pairs(config)]

    def _keys_and_pairs(self, config: Config) -> list[tuple[Word, Option]]:
        bare = {id(word) for word in self.positional}
        names = {plain(".".join(keys)): ".".join(keys) for keys, _ in entries(config.values)} if bare else {}
        found, expects_key, place = [], False, 0
        while place + 1 < len(self._words):
            key, value = self._words[place : place + 2]
            is_key = _KEY.fullmatch(key.text) and (expects_key or _is_key(key.text, config, id(key) in bare))
            if id(value) in bare and not _FLAG.match(key.text) and (is_key or plain(key.text) in names):
                found.append((key, Option(names.get(plain(key.text), key.text), value)))
                place += 2
            else:
                expects_key = key.text.startswith("-") and plain(key.text) in _BEFORE_PAIRS
                place += 1
        return found

    def _take_pair(self, key: Word, pair: Option) -> None:
        """Its two words are then no arguments, and no values of the flag before them."""
        self.positional = [word for word in self.positional if word is not key and word is not pair.word]
        self.unread = [word for word in self.unread if word is not pair.word]
        for option in list(self.given.values()):
            if option.word is key:
                self.add(Option(option.flag, key._replace(text="true"), is_switch=True))
            elif key.text in option.following:
                self.add(option._replace(following=option.following[: option.following.index(key.text)]))
        self.add(pair)

    def every(self, name: str) -> Iterator[Option]:
        """The option of this name, and then those whose dotted name ends in it."""
        names = self._by_ending.get(name.rpartition(".")[2], {})
        for other in sorted(names, key=lambda other: other != name):
            if other == name or other.endswith("." + name):
                yield self.given[other]

    def get(self, *names: str) -> Option | None:
        """The first of them that is given and not turned off."""
        return next((o for name in names for o in self.every(name) if o.text.lower() not in OFF), None)

    def text(self, *names: str) -> str | None:
        option = self.get(*names)
        return option.text if option else None

    def shows(self, sign: str) -> bool:
        """`--a-b` must be spelled so; `a.*` is any key below `a`; a bare name may be a sub-command."""
        if sign.startswith("-"):
            return plain(sign) in self.given and self.given[plain(sign)].flag == sign
        if sign.endswith("*"):
            return any(name.startswith(sign[:-1]) for name in self.given)
        return sign in self.given or any(word.text == sign for word in self.positional[:1])

    def _read_flag(self, word: Word, rest: list[Word]) -> None:
        flag, has_value, text = word.text.partition("=")
        if has_value:
            self.arguments.append(Option(flag, word.part(text)))
        elif not rest or _FLAG.match(rest[-1].text):
            self.arguments.append(Option(flag, word._replace(text="true"), is_switch=True))
        else:
            value = rest.pop()
            later = (other.text for other in reversed(rest))
            following = tuple(takewhile(lambda text: not _FLAG.match(text) and "=" not in text, later))
            numbers = tuple(takewhile(_NUMBER.fullmatch, (value.text, *following)))
            self.arguments.append(
                Option(flag, value, items=numbers if numbers[1:] else (), following=following)
            )
            # `--opts a=b` and `--switch a=b` both give an override.
            self._read_override(value)

    def _read_override(self, word: Word) -> bool:
        match = _OVERRIDE.fullmatch(word.text)
        if match:
            text = match[2] or ""
            text = text[1:-1] if re.fullmatch(r"'.*'|\".*\"", text) else text
            self.arguments.append(Option(match[1] or match[3], word.part(text), override=word.text))
        return match is not None


def _is_key(text: str, config: Config, is_bare: bool) -> bool:
    """Whether it is spelled as yacs spells keys, or reaches into one of the config's tables."""
    table, _, inner = text.partition(".")
    if text.lower().endswith((*DOCUMENT_SUFFIXES, *CHECKPOINT_SUFFIXES, ".txt", ".csv", ".jsonl", ".py")):
        return False
    if inner:
        return text.isupper() or (isinstance(config.values.get(table), dict) and len(inner) > 3)
    return is_bare and text.isupper() and any(key.isupper() for key in config.values)


def _as_word(value: Any, name: str) -> str:
    """With what is open marked as the shell's unknowns are."""

    def marked(reference: re.Match[str]) -> str:
        resolver, _, variable = reference[1].partition(":")
        return unknown(f"${variable}" if resolver in ("oc.env", "env") else f"$({reference[1]})")

    if value == MISSING:
        return unknown(f"$({name})")
    text = REFERENCE.sub(marked, str(value))
    return unknown(text) if "${" in text else text
