"""One reader for each format. Each has `read(source) -> list[Vocabulary]`, empty for another format."""

from __future__ import annotations

import re
from importlib import import_module

from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.locking import lockable
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

# Tried in this order; the last takes any text.
READERS = ("gguf_tokens", "pickled_maps", "tokenizer", "json_maps", "fairseq_dictionary", "token_lines")

# A file that the user names is recognised by content. In a folder, only these are opened.
_LIKELY_NAME = re.compile(
    r"^dict(\..+)?\.txt$|^meta\.pkl$|\.tiktoken$|^(labels?|classes)\.txt$|"
    r"^(?!.*\.(py|sh|md|log|np[yz]|idx|bin|bak|orig|ya?ml|h5|hdf5|jsonl|parquet|arrow)$)"
    r".*(vocab|word_?map|(word|token|tag|char|label)s?(2|_to_)i|stoi|itos|dictionary)",
    re.I,
)


def is_likely(name: str) -> bool:
    return bool(_LIKELY_NAME.search(name))


@lockable("vocabularies")
def read_file(source: Source) -> list[Vocabulary]:
    """The vocabularies in one file: usually one, and none where it is something else."""
    from ckptcheck.formats.checkpoints.bad_downloads import refuse_failed_download

    refuse_failed_download(source)
    for reader in READERS:
        found: list[Vocabulary] = import_module(f"{__name__}.{reader}").read(source)
        if found:
            return found
    return []


def find_in_folder(folder: Source) -> list[Vocabulary]:
    from ckptcheck.formats.vocabularies.tokenizer import MAIN_FILES, in_folder

    # A tokenizer is one vocabulary, however many files make it up.
    whole = in_folder(folder)
    files = [child for child in folder.children() if is_likely(child.name) and child.is_file()]
    if whole:
        return whole + [v for file in files if file.name not in MAIN_FILES for v in read_file(file)]
    # fairseq's sentence tasks keep their text in `input0`.
    if not files and folder.child("input0").is_dir():
        return find_in_folder(folder.child("input0"))
    return [vocabulary for file in files for vocabulary in read_file(file)]


def read_vocabularies(source: Source) -> list[Vocabulary]:
    """Those of a file or a folder, which must hold at least one."""
    found = find_in_folder(source) if source.is_dir() else read_file(source)
    if not found:
        raise CannotCheck(f"{source} holds no vocabulary in any format that ckptcheck reads")
    return found
