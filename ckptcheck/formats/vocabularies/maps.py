"""Find maps between tokens and ids in a parsed document or a pickle's graph."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.formats.pickles.graph import Call
from ckptcheck.formats.pickles.values import class_name, mapping, members, raw_bytes, scalar, sequence
from ckptcheck.formats.vocabularies.malformed import malformed, quoted, refuse_bad_ids
from ckptcheck.records.facts.files import Flaw
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

MAX_DEPTH = 5
MAX_SEARCHED_ENTRIES = 256
MAX_SEARCHED_LIST = 8

_THING = r"(word|token|tok|tag|char|sym|symbol|label|piece|w|s|t|c)s?"
_ID = r"(i|id|ids|idx|ix|ind|index|indices)"
_DIRECTION = re.compile(
    rf"_?({_THING}(2|_?to_?|_){_ID}|{_ID}(2|_?to_?|_){_THING}|symbols|indices)"
    rf"|(?P<owner>[a-z]+)_((word|token)(2|_to_){_ID}|{_ID}(2|_to_)(word|token))",
    re.I,
)
_VOCABULARY_KEY = re.compile(
    r"vocab(?!.*(size|len|path|file))|word_?map|^dicts?$|dictionary|lexicon|alphabet", re.I
)
_SPECIAL_TOKEN = re.compile(r"[<\[_]*(pad|unk|bos|eos|sos|start|end|/?s)[>\]_]+|PAD|UNK|BOS|EOS|SOS", re.I)
_PURPOSES = {"s": "bos", "sos": "bos", "start": "bos", "/s": "eos", "end": "eos"}


def stem(source: Source) -> str:
    return source.name.rpartition(".")[0] or source.name


def find_specials(ids: Mapping[str, int]) -> dict[str, int]:
    specials: dict[str, int] = {}
    for token, index in ids.items():
        if 2 < len(token) < 10 and not token[0].islower() and _SPECIAL_TOKEN.fullmatch(token):
            word = token.strip("<>[]_").lower()
            specials.setdefault(_PURPOSES.get(word, word), index)
    return specials


def find_vocabularies(
    root: Any, source: Source, format_name: str, named_only: bool = False
) -> list[Vocabulary]:
    """`named_only` takes just those under a key that says so, for a file that is mainly something else."""
    found: list[tuple[tuple[str, ...], dict[str, int], list[Flaw]]] = []
    for path, ids in _maps(root, named_only, source.path if format_name == "json" else None):
        inverse = next((entry for entry in found if _are_one(entry[0], entry[1], path, ids)), None)
        if inverse is None:
            found.append((path, ids, _shared_ids(ids)))
        elif inverse[1] != ids:
            inverse[2].append(_disagreement(inverse[1], ids))
    return [
        Vocabulary(
            source.path,
            format_name,
            ids,
            max(ids.values()) + 1,
            name=_name(path) if len(found) > 1 or named_only else stem(source),
            specials=find_specials(ids),
            size_reason=_size_reason(ids),
            remarks=malformed(source.path, flaws, "warning"),
        )
        for path, ids, flaws in found
    ]


class DescribedEntry(dict[str, Any]):
    """An entry of a checkpoint as a lock gives it: its vocabularies stand apart, since it has no tokens."""

    vocabularies: list[Vocabulary]

    @classmethod
    def of(cls, rest: Any, vocabularies: list[Vocabulary]) -> DescribedEntry:
        entry = cls(members(rest) or {})
        entry.vocabularies = vocabularies
        return entry


def saved_under(name: str, value: Any, holder: Source) -> list[Vocabulary]:
    """The vocabularies in one entry of a checkpoint."""
    if isinstance(value, DescribedEntry):
        return value.vocabularies
    return [] if "optim" in name else find_vocabularies({name: value}, holder, "pickle", named_only=True)


def names_tokens(key: str, node: Any) -> bool:
    """Whether this is a list or table of words, by its key."""
    is_named = _VOCABULARY_KEY.search(key) or _DIRECTION.fullmatch(key)
    return bool(is_named) and "label" not in key and _as_ids(node, take_lists=True) is not None


def _maps(
    root: Any, named_only: bool, json_file: str | None
) -> Iterator[tuple[tuple[str, ...], dict[str, int]]]:
    waiting: deque[tuple[tuple[str, ...], Any]] = deque([((), root)])
    seen = set()
    while waiting:
        path, node = waiting.popleft()
        if id(node) in seen or class_name(node).startswith("torch."):
            continue
        seen.add(id(node))
        is_named = any(_VOCABULARY_KEY.search(part) or _DIRECTION.fullmatch(part) for part in path)
        is_whole_file = not named_only and all(part.isdigit() for part in path)
        # Under any other key, only a gapless numbering tells a vocabulary from a table of settings.
        ids = _as_ids(node, is_named or is_whole_file) if is_named or not named_only else None
        if json_file and not ids and type(node) is dict and (is_named or is_whole_file):
            refuse_bad_ids(json_file, node)
        if ids and (is_named or is_whole_file or _is_gapless(ids)) and not _is_frequencies(path, node, ids):
            yield path, ids
        elif not ids and len(path) < MAX_DEPTH:
            waiting.extend(((*path, name), child) for name, child in _children(node))


def _children(node: Any) -> list[tuple[str, Any]]:
    items = sequence(node)
    entries = (members(node) or {}) if items is None else dict(enumerate(items[: MAX_SEARCHED_LIST + 1]))
    if len(entries) > (MAX_SEARCHED_ENTRIES if items is None else MAX_SEARCHED_LIST):
        return []
    return [(str(key), child) for key, child in entries.items() if type(child) in (dict, list, tuple, Call)]


def _as_ids(node: Any, take_lists: bool) -> dict[str, int] | None:
    entries = mapping(node)
    if entries is None:
        items = sequence(node) if take_lists and type(node) not in (set, frozenset) else None
        entries = dict(enumerate(items or ()))
    if set(map(type, entries)) == {str} and set(map(type, entries.values())) == {int}:
        return dict(entries) if max(entries.values()) >= 0 else None
    ids: dict[str, int] = {}
    for key, value in entries.items():
        key, value = _atom(key), _atom(value)
        if type(key) is str and type(value) is int:
            ids[key] = value
        elif type(value) is str and (
            type(key) is int or (type(key) is str and key.isdecimal() and len(key) < 19)
        ):
            ids[value] = int(key)
        else:
            return None
    return ids if ids and max(ids.values()) >= 0 else None


def _atom(node: Any) -> Any:
    if type(node) in (str, int):
        return node
    value = scalar(node)
    raw = None if isinstance(value, str) else raw_bytes(value)
    return value if raw is None else raw.decode("utf-8", "backslashreplace")


def _is_gapless(ids: Mapping[str, int]) -> bool:
    numbers = set(ids.values())
    return len(numbers) == len(ids) > 3 and min(numbers) in (0, 1) and max(numbers) - min(numbers) < len(ids)


def _is_frequencies(path: tuple[str, ...], node: Any, ids: Mapping[str, int]) -> bool:
    """Or any other table of numbers: ids are mostly distinct, and leave few gaps."""
    if class_name(node).endswith("Counter") or (path and re.search(r"count|freq|special", path[-1], re.I)):
        return True
    return len(set(ids.values())) * 10 < len(ids) * 8 or max(ids.values()) > 4 * len(ids) + 4


def _are_one(
    path: tuple[str, ...], ids: dict[str, int], other_path: tuple[str, ...], other: dict[str, int]
) -> bool:
    """The two directions of one vocabulary stand side by side."""
    if path[:-1] != other_path[:-1]:
        return False
    if ids == other:
        return (
            _name(path) == _name(other_path)
            or bool((direction := _DIRECTION.fullmatch(other_path[-1])) and not direction["owner"])
            or "rev" in other_path[-1]
        )
    agreeing = sum(other.get(token) == index for token, index in ids.items())
    return _name(path) == _name(other_path) and agreeing * 2 > max(len(ids), len(other))


def _name(path: tuple[str, ...]) -> str:
    parts = [part for part in path if not part.isdigit()]
    if parts and (direction := _DIRECTION.fullmatch(parts[-1])):
        thing = re.search(r"tag|char|label", parts.pop(), re.I)
        parts += [direction["owner"]] if direction["owner"] else [thing[0]] if thing else []
    return ".".join(parts) or "vocab"


def _size_reason(ids: Mapping[str, int]) -> str:
    largest = max(ids.values())
    if largest + 1 == len(ids):
        return ""
    return f"{len(ids)} tokens with ids from {min(ids.values())} to {largest}"


def _shared_ids(ids: Mapping[str, int]) -> list[Flaw]:
    if len(set(ids.values())) == len(ids):
        return []
    # Special tokens often share an id on purpose.
    owners = Counter(index for token, index in ids.items() if not _SPECIAL_TOKEN.fullmatch(token))
    index = next((index for index, number in owners.items() if number > 1), None)
    if index is None:
        return []
    first, second = [quoted(token) for token, other in ids.items() if other == index][:2]
    effect = "they share one row, so the model cannot tell them apart"
    return [
        Flaw(None, f"gives {first} and {second} the same id {index}", effect, "Give each token its own id")
    ]


def _disagreement(ids: Mapping[str, int], other: Mapping[str, int]) -> Flaw:
    token = next(token for token in (*ids, *other) if ids.get(token) != other.get(token))
    what = f"holds the map in both directions, and they disagree on {quoted(token)}"
    return Flaw(
        None, what, "ids would decode to other tokens than they encode", "Rebuild one map from the other"
    )
