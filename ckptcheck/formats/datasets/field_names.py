"""Tell what a column, a dataset or a file of ids holds by the name that people give it."""

from __future__ import annotations

import re
from collections.abc import Collection

from ckptcheck.records.roles import ROLE_WORDS, WORD_ROLES, words

# The label that torch's losses skip, and the one that `datasets` gives to examples that have none.
IGNORE_INDEX = -100
NO_LABEL = -1

_SPLIT = r"(?<![a-z])(?:train(?:ing)?|valid(?:ation)?|val|dev|eval|test)(?![a-z])"
_VARYING = re.compile(rf"(?:{_SPLIT}|\d+)(?:[-_.]?(?:{_SPLIT}|\d+|of(?=-\d)))*", re.I)
_EXTENSION = re.compile(r"\.(npy|npz|bin|idx|pth?|pkl|pickle|safetensors|jsonl?|txt)(\.gz)?$")
_FILLING = {"id", "ids", "data", "all", "encoded", "tokenized", "padded", "seq", "seqs", "sequences", "shard"}
_TEXT = {"token", "tokens", "tok", "toks", "word", "words", "text", "sentence", "sentences", "captions"}
_SIDES = {
    **{word: role for word, role in ROLE_WORDS.items() if role in WORD_ROLES},
    **dict.fromkeys(("input", "inputs", "sources", "x", "prompt"), "source"),
    **dict.fromkeys(("output", "outputs", "targets", "y", "completion", "response"), "target"),
    **dict.fromkeys(("chosen", "rejected"), "tokens"),
}
_MEASURES = {
    *("mask", "masks", "len", "lens", "length", "lengths", "size", "sizes", "count", "counts", "num", "n"),
    *("offset", "offsets", "start", "starts", "end", "ends", "span", "spans", "weight", "weights"),
}
_POINTERS = {"ix", "idx", "index", "indices", "order", "orders", "reordering", "perm", "map", "mapping"}


def split_in(name: str) -> str:
    found = re.search(_SPLIT, name, re.I)
    return found[0].lower() if found else ""


def split_of_folder(name: str) -> str:
    """Only a folder that is named for nothing else: `dev` may be a split, but `dev-tools` is a project."""
    return split_in(name) if re.fullmatch(rf"(split=)?{_SPLIT}[-_]?(\d*|set|data)", name, re.I) else ""


def family(name: str) -> str:
    """A glob that the other splits and shards of the same field match too."""
    return _VARYING.sub("*", name)


def name_words(name: str) -> list[str]:
    return [word for word in words(family(_EXTENSION.sub("", name))) if word not in _FILLING]


def is_measure(name: str) -> bool:
    """Masks, lengths and offsets are numbers about the ids."""
    return not _MEASURES.isdisjoint(name_words(name))


def may_be_text(name: str) -> bool:
    return not is_measure(name) and _POINTERS.isdisjoint(name_words(name))


def is_loss_target(name: str) -> bool:
    found = set(name_words(name))
    return (
        not found.isdisjoint(("label", "labels", "target", "targets", "tags", "y")) and "input" not in found
    )


def field_role(name: str, neighbours: Collection[str]) -> str:
    """One of the roles of `Embedding`, or "" where the name does not tell."""
    found = name_words(name)
    if not may_be_text(name):
        return ""
    if "segment" in found or found[-2:] in (["token", "type"], ["token", "types"], ["type"]):
        return "types" if name.endswith("ids") or "token" in found else ""
    if found[-1:] == ["position"] and name.endswith("ids"):
        return "positions"
    special = {ROLE_WORDS[word] for word in found if word in ROLE_WORDS} - set(WORD_ROLES)
    if special:
        return special.pop() if len(special) == 1 else ""
    # Beside a tokenizer's output, `word_ids` numbers the words of each sentence.
    if "word" in found and "input_ids" in neighbours:
        return ""
    if name.endswith(("input_ids", "token_ids")) or (found and _TEXT.union(_SIDES).issuperset(found)):
        return next((_SIDES[word] for word in found if word in _SIDES), "tokens")
    return ""
