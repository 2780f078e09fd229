"""A program's flags, overrides and config keys, under one spelling."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from ckptcheck.shell.words import Word, is_known, known_start

_OVERRIDE = re.compile(r"\+{0,2}([A-Za-z_][\w./@-]*)=(.*)", re.DOTALL)
_NUMBER = re.compile(r"-?[\d.]+(e-?\d+)?")
_FLAG = re.compile(r"--?[A-Za-z]")


class Option(NamedTuple):
    # As the user spelled it: `--restore-file`, `checkpoint.restore_file`.
    flag: str
    word: Word
    # A flag with no value, or a config's boolean.
    is_switch: bool = False
    # The keys that lead to it in a config file, whose whole text is then the word's spot.
    keys: tuple[str, ...] = ()
    # Each value, where it has a list of them.
    items: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return self.word.text

    def located(self) -> Option:
        """With the word's spot narrowed to its line of the config."""
        spot = self.word.spot
        for key in self.keys:
            wanted = rb"(?m)^(?:[ \t-]*|[^#\n]*[{,\[] *)[\"']?(%s)[\"']?\s*[:=\]]" % re.escape(
                key.encode("utf-8", "replace")
            )
            if match := re.compile(wanted).search(spot.content, spot.start):
                end = spot.content.find(b"\n", match.end(1))
                spot = spot._replace(start=match.start(1), end=end if end >= 0 else len(spot.content))
        return self._replace(word=self.word._replace(spot=spot.narrowed(self.text)), keys=())


def plain(flag: str) -> str:
    return flag.lstrip("-+").replace("-", "_").lower()


class Options:
    def __init__(self, arguments: Sequence[Word]) -> None:
        self.given: dict[str, Option] = {}
        self.positional: list[Word] = []
        # Words that only running could tell, and that may hold further flags.
        self.unread: list[Word] = []
        self._by_ending: dict[str, dict[str, None]] = {}
        rest = list(reversed(arguments))
        while rest:
            word = rest.pop()
            if _FLAG.match(word.text):
                flag, has_value, value = word.text.partition("=")
                if has_value:
                    self.add(Option(flag, word.part(value)))
                elif rest and not _FLAG.match(rest[-1].text):
                    numbers = tuple(takewhile(_NUMBER.fullmatch, (other.text for other in reversed(rest))))
                    self.add(Option(flag, rest[-1], items=numbers if numbers[1:] else ()))
                    # `--opts a=b` and `--switch a=b` both give an override.
                    self._add_override(rest.pop())
                else:
                    self.add(Option(flag, word._replace(text="true"), is_switch=True))
            elif not self._add_override(word):
                self.positional.append(word)
                if not is_known(word.text) and not known_start(word.text) and "/" not in word.text:
                    self.unread.append(word)

    def add(self, option: Option, wins: bool = True) -> None:
        name = plain(option.flag)
        if wins or name not in self.given:
            self.given[name] = option
            self._by_ending.setdefault(name.rpartition(".")[2], {})[name] = None

    def add_pairs(self, arguments: Sequence[Word]) -> None:
        """Overrides of a config's keys in the form `KEY VALUE`, as after `--opts`."""
        for name, value in pairwise(arguments):
            known = (
                None
                if _FLAG.match(name.text) or _FLAG.match(value.text)
                else self.given.get(plain(name.text))
            )
            if known and known.keys and value in self.positional:
                self.add(Option(name.text, value))

    def every(self, name: str) -> Iterator[Option]:
        """The option of this name, and then those whose dotted name ends in it."""
        names = self._by_ending.get(name.rpartition(".")[2], {})
        for other in sorted(names, key=lambda other: other != name):
            if other == name or other.endswith("." + name):
                yield self.given[other].located() if self.given[other].keys else self.given[other]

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

    def _add_override(self, word: Word) -> bool:
        match = _OVERRIDE.fullmatch(word.text)
        if match:
            value = match[2][1:-1] if re.fullmatch(r"'.*'|\".*\"", match[2]) else match[2]
            self.add(Option(match[1], word.part(value)))
        return match is not None


OFF = frozenset({"", "false", "none", "null", "no", "0"})
