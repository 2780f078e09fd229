"""Bring what was saved beside the weights up to date: sizes, special ids, vocabularies and their paths.

A pickle's graph and a JSON document are edited alike, in place.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ckptcheck.config.setting_names import canonical, name_of
from ckptcheck.conventions.old_vocabularies import MAX_LEVELS_UP
from ckptcheck.files.paths import folders_up
from ckptcheck.fixes.edits import Fitted
from ckptcheck.fixes.rows import RowMap, counterparts
from ckptcheck.formats.model_config import is_model_config
from ckptcheck.formats.pickles.graph import Call
from ckptcheck.formats.pickles.values import attributes, class_name, mapping, members, plain, scalar, sequence
from ckptcheck.records.roles import WORD_ROLES, roles_in
from ckptcheck.records.settings import SettingChange
from ckptcheck.records.vocabulary import Vocabulary

MAX_DEPTH = 8
MAX_SEARCHED_ITEMS = 64

_COUNT = r"(^|_)(n|num|number|nb)_?{0}$|{0}_?(size|len|length|num|count)$"
_WORD_SIZE = re.compile(
    _COUNT.format(r"(vocab\w*|tokens?|words?|symbols|dict\w*|embeddings)") + "|vocab$|^(words|tokens)$"
)
_OTHER_SIZE = re.compile(
    _COUNT.format(r"(labels?|class(es)?|tags?|tagset|chars?|pos)") + "|^(labels|classes|tags)$"
)
_TYPES_SIZE = re.compile(r"^type_|" + _COUNT.format(r"(token_types?|segments?)"))
_NOT_SIZE = re.compile(r"max_|special")
_SPECIAL_ID = re.compile(
    r"(?:^|_)(pad|bos|eos|unk|sep|cls|mask|sos)(?:ding)?_(?:token_)?(?:id|idx|index)$|_token_ids?$"
    r"|suppress_tokens$|^bad_words_ids$"
)


class Slot(NamedTuple):
    """A place that holds a value."""

    path: tuple[str, ...]
    holder: Any
    key: Any

    @property
    def value(self) -> Any:
        return self.holder[self.key]

    def put(self, value: Any) -> None:
        if class_name(self.value).startswith("omegaconf.") and "_val" in attributes(self.value):
            self.value.state["_val"] = value
        else:
            self.holder[self.key] = value


def slots(root: Any, passed_over: Collection[int] = ()) -> Iterator[Slot]:
    """Each value in the dicts, objects and short lists under `root`, but for the nodes named by id."""
    waiting: list[tuple[tuple[str, ...], Any]] = [((), root)]
    seen = set(passed_over)
    while waiting:
        path, node = waiting.pop()
        if id(node) in seen or len(path) > MAX_DEPTH or class_name(node).startswith(("torch._", "numpy")):
            continue
        seen.add(id(node))
        holder, keys = _holder(node)
        for key in keys:
            slot = Slot((*path, key) if isinstance(key, str) else path, holder, key)
            if type(holder) is not tuple:
                yield slot
            # Whoever took the slot may have removed it.
            is_gone = isinstance(holder, Mapping) and key not in holder
            if not is_gone and type(slot.value) in (dict, list, tuple, Call):
                waiting.append((slot.path, slot.value))


def _holder(node: Any) -> tuple[Any, Sequence[Any]]:
    """What holds a node's values, and their keys. A long list is data, and holds no settings."""
    items = sequence(node)
    if items is None:
        entries = members(node) or {}
        return entries, list(entries)
    return items, range(len(items) if len(items) <= MAX_SEARCHED_ITEMS else 0)


class Updater:
    """`paths` are those at which the saved settings say that vocabularies were, seen from `folder`.

    `changes` are the target's own settings that the copy now follows.
    """

    def __init__(
        self, fitted: Sequence[Fitted], paths: Collection[str], folder: str, changes: Sequence[SettingChange]
    ) -> None:
        self._maps = maps = [each.rows for each in fitted]
        self._changes = changes
        self._changed = [m for m in maps if m.old and m.new and m.old.ids != m.new.ids]
        self._paths = paths
        self._folder = folder
        # The old vocabularies of which a saved copy was rewritten.
        self.rewritten: set[Vocabulary | None] = set()

    def update(self, root: Any, passed_over: Collection[int] = ()) -> list[str]:
        """Returns the names of the settings that changed."""
        if not self._changed and not self._changes and all(rows.was == rows.now for rows in self._maps):
            return []
        changed = (
            self._relabel(root) + self._name_padding(root)
            if type(root) is dict and is_model_config(root)
            else []
        )
        settled, done = set(changed), set[int]()
        for slot in slots(root, passed_over):
            if id(slot.holder) in done or id(slot.value) in done or not slot.path or slot.path[0] in settled:
                continue
            if self._rewrite_vocabulary(slot):
                done.add(id(slot.value))
                changed.append(slot.path[-1])
                continue
            value = scalar(slot.value)
            if change := next((c for c in self._changes if _is_setting(slot, c)), None):
                slot.put(change.now)
                changed.append(slot.path[-1])
                continue
            options = self._options(slot.path[-1].lower(), value) if type(value) in (int, str) else {}
            chosen = _choose(slot.path, options)
            if chosen is not None and options[chosen] != value:
                slot.put(options[chosen])
                changed.append(slot.path[-1])
        return list(dict.fromkeys(changed))

    def _relabel(self, config: dict[str, Any]) -> list[str]:
        """transformers counts a head's classes by `id2label`, and leaves that out where there are two."""
        rows = next((rows for rows in self._maps if rows.role == "labels"), None)
        if rows is None or (rows.new is None and rows.was == rows.now):
            return []
        # Rows that are kept by position keep their names.
        saved = config.get("id2label")
        known = rows.new.tokens if rows.new else {}
        if rows.new is None and isinstance(saved, dict):
            known = {row: name for row in range(rows.was) if isinstance(name := saved.get(str(row)), str)}
        names = [known.get(row, f"LABEL_{row}") for row in range(rows.now)]
        tables = {
            "id2label": {str(row): name for row, name in enumerate(names)},
            "label2id": {name: row for row, name in enumerate(names)},
        }
        self.rewritten.add(rows.old)
        changed = list(tables) if any(config.get(name) != table for name, table in tables.items()) else []
        config.update(tables)
        return changed

    def _name_padding(self, config: dict[str, Any]) -> list[str]:
        """Where the new tokenizer has a pad token and the old one had none."""
        for rows in self._changed:
            if rows.old and rows.new and "pad" in rows.new.specials.keys() - rows.old.specials.keys():
                is_unset = config.get("pad_token_id") is None and "vocab_size" in config
                config |= {"pad_token_id": rows.new.specials["pad"]} if is_unset else {}
                return ["pad_token_id"] * is_unset
        return []

    def _options(self, name: str, value: Any) -> dict[RowMap, Any]:
        """What the value becomes under each vocabulary that it may speak of."""
        if type(value) is str:
            return self._languages(value) if name.endswith("_lang") else self._moved_paths(value)
        if special := _SPECIAL_ID.search(name):
            return self._special_ids(special[1], value)
        if _TYPES_SIZE.search(name):
            return {rows: rows.now for rows in self._maps if rows.role == "types" and rows.was == value}
        if _NOT_SIZE.search(name):
            return {}
        return self._sizes(name, value)

    def _languages(self, language: str) -> dict[RowMap, str]:
        named = [rows for rows in self._changed if rows.old and rows.old.name == language]
        return {rows: rows.new.name for rows in named if rows.new and rows.new.name}

    def _moved_paths(self, path: str) -> dict[RowMap, str]:
        if path not in self._paths:
            return {}
        return {rows: moved for rows in self._changed if (moved := self._new_path(path, rows))}

    def _special_ids(self, purpose: str, old_id: int) -> dict[RowMap, Any]:
        """A negative id stands for no token."""
        if old_id < 0:
            return {}
        words = [rows for rows in self._maps if rows.role in WORD_ROLES and rows.new]
        return {rows: _new_id(old_id, purpose, rows) for rows in words}

    def _sizes(self, name: str, old_size: int) -> dict[RowMap, int]:
        counts_words, counts_others = _WORD_SIZE.search(name), _OTHER_SIZE.search(name)
        suited = [
            rows
            for rows in self._maps
            if (counts_words and rows.role != "labels") or (counts_others and rows.role not in WORD_ROLES)
        ]
        return {rows: size for rows in suited if (size := _new_size(old_size, rows)) is not None}

    def _new_path(self, saved: str, rows: RowMap) -> str | None:
        if rows.old is None or rows.new is None or "\0" in saved:
            return None
        homes = folders_up(self._folder, MAX_LEVELS_UP)
        places = {os.path.realpath(os.path.join(home, saved)) for home in (*homes, os.curdir)}
        is_gone = not any(map(os.path.exists, places))
        folders = (os.path.dirname(path) or os.curdir for path in (rows.old.path, rows.new.path))
        for was, now in ((rows.old.path, rows.new.path), tuple(folders)):
            if os.path.realpath(was) in places or (is_gone and _last_part(was) == _last_part(saved)):
                return os.path.abspath(now) if os.path.isabs(saved) else now
        # The old vocabulary was found elsewhere, and this is the one file of its kind that the settings name.
        ending = os.path.splitext(rows.new.path)[1]
        alike = [path for path in self._paths if ending and path.endswith(ending)]
        return rows.new.path if alike == [saved] and len(self._maps) == 1 else None

    def _rewrite_vocabulary(self, slot: Slot) -> bool:
        if type(slot.value) not in (dict, list, tuple, Call):
            return False
        options = {
            rows: table
            for rows in self._changed
            if rows.old and rows.new and (table := _in_same_form(slot.value, rows.old, rows.new)) is not None
        }
        chosen = _choose(slot.path, options)
        if chosen is None:
            return False
        entries = mapping(slot.value)
        if type(slot.value) is tuple:
            slot.put(tuple(options[chosen]))
        elif type(slot.value) is list:
            slot.value[:] = options[chosen]
        elif isinstance(entries, dict) and entries is mapping(slot.value):
            entries.clear()
            entries.update(options[chosen])
        else:
            return False
        self.rewritten.add(chosen.old)
        return True


def _is_setting(slot: Slot, change: SettingChange) -> bool:
    """`encoder.layers` is not `decoder.layers`, though both may have had the value."""
    if not isinstance(slot.key, str):
        return False
    own, wanted = name_of(slot.path), name_of(change.setting.split("."))
    is_named = canonical(own.word) == canonical(wanted.word) and set(wanted.scope) <= set(own.scope)
    is_joined = "_".join((*wanted.scope, wanted.word)) == own.word
    return (is_named or is_joined) and plain(slot.value) == change.was


def _choose(path: tuple[str, ...], options: Mapping[RowMap, Any]) -> RowMap | None:
    """Where two vocabularies would give different values, the setting's name must say which is meant."""
    roles = roles_in(" ".join(path))
    for suited in (list(options), [rows for rows in options if rows.role in roles]):
        if suited and all(options[rows] == options[suited[0]] for rows in suited):
            return suited[0]
    return None


def _new_size(value: int, rows: RowMap) -> int | None:
    if value == rows.was:
        return rows.now
    if rows.old and rows.new:
        return {len(rows.old.ids): len(rows.new.ids), rows.old.size: rows.new.size}.get(value)
    return None


def _new_id(value: int, purpose: str | None, rows: RowMap) -> int | None:
    """The new vocabulary's own id for that purpose, unless the setting had named another token on purpose."""
    old, new = rows.old, rows.new
    own = new.specials.get(purpose or "") if new else None
    if old is None or new is None or value not in old.tokens:
        return value if own is None else own
    followed = new.ids.get(old.tokens[value])
    if own is not None and (followed is None or old.specials.get(purpose or "") in (value, None)):
        return own
    return counterparts(old, new).get(value) if followed is None else followed


def _in_same_form(node: Any, old: Vocabulary, new: Vocabulary) -> Any:
    """The new vocabulary as a list or a map like `node`, if `node` holds the old one; else None."""
    entries = dict(enumerate(node)) if type(node) in (list, tuple) else mapping(node)
    if not entries or len(entries) < len(old.tokens):
        return None
    pairs = {scalar(key): scalar(value) for key, value in entries.items()}
    by_id = sorted(new.tokens.items())
    if all(pairs.get(token) == index for token, index in old.ids.items()):
        return dict(sorted(new.ids.items(), key=lambda entry: entry[1]))
    if len(pairs) == len(old.tokens) and all(pairs.get(str(i)) == token for i, token in old.tokens.items()):
        return {str(index): token for index, token in by_id}
    if len(pairs) != len(old.tokens) or any(pairs.get(i) != token for i, token in old.tokens.items()):
        return None
    if type(node) not in (list, tuple):
        return dict(by_id)
    return [token for _, token in by_id] if len(by_id) == new.size else None


def _last_part(path: str) -> str:
    return os.path.basename(os.path.normpath(path))
