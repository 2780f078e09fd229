"""Take `srun`, `torchrun`, `python -m` and the like off a command, down to the program that they start."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ckptcheck.shell import programs as table
from ckptcheck.shell import slurm
from ckptcheck.shell.words import Word, is_known, known_start

_PYTHON = re.compile(r"(python|pypy)[\d.]*(\.exe)?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


class Started(NamedTuple):
    words: tuple[Word, ...]
    environment: dict[str, str]
    folder: str = "."
    ranks: int | None = None
    # The launcher that takes the command to a container or another machine.
    elsewhere: str | None = None


def unwrap(words: Sequence[Word], trainers: str, inherited: Mapping[str, str]) -> Started:
    """`trainers` is a pattern for the names of training programs."""
    rest = list(words)
    environment: dict[str, str] = {}
    options: dict[str, str] = {}
    tasks: int | None = None
    while rest:
        name = os.path.basename(rest[0].text)
        if (assignment := _ASSIGNMENT.fullmatch(rest[0].text)) and rest[1:]:
            environment[assignment[1]] = assignment[2]
            rest = rest[1:]
        elif _PYTHON.fullmatch(name):
            rest = _after_python(rest[1:])
        elif name in table.ELSEWHERE and any(_is_program(word.text, trainers) for word in rest[1:]):
            return Started((), environment, elsewhere=name)
        elif name in table.LAUNCHERS or (not is_known(name) and not known_start(name)):
            start = _program_start(rest, name, trainers)
            if start is None:
                break
            own = [word.text for word in rest[1:start]]
            options |= _options(own, table.SHORT_OPTIONS.get(name, {}))
            if name == "srun" or name in table.MODULE_LAUNCHERS:
                tasks = slurm.ranks(rest[1:start], inherited) if name == "srun" else None
            environment |= {match[1]: match[2] for text in own if (match := _ASSIGNMENT.fullmatch(text))}
            rest = rest[start:]
        else:
            break
    return Started(tuple(rest), environment, options.get("chdir", "."), _ranks(options) or tasks)


def _after_python(words: list[Word]) -> list[Word]:
    place = 0
    while place < len(words) and words[place].text.startswith("-"):
        option = words[place].text
        if option in ("-c", "-"):
            return [words[place]._replace(text=table.INLINE_CODE), *words[place + 1 :]]
        if option.startswith("-m") and option[2:]:
            return [words[place].part(option[2:]), *words[place + 1 :]]
        place += 2 if option in ("-W", "-X") else 1
    return words[place:]


def _program_start(words: Sequence[Word], launcher: str, trainers: str) -> int | None:
    """Launchers have hundreds of options, so look for the program rather than count them off."""
    if words[1:] and words[1].text in table.NOT_LAUNCHING.get(launcher, ()):
        return None
    for place in range(1, len(words)):
        follows_module = words[place - 1].text in ("-m", "--module") and launcher in table.MODULE_LAUNCHERS
        if (follows_module and not words[place].text.startswith("-")) or _is_program(
            words[place].text, trainers
        ):
            return place
    # `srun cp a b`, `time my-trainer --resume x`: no option stands in between.
    plain = is_known(launcher) and words[1:] and not words[1].text.startswith("-")
    return 1 if plain else None


def _is_program(text: str, trainers: str) -> bool:
    name = os.path.basename(text)
    if text.startswith("-") or _ASSIGNMENT.match(text):
        return False
    return bool(
        name.endswith((".py", *table.SCRIPT_SUFFIXES))
        or name in table.LAUNCHERS | table.SHELLS
        or _PYTHON.fullmatch(name)
        or re.fullmatch(trainers, name)
    )


def _options(texts: Sequence[str], short: Mapping[str, str]) -> dict[str, str]:
    found = {}
    for text, following in zip(texts, [*texts[1:], ""], strict=False):
        if text.startswith("--"):
            name, has_value, value = text[2:].partition("=")
            found[name.replace("-", "_")] = value if has_value else following
        elif text[:2] in short:
            found[short[text[:2]]] = text[2:] or following
    return found


def _ranks(options: dict[str, str]) -> int | None:
    for each, machines in table.RANK_OPTIONS:
        numbers = options.get(each, ""), options.get(machines, "" if "hostfile" in options else "1")
        if all(re.fullmatch("[0-9]{1,6}", number) for number in numbers):
            return int(numbers[0]) * int(numbers[1])
    return None
