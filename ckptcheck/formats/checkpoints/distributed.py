"""A `torch.distributed.checkpoint` folder.

`.metadata` is a pickle that gives each entry's chunks, and the range of a `.distcp` file that holds each.
Such a range is a whole `torch.save` archive: of one chunk, or of one value that is not a tensor.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from ckptcheck.files.zip_archive import read_members
from ckptcheck.formats.checkpoints.bad_downloads import refuse_failed_download
from ckptcheck.formats.checkpoints.parts import by_name, named_parts, require_all, side_by_side
from ckptcheck.formats.checkpoints.pickled import describe_tree, parse_checked, parse_leading
from ckptcheck.formats.checkpoints.torch_tensors import MALFORMED, TensorReader, as_shape
from ckptcheck.formats.checkpoints.torch_zip import find_storages, inner_members
from ckptcheck.formats.pickles.reader import MAX_PICKLE_BYTES
from ckptcheck.formats.pickles.values import attributes, class_name, mapping
from ckptcheck.records.checkpoint import Checkpoint, Piece, Shape, Tensor
from ckptcheck.records.errors import CannotCheck, broken, cut_short
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source
from ckptcheck.records.wording import count

MAX_PLAIN_ENTRIES = 4096
MAX_REMOTE_PLAIN_ENTRIES = 128
MAX_NESTING = 64

# A save without collectives has one for each rank.
_METADATA_NAME = re.compile(r"(__\d+)?\.metadata")
# Where Accelerate, and so the Trainer, puts such a folder.
_INNER_FOLDER = "pytorch_model_fsdp_0"


class _Place(NamedTuple):
    file: Source
    offset: int
    length: int
    # Whether an extension of the writer, such as compression, has changed the bytes.
    transformed: bool


class _Entry(NamedTuple):
    path: tuple[str | int, ...]
    # Empty for a value that is not a tensor.
    dtype: str
    shape: Shape
    # By corner: each chunk's shape and place.
    chunks: dict[Shape, tuple[Shape, _Place]]


def read(folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint | None:
    if _INNER_FOLDER in files and files[_INNER_FOLDER].is_dir():
        folder = files[_INNER_FOLDER]
        files = by_name(folder)
    indexes = [file for name, file in files.items() if _METADATA_NAME.fullmatch(name) and file.is_file()]
    if not indexes and any(name.endswith(".distcp") for name in files):
        advice = "Copy the folder again with its hidden files; if the save was cut off, use an earlier one"
        raise broken(folder, "has .distcp shards but lacks .metadata, which is written last", advice)
    if not indexes:
        return None
    indexes = [files[".metadata"]] if ".metadata" in files else indexes
    entries: dict[str, _Entry] = {}
    for index in indexes:
        for name, entry in _read_index(index).items():
            entries.setdefault(name, entry).chunks.update(entry.chunks)
    shards = _check_shards(indexes[0], entries)
    values, remarks = _plain_values(folder, entries)
    values |= {name: _tensor(indexes[0], name, entry) for name, entry in entries.items() if entry.dtype}
    try:
        root = _nested([(entry.path, values.get(name)) for name, entry in entries.items()])
    except MALFORMED:
        raise broken(indexes[0], "is damaged: its entries do not form a tree") from None
    checkpoint = describe_tree(folder, "torch-distributed", root, key)
    return replace(checkpoint, files=shards, remarks=remarks, companions={"index": indexes[0]})


def _read_index(index: Source) -> dict[str, _Entry]:
    refuse_failed_download(index)
    metadata = attributes(parse_leading(index, 1)[0].root)
    try:
        places = _places(index, metadata["storage_data"])
        paths = mapping(metadata.get("planner_data")) or {}
        return {
            name: _entry(name, node, paths.get(name), places)
            for name, node in metadata["state_dict_metadata"].items()
        }
    except MALFORMED:
        raise broken(index, "is damaged: it does not say where each of its entries is stored") from None


def _places(index: Source, storage_data: Any) -> dict[tuple[str, Shape], _Place]:
    records = [(attributes(chunk), attributes(place)) for chunk, place in storage_data.items()]
    names = sorted({place["relative_path"] for _, place in records})
    files = dict(zip(names, named_parts(index, names), strict=True))
    return {
        (chunk["fqn"], as_shape(chunk.get("offset") or ())): _Place(
            files[place["relative_path"]],
            operator.index(place["offset"]),
            operator.index(place["length"]),
            bool(place.get("transform_descriptors")),
        )
        for chunk, place in records
    }


def _entry(name: str, node: Any, path: Any, places: Mapping[tuple[str, Shape], _Place]) -> _Entry:
    # Only the path tells the wrapper's keys from the dots in a tensor's own name.
    path = path if type(path) is tuple and 0 < len(path) <= MAX_NESTING else (name,)
    if class_name(node).endswith("BytesStorageMetadata"):
        return _Entry(path, "", (), {(): ((), places[name, ()])})
    facts = attributes(node)
    properties = facts["properties"].state
    dtype = properties[0] if type(properties) is tuple else properties["dtype"]
    boxes = [
        (as_shape(chunk["offsets"]), as_shape(chunk["sizes"])) for chunk in map(attributes, facts["chunks"])
    ]
    chunks = {corner: (shape, places[name, corner]) for corner, shape in boxes if 0 not in shape}
    return _Entry(path, dtype.name, as_shape(facts["size"]), chunks)


def _check_shards(index: Source, entries: Mapping[str, _Entry]) -> tuple[Source, ...]:
    ends: dict[str, tuple[int, Source]] = {}
    for entry in entries.values():
        for _, (file, offset, length, _) in entry.chunks.values():
            ends[file.path] = (max(offset + length, ends.get(file.path, (0,))[0]), file)
    shards = tuple(ends[path][1] for path in sorted(ends))
    require_all(index, shards)
    for end, file in ends.values():
        if file.size() < end:
            refuse_failed_download(file)
            raise cut_short(file, end, file.size())
    return shards


def _tensor(index: Source, name: str, entry: _Entry) -> Tensor:
    for corner, (shape, _) in entry.chunks.items():
        same_rank = len(corner) == len(shape) == len(entry.shape)
        if not same_rank or any(a + n > most for a, n, most in zip(corner, shape, entry.shape, strict=True)):
            raise broken(index, f"is damaged: a chunk of {name} lies outside that tensor")
    held, needed = sum(math.prod(shape) for shape, _ in entry.chunks.values()), math.prod(entry.shape)
    if held < needed:
        raise broken(
            index, f"has chunks for {held} of the {needed} values of {name}; a rank's part is missing"
        )
    if any(place.transformed for _, place in entry.chunks.values()):
        return Tensor(entry.shape, entry.dtype, layout="compressed")
    pieces = tuple(
        Piece(corner, shape, cache(partial(_load_chunk, place, name, shape, entry.dtype)))
        for corner, (shape, place) in entry.chunks.items()
    )
    return Tensor(entry.shape, entry.dtype, layout="pieces", origin=pieces)


def _load(place: _Place) -> Any:
    """The saved object; a tensor comes as its description."""
    file = place.file
    members = inner_members(file, read_members(file, place.offset, place.length))
    found = parse_checked(file, members["data.pkl"].read_all(MAX_PICKLE_BYTES))
    tensor = TensorReader(file, find_storages(file, members, found)).tensor(found.root)
    return found.root if tensor is None else tensor._replace(origin=None)


def _load_chunk(place: _Place, name: str, shape: Shape, dtype: str) -> Tensor:
    tensor = _load(place)
    if type(tensor) is not Tensor or (tensor.shape, tensor.dtype) != (shape, dtype):
        raise broken(place.file, f"holds another chunk of {name} than .metadata says; they are of two saves")
    if tensor.layout != "dense":
        raise CannotCheck(f"{place.file} holds {name} as a {tensor.layout} tensor, whose values are not read")
    return tensor


def _plain_values(
    folder: Source, entries: Mapping[str, _Entry]
) -> tuple[dict[str, Any], tuple[Skipped, ...]]:
    """Steps, settings and the like. Loading unpickles them without restriction, so each is looked at."""
    places = {name: entry.chunks[()][1] for name, entry in entries.items() if not entry.dtype}
    most = MAX_PLAIN_ENTRIES if folder.is_local else MAX_REMOTE_PLAIN_ENTRIES
    readable = (name for name, place in places.items() if not place.transformed)
    names = sorted(readable, key=lambda name: name.count("."))[:most]
    values = dict(zip(names, side_by_side(lambda name: _load(places[name]), names, folder), strict=True))
    if len(values) == len(places):
        return values, ()
    rest = count(len(places) - len(values), "pickled entry", "pickled entries")
    return values, (
        Skipped(f"{rest} in {folder}", f"they are compressed, or past the limit of {most}", "file"),
    )


def _nested(leaves: Sequence[tuple[tuple[str | int, ...], Any]]) -> Any:
    """The object that was saved. A whole number in a path is a place in a list."""
    if leaves and not leaves[0][0]:
        return leaves[0][1]
    children: dict[str | int, list[tuple[tuple[str | int, ...], Any]]] = {}
    for path, value in leaves:
        children.setdefault(path[0], []).append((path[1:], value))
    if children and all(type(step) is int for step in children):
        return [_nested(children[step]) for step in sorted(children)]
    return {step: _nested(below) for step, below in children.items()}
