"""How many classes or speakers a job's flags, config and code allow for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from ckptcheck.config.options import Option, plain
from ckptcheck.config.setting_names import CLASS_COUNT, NUMBER_OF
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.program import literal

Counted = Literal["classes", "speakers"]

_COUNTS: dict[Counted, re.Pattern[str]] = {
    "classes": re.compile(CLASS_COUNT),
    "speakers": re.compile(rf"{NUMBER_OF}(speakers?|spks?)|(speaker|spk)_?(num|count)"),
}
_CLASS_NAMES = ("classes", "class_names", "label_list", "label_names")
_IGNORED = re.compile(r"ignored?_(index|idx|label|lb|value|id)")


class StatedCount(NamedTuple):
    number: int
    # The flag, key or variable, and the place that sets it.
    name: str
    place: str

    @property
    def origin(self) -> str:
        return f"{self.name} at {self.place}" if self.place else self.name


def stated_counts(job: Job, counted: Counted) -> list[StatedCount]:
    """One for each different number: those of the command, else of its config, else of its code."""
    given = [option for option in job.options.given.values() if _is_count(job, option.flag, counted)]
    defaults = [option for option in job.defaults.values() if _is_count(job, option.flag, counted)]
    flags = [option for option in given if option.flag.startswith("-")]
    found = [count for option in flags or given or defaults if (count := _of_option(option))]
    if not (given or defaults):
        found = list(_in_code(job, counted))
    # No classes is a model with no head, and one speaker needs no table.
    least = 1 if counted == "classes" else 2
    return sorted({count.number: count for count in reversed(found) if count.number >= least}.values())


def stated_names(job: Job) -> Option | None:
    """The names of the classes, where the config lists them."""
    listed = (option for name in _CLASS_NAMES for option in job.options.every(name))
    return next((option for option in listed if option.items and not option.items[0].isdecimal()), None)


def ignored_label(job: Job) -> int | None:
    found = {value for name, value in settings_in(job) if _IGNORED.fullmatch(name) and type(value) is int}
    return max(found, default=None)


def settings_in(job: Job) -> Iterator[tuple[str, Any]]:
    """Each value under the last part of its name, also within a config's lists of tables."""
    for option in (*job.options.given.values(), *job.defaults.values()):
        yield _last_part(option.flag), option.value
    waiting: list[Any] = [job.config.values]
    while waiting:
        table = waiting.pop()
        for name, value in table.items() if isinstance(table, Mapping) else enumerate(table):
            if isinstance(value, Mapping | list | tuple):
                waiting.append(value)
            else:
                yield _last_part(str(name)), value
    for keyword in _keywords(job):
        if isinstance(keyword.value, ast.Constant):
            yield str(keyword.arg), keyword.value.value


def _last_part(flag: str) -> str:
    return plain(flag).rpartition(".")[2]


def _is_count(job: Job, flag: str, counted: Counted) -> bool:
    name = _last_part(flag)
    # With no names beside it, `nc` is as often the number of a picture's channels.
    if name == "nc":
        return counted == "classes" and job.options.get("names") is not None
    return bool(_COUNTS[counted].fullmatch(name))


def _of_option(option: Option) -> StatedCount | None:
    spot = option.word.spot
    if type(option.value) is not int:
        return None
    return StatedCount(option.value, option.flag, spot.label if spot.path else "")


def _keywords(job: Job) -> Iterator[ast.keyword]:
    return (node for node in ast.walk(job.code.tree) if isinstance(node, ast.keyword) and node.arg)


def _in_code(job: Job, counted: Counted) -> Iterator[StatedCount]:
    """Nothing, where the code also works such a number out."""
    if not any(_COUNTS[counted].fullmatch(name.lower()) for name in job.code.names):
        return
    values = [(str(keyword.arg), keyword.value) for keyword in _keywords(job)]
    for node in ast.walk(job.code.tree):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            values.append((node.targets[0].id, node.value))
    counts = [(name, value) for name, value in values if _COUNTS[counted].fullmatch(name.lower())]
    assigned = {name for name, value in counts if isinstance(value, ast.Constant)}
    counts = [(name, value) for name, value in counts if getattr(value, "id", None) not in assigned]
    if all(type(literal(value)) is int for _, value in counts):
        yield from (StatedCount(literal(value), name, job.code.spot(value).label) for name, value in counts)
