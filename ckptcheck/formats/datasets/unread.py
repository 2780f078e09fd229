"""Whether a file that gave no field may hold ids all the same."""

from __future__ import annotations

import re

from ckptcheck.files.text import text_in
from ckptcheck.formats.checkpoints.file_readers import read_file, reader_for
from ckptcheck.formats.datasets.lines import head_of
from ckptcheck.formats.datasets.search import Search
from ckptcheck.formats.datasets.tensors import is_model
from ckptcheck.formats.datasets.tensors import read as read_fields
from ckptcheck.formats.vocabularies import is_likely, read_vocabularies
from ckptcheck.formats.vocabularies.pickled_maps import is_pickle
from ckptcheck.formats.vocabularies.tokenizer import MAIN_FILES, SIDE_FILES
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source

# A config lists a few sizes among many other words; encoded data is mostly numbers in a row.
MIN_NUMBERED_SHARE = 0.4

# Media, what Python and macOS leave behind, and fairseq's word alignments.
_NO_IDS = re.compile(
    r"\.(jpe?g|png|gif|webp|bmp|tiff?|svg|pdf|wav|flac|mp3|ogg|mp4|mkv|webm|avi|pyc|DS_Store)$"
    r"|\.align\..+\.(idx|bin)$",
    re.I,
)
_WORD = re.compile(r"[^\s,;\[\]()\"']+")


def may_hold_ids(source: Source) -> bool:
    """True unless it is seen to be something else: prose, a picture, a vocabulary, weights or features."""
    if _NO_IDS.search(source.name) or not source.size():
        return False
    try:
        if _is_vocabulary(source):
            return False
        if source.read(0, 6) == b"\x93NUMPY":
            return _array_may_hold_ids(source)
        if reader_for(source) or is_pickle(source):
            return not _holds_weights(source)
    except (Fault, CannotCheck):
        return True
    text = text_in(head_of(source))
    return text is None or _is_mostly_numbers(text)


def _is_vocabulary(source: Source) -> bool:
    if source.name in (*MAIN_FILES, *SIDE_FILES):
        return True
    try:
        return is_likely(source.name) and bool(read_vocabularies(source))
    except CannotCheck:
        return False


def _array_may_hold_ids(source: Source) -> bool:
    from ckptcheck.formats.datasets.npy import MAX_HEADER_BYTES, read_header

    header = read_header(source.read(0, MAX_HEADER_BYTES), source)
    # Ragged rows are saved as objects, and a record may have a member of ids.
    return header.dtype.kind in "iuOV" or source.size() > header.end


def _holds_weights(source: Source) -> bool:
    saved = read_file(source)
    dtypes = {tensor.dtype for tensor in saved.tensors.values()}
    are_features = bool(dtypes) and all("float" in dtype for dtype in dtypes)
    return is_model(saved) or (are_features and not read_fields(source, Search(Log())))


def _is_mostly_numbers(text: str) -> bool:
    """Counts the whole numbers that stand next to another."""
    is_number = [False, *(word.removeprefix("-").isdecimal() for word in _WORD.findall(text)), False]
    words = range(1, len(is_number) - 1)
    in_runs = sum(is_number[at] and (is_number[at - 1] or is_number[at + 1]) for at in words)
    return in_runs > MIN_NUMBERED_SHARE * len(words)
