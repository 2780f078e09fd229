"""One reader for each format of encoded data. Each has `read(source, search) -> list[Field] | None`.

None says that the file is in another format, or holds something else than data.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from importlib import import_module

from ckptcheck.formats.checkpoints.bad_downloads import refuse_failed_download
from ckptcheck.formats.checkpoints.file_readers import reader_for
from ckptcheck.formats.datasets import fairseq_folder
from ckptcheck.formats.datasets.field_names import split_in, split_of_folder
from ckptcheck.formats.datasets.search import FoundFields, Search
from ckptcheck.formats.vocabularies.data_bin import DICTIONARY_NAME
from ckptcheck.records.dataset import Field
from ckptcheck.records.errors import Fault, broken, cause_of, dead_link
from ckptcheck.records.findings import Skipped
from ckptcheck.records.locking import lockable
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

MAX_FOLDER_DEPTH = 4

# The module that reads a format, how its files start, and the extensions that promise it.
READERS: dict[str, tuple[Callable[[bytes], bool], tuple[str, ...]]] = {
    "npy": (lambda head: head.startswith(b"\x93NUMPY"), (".npy",)),
    "npz": (lambda head: head.startswith(b"PK") and b".npy" in head[:300], (".npz",)),
    "hdf5": (lambda head: b"\x89HDF\r\n\x1a\n" in (head[:8], head[512:520]), (".h5", ".hdf5", ".hdf")),
    "parquet": (lambda head: head.startswith(b"PAR1"), (".parquet", ".pq")),
    "arrow": (lambda head: head.startswith((b"ARROW1", b"\xff\xff\xff\xff")), (".arrow", ".feather")),
}
# A file that the user names is recognised by content. In a folder, only these are opened.
_LIKELY_NAME = re.compile(r"\.(npy|npz|h5|hdf5?|parquet|pq|arrow|feather|bin|pth?|(jsonl?|ndjson)(\.gz)?)$")
# These more often hold something else, so they are opened only where the name has a split in it.
_POSSIBLE_NAME = re.compile(r"\.(pkl|pickle|safetensors)$")
_NOT_DATA = re.compile(
    r"(^|[-_.])(model|weights|checkpoint|ckpt|optim|optimizer|scheduler|scaler|rng|args|config|tokenizer"
    r"|vocab|state|states|infos|histories)([-_.\d].*)?\.(bin|pth?|h5|json|pkl|safetensors)$"
)
# Code, prose, and what a data-bin keeps beside its ids.
_NEVER_DATA = re.compile(r".*\.(py|sh|md|ipynb)|preprocess\.log|dict(\..+)?\.txt")
_NUMBERED = re.compile(r"(.+-)(\d{5})(-of-(\d{5})\..+)")


def find_fields(
    source: Source, log: Log, dtype: str | None = None, named: Collection[str] = ()
) -> list[Field]:
    """The fields in a file or folder. A damaged shard is logged, and the others are still returned.

    Outside a data-bin, each file gives fields of its own. `named` are those that the user asked for.
    """
    search = Search(log, dtype, named)
    if source.is_dir():
        return list(_in_folder(source, search, "", MAX_FOLDER_DEPTH))
    return fairseq_folder.of_file(source, log) or _in_file(
        source, search, split_of_folder(source.parent.name)
    )


def _in_folder(folder: Source, search: Search, split: str, depth: int) -> Iterator[Field]:
    children = [child for child in folder.children() if not child.name.startswith((".", "__"))]
    names = {child.name for child in children}
    split = split_of_folder(folder.name) or split
    if "dataset_dict.json" in names or {"state.json", "dataset_info.json"} <= names:
        from ckptcheck.formats.datasets.saved_folder import listed_files

        for file, name in listed_files(folder, split, search.log):
            yield from _in_file(file, search, name, is_split_sure=True)
        return
    for field in fairseq_folder.find(folder, children, search.log):
        search.log.coverage.settle(*(shard.path for shard in field.shards))
        yield field
    if "input0" in names:
        return
    is_data_bin = any(map(DICTIONARY_NAME.fullmatch, names)) and any(name.endswith(".idx") for name in names)
    _mention_absent_shards(folder, names, search.log)
    for child in children:
        if child.is_dir() and depth:
            yield from _in_folder(child, search, split, depth - 1)
        elif child.is_dir():
            why = f"it lies more than {MAX_FOLDER_DEPTH} folders down; name it as a PATH"
            search.log.skip("data", child.path, why)
        elif not child.is_file():
            _not_a_file(child, search.log)
        elif not _is_indexed(child.name, names, is_data_bin) and not _NEVER_DATA.fullmatch(child.name):
            yield from _accounted_for(child, search, split)


def _accounted_for(file: Source, search: Search, split: str) -> list[Field]:
    """A file of a folder stays a gap, unless it gives fields or is seen to hold no ids."""
    coverage = search.log.coverage
    coverage.expect(
        file.path,
        Skipped(
            file.path,
            "ids there would go unchecked; name each as a PATH, or save it in a format that ckptcheck reads",
            "data",
        ),
    )
    is_likely = _LIKELY_NAME.search(file.name) or (_POSSIBLE_NAME.search(file.name) and split_in(file.name))
    fields = []
    if is_likely and not _NOT_DATA.search(file.name):
        fields = _in_file(file, search._replace(is_guess=True), split)
    if fields or (not coverage.is_settled(file.path) and _holds_no_ids(file)):
        coverage.settle(file.path)
    return fields


def _holds_no_ids(file: Source) -> bool:
    try:
        return bool(_NOT_DATA.search(file.name)) or not holds_unknown_data(file)
    except OSError:
        return False


def _not_a_file(child: Source, log: Log) -> None:
    if child.is_local and os.path.islink(child.path):
        is_data = child.name.endswith(".idx") or _LIKELY_NAME.search(child.name) or split_in(child.name)
        is_needed = is_data or DICTIONARY_NAME.fullmatch(child.name)
        log.add(replace(dead_link(child).fact, severity="error" if is_needed else "warning"))


def _is_indexed(name: str, names: Collection[str], is_data_bin: bool) -> bool:
    if name.endswith(".bin"):
        return is_data_bin or f"{name[:-4]}.idx" in names
    return name.endswith(".idx")


@lockable("may hold ids")
def holds_unknown_data(source: Source) -> bool:
    """For a file that a search of its folder gave no field for: whether it holds ids, or may."""
    from ckptcheck.formats.datasets.unread import may_hold_ids

    head = source.read(0, 1024)
    if any(READERS[name][0](head) for name in ("hdf5", "parquet", "arrow")):
        aside = Log()
        return bool(find_fields(source, aside)) or aside.has_errors
    return may_hold_ids(source)


def _in_file(source: Source, search: Search, split: str, is_split_sure: bool = False) -> list[Field]:
    try:
        found = _read_aside(source, search.dtype, sorted(search.named), search.is_guess)
    except Fault as fault:
        search.log.add(fault.fact)
        return []
    except OSError as error:
        search.log.add(broken(source, f"could not be read: {cause_of(error)}").fact)
        return []
    fields = found.fields
    search.log.take(found.remarks)
    search.log.coverage.settle(*found.passed_over)
    search.log.coverage.passed_over |= found.passed_over
    split = split if is_split_sure else split_in(source.name) or split
    return [replace(f, shards=tuple(replace(s, split=s.split or split) for s in f.shards)) for f in fields]


@lockable("data")
def _read_aside(source: Source, dtype: str | None, named: Collection[str], is_guess: bool) -> FoundFields:
    log = Log()
    fields = _read(source, Search(log, dtype, named, is_guess))
    return FoundFields(fields, [*log.facts, *log.skipped], log.coverage.passed_over)


def _read(source: Source, search: Search) -> list[Field]:
    if _LIKELY_NAME.search(source.name) and not source.name.endswith(".json"):
        refuse_failed_download(source)
    head = source.read(0, 1024)
    readers = [name for name, (recognises, _) in READERS.items() if recognises(head)]
    saver = reader_for(source)
    if not readers and saver in ("torch_zip", "torch_legacy"):
        readers = ["tensors"]
    elif source.name.endswith(".bin"):
        # Bare ids can start with any bytes, so only a long mark counts.
        readers = [name for name in readers if name != "arrow"] + ["headerless"]
    elif not readers and saver in ("plain_pickle", "safetensors_file"):
        readers = ["tensors"]
    else:
        # A file that is not what its extension promises is damaged.
        promised = [name for name, (_, endings) in READERS.items() if source.name.endswith(endings)]
        readers += ["jsonl", *promised, "headerless"]
    for name in readers:
        fields: list[Field] | None = import_module(f"{__name__}.{name}").read(source, search)
        if fields is not None:
            return fields
    return []


def _mention_absent_shards(folder: Source, names: Collection[str], log: Log) -> None:
    found: dict[tuple[str, str, int], set[int]] = {}
    for name in sorted(names):
        if (parts := _NUMBERED.fullmatch(name)) and _LIKELY_NAME.search(name) and not _NOT_DATA.search(name):
            found.setdefault((parts[1], parts[3], int(parts[4])), set()).add(int(parts[2]))
    for (front, back, total), numbers in found.items():
        start = int(total in numbers)
        if absent := [f"{front}{n:05}{back}" for n in range(start, start + total) if n not in numbers]:
            log.skip(
                "data", f"{listing(absent)} in {folder}", f"only {len(numbers)} of {total} shards are there"
            )
