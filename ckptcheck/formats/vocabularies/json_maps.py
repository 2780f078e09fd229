"""JSON that maps tokens to ids or ids to tokens, or lists them; also nested in a larger file."""

from __future__ import annotations

import re

from ckptcheck.files.text import head_text, read_json
from ckptcheck.formats.vocabularies.maps import find_vocabularies
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

# Not `[PAD]`, which opens many a list of tokens.
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*["\[{\]])')


def is_json(source: Source) -> bool:
    """A damaged file of that name is no list of tokens."""
    return source.name.lower().endswith(".json") or bool(_JSON_START.match(head_text(source) or ""))


def read(source: Source) -> list[Vocabulary]:
    return find_vocabularies(read_json(source), source, "json") if is_json(source) else []
