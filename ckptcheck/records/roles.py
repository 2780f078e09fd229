"""What a table, a vocabulary or a field is for, told from the words of its name."""

from __future__ import annotations

import re

# Words in a tensor's, a vocabulary's or a field's name, and the role that they point to.
ROLE_WORDS = {
    **dict.fromkeys(("src", "source", "encoder", "enc"), "source"),
    **dict.fromkeys(("tgt", "trg", "target", "decoder", "dec"), "target"),
    **dict.fromkeys(("label", "labels", "class", "classes"), "labels"),
    **dict.fromkeys(("tag", "tags", "pos", "postag", "upos"), "pos"),
    **dict.fromkeys(("char", "chars", "character", "characters"), "char"),
}
WORD_ROLES = ("tokens", "source", "target")
# Tables that no vocabulary of the input indexes.
TOKENLESS_ROLES = ("positions", "types", "labels")


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def roles_in(name: str) -> set[str]:
    """The roles that the words of a vocabulary's or a field's name point to."""
    found = {ROLE_WORDS[word] for word in words(name) if word in ROLE_WORDS}
    # In `src_pos` the tags are the point, not the side.
    return found - set(WORD_ROLES) or found
