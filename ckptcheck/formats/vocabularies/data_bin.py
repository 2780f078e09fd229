"""The names of the files in a data-bin, and the tokens that its dictionaries leave unsaid."""

from __future__ import annotations

import re

SPECIALS = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>"}
DICTIONARY_NAME = re.compile(r"dict(?:\.(?P<language>.+))?\.txt")
DATA_NAME = re.compile(r"(?P<split>.+?)(?:\.(?P<source>[^.-]+)-(?P<target>[^.]+)\.(?P<language>[^.]+))?\.idx")
FILLER = re.compile(r"madeupword\d{4,}")
