"""The file `ckptcheck.lock`: JSON, laid out for a review."""

from __future__ import annotations

import json
import posixpath
from dataclasses import asdict, dataclass, field
from typing import Any

from ckptcheck.files.locate import is_url
from ckptcheck.files.text import read_json
from ckptcheck.records.errors import CannotCheck, over_limit
from ckptcheck.records.source import Source

LOCK_NAME = "ckptcheck.lock"
VERSION = 1
MAX_LOCK_BYTES = 64 << 20
MAX_PATHS = 20_000
MAX_LEVELS_UP = 8
LINE_WIDTH = 110
# A shorter description is repeated, since a reference would be harder to read.
MIN_SHARED_LENGTH = 300


@dataclass
class LockFile:
    # The commit that each `org/model@revision` of the Hub stood for.
    models: dict[str, str] = field(default_factory=dict)
    # For each file or folder: the questions that were asked of it, with their answers.
    described: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Everything that exists. A folder ends in a slash.
    paths: list[str] = field(default_factory=list)
    # The folders that hold more than `paths` lists.
    unlisted: list[str] = field(default_factory=list)
    # Digests of the absolute paths, outside the project, that exist.
    outside: list[str] = field(default_factory=list)
    # The entries for which the descriptions were seen to give another answer than the files.
    unanswered: list[str] = field(default_factory=list)

    # For an entry that passed, and needs more than descriptions: a mark of each file that it read.
    passed: dict[str, dict[str, str]] = field(default_factory=dict)

    def text(self) -> str:
        parts = asdict(self) | {"described": _shared(self.described)}
        return (
            _laid_out({"version": VERSION, **{name: part for name, part in parts.items() if part}}, "") + "\n"
        )


def _shared(described: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """The saves of one run have the same tensors, which then stand once."""
    first: dict[str, list[str]] = {}
    shared: dict[str, dict[str, Any]] = {}
    for name, answers in sorted(described.items()):
        for question, answer in sorted(answers.items()):
            text = json.dumps(answer)
            if len(text) >= MIN_SHARED_LENGTH and first.setdefault(text, [name, question]) != [
                name,
                question,
            ]:
                answer = {"$same_as": first[text]}
            shared.setdefault(name, {})[question] = answer
    return shared


def _laid_out(value: Any, indent: str) -> str:
    """What fits stands on one line."""
    flat = json.dumps(value)
    if not isinstance(value, dict | list) or len(indent) + len(flat) <= LINE_WIDTH - 20:
        return flat
    inner = indent + " "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _laid_out(item, inner) for item in value) + f"\n{indent}]"
    lines = (f"{inner}{json.dumps(key)}: {_laid_out(entry, inner)}" for key, entry in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


class DamagedLock(Exception):
    """Ends the whole gate, so no check may take it for the fault of another file."""


def damaged(cause: object) -> DamagedLock:
    return DamagedLock(
        f"{LOCK_NAME} is damaged: {cause}; write it again with ckptcheck lock, where the files are"
    )


def read_lock(source: Source) -> LockFile:
    if source.size() > MAX_LOCK_BYTES:
        raise over_limit(source, "bytes for a lock", MAX_LOCK_BYTES)
    try:
        table = read_json(source)
    except CannotCheck as obstacle:
        raise damaged(str(obstacle).removeprefix(f"{source} ").replace("is not", "it is not", 1)) from None
    version = table.pop("version", None) if isinstance(table, dict) else None
    if type(version) is not int or version < 1:
        raise damaged("it has no version")
    if version > VERSION:
        raise CannotCheck(
            f"{source} has version {version}, and this ckptcheck reads version {VERSION}; upgrade ckptcheck"
        )
    empty = asdict(LockFile())
    for name, part in table.items():
        inner = dict if name in ("described", "passed") else str
        values = part.values() if isinstance(part, dict) else part
        if (
            name not in empty
            or type(part) is not type(empty[name])
            or not all(type(v) is inner for v in values)
        ):
            raise damaged(f"its part '{name}' is not one that ckptcheck writes")
    lock = LockFile(**table)
    if len(lock.paths) > MAX_PATHS:
        raise over_limit(source, "paths", MAX_PATHS)
    for name in (
        *lock.paths,
        *lock.unlisted,
        *filter(None, lock.models.values()),
    ):
        if not _is_sound(name.removesuffix("/")):
            raise damaged(f"'{name}' is not a path in the project")
    _unshare(lock.described)
    return lock


def _is_sound(name: str) -> bool:
    """Stand-ins are made at these paths, which must stay inside the temporary folder."""
    steps = name.partition("://")[2] if is_url(name) else name
    if not steps or steps != posixpath.normpath(steps) or steps.startswith("/") or {"\0", "\\"} & set(steps):
        return False
    return steps.split("/").count("..") <= (0 if is_url(name) else MAX_LEVELS_UP)


def _unshare(described: dict[str, dict[str, Any]]) -> None:
    for answers in described.values():
        for question, answer in answers.items():
            if isinstance(answer, dict) and "$same_as" in answer:
                try:
                    name, first = answer["$same_as"]
                    answers[question] = described[name][first]
                except (KeyError, TypeError, ValueError):
                    raise damaged("a description refers to one that is not there") from None
