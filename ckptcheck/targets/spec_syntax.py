"""What reading and writing a spec share: ranges in names, the digest of an order, and known keys."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any, TypeVar

from ckptcheck.files.locate import nearest
from ckptcheck.records.errors import CannotCheck, over_limit
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import listing

VERSION = 1
MAX_SPEC_TENSORS = 1_000_000
DIGEST = re.compile(r"(\d{1,18}):[0-9a-f]{16}")

_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")
_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")
_Entry = TypeVar("_Entry", bound=Hashable)


def expand(path: str, pattern: str, room: int) -> list[str]:
    """`layers.{0..2}.weight` names three tensors."""
    parts = _RANGE.split(pattern)
    ranges = [range(int(first), int(last) + 1) for first, last in zip(parts[1::3], parts[2::3], strict=True)]
    if not all(ranges):
        raise CannotCheck(f"{path}: {pattern} has a range that runs backwards")
    if math.prod(map(len, ranges)) > room:
        raise over_limit(path, "tensors", MAX_SPEC_TENSORS)
    texts = parts[::3]
    return [
        "".join(f"{text}{number}" for text, number in zip(texts, (*numbers, ""), strict=True))
        for numbers in itertools.product(*ranges)
    ]


def fold(entries: Mapping[str, _Entry]) -> dict[str, _Entry]:
    """The reverse: neighbouring indexes with equal entries become a range, innermost first."""
    rows = [(name.split("."), entry) for name, entry in entries.items()]
    for at in reversed(range(max((len(parts) for parts, _ in rows), default=0))):
        groups: dict[tuple[tuple[str, ...], bool, _Entry], list[str]] = {}
        for parts, entry in rows:
            is_index = at < len(parts) and bool(_INDEX.fullmatch(parts[at]))
            others = (*parts[:at], *parts[at + 1 :]) if is_index else tuple(parts)
            groups.setdefault((others, is_index, entry), []).extend(parts[at : at + 1])
        rows = [
            ([*others[:at], *run, *others[at:]], entry)
            for (others, is_index, entry), indexes in groups.items()
            for run in ([[run] for run in _runs(sorted(map(int, indexes)))] if is_index else [[]])
        ]
    return {".".join(parts): entry for parts, entry in rows}


def _runs(indexes: list[int]) -> Iterator[str]:
    for _, run in itertools.groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]):
        first, *rest = (index for _, index in run)
        yield f"{{{first}..{rest[-1]}}}" if rest else str(first)


def order_digest(vocabulary: Vocabulary, ids: int) -> str:
    """Of the first `ids` ids only, so that tokens appended later leave it as it is."""
    import hashlib
    import json

    pairs = sorted(
        (index, token)
        for token, index in vocabulary.ids.items()
        if index < ids and token not in vocabulary.fillers
    )
    return f"{ids}:{hashlib.sha256(json.dumps(pairs).encode()).hexdigest()[:16]}"


def check_keys(where: str, table: Mapping[Any, Any], types: Mapping[str, tuple[type, ...]]) -> None:
    """Refuse a key that is not in `types`, or whose value has another type."""
    for key, value in table.items():
        if key not in types:
            raise CannotCheck(f"{where} has the unknown key '{key}'; {choices(str(key), types)}")
        if value is not None and type(value) not in types[key]:
            raise CannotCheck(f"{where} needs {_TYPE_WORDS[types[key][0]]} for '{key}'")


def texts(where: str, values: Any) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise CannotCheck(f"{where} must be a list of names")
    return values


def choices(word: str, known: Collection[str]) -> str:
    meant = nearest(word, known)
    return f"write '{meant}'" if meant else f"the choices are {listing(known, 8) or 'none'}"


_TYPE_WORDS = {int: "a whole number", str: "text", bool: "true or false", list: "a list", dict: "a table"}
