"""A copy that is a folder: its weights, and the files beside them brought up to date."""

from __future__ import annotations

import filecmp
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.files.paths import is_within
from ckptcheck.fixes.edits import Edit, Plan
from ckptcheck.fixes.flat_writers import flat_file
from ckptcheck.fixes.formats import WRITABLE
from ckptcheck.fixes.sink import File, copied_file, of_bytes, plain_file
from ckptcheck.fixes.weights import Copy, flat_edits, metadata, optimizer_file, weights_file
from ckptcheck.formats.checkpoints.file_readers import is_torch_file, read_file
from ckptcheck.formats.checkpoints.folders import loose_files
from ckptcheck.formats.checkpoints.parts import SHARD_NAME, by_name, read_table
from ckptcheck.formats.checkpoints.pickled import parse_leading
from ckptcheck.formats.pickles.writer import dump
from ckptcheck.formats.vocabularies.pickled_maps import is_pickle
from ckptcheck.formats.vocabularies.tokenizer import MAIN_FILES, SIDE_FILES
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.facts.files import UnsafePickle
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import listing

# Other saves and exports of the same model, which would be stale beside the copy.
_OTHER_WEIGHTS = re.compile(
    r".*\.(onnx(_data)?|msgpack|ot|gguf|tflite|index(\.\w+)?\.json)|tf_model.*\.h5"
    r"|checkpoint-\d+|global_step\d+|onnx|openvino|coreml|original"
)
_JSON_ROLES = ("config", "adapter_config", "generation_config")


def folder_files(copy: Copy, format_name: str, shard_size: int | None) -> dict[str, File]:
    """By their paths within OUT."""
    checkpoint = copy.checkpoint
    files = (
        _carried(copy) if checkpoint.source.is_dir() and checkpoint.format in WRITABLE else _companions(copy)
    )
    if shard_size or "index" in checkpoint.companions:
        files |= _shards(copy, format_name, shard_size)
    else:
        files[_inner(copy, checkpoint.files[0])] = weights_file(copy, format_name)
    if any(each.kind == "merge" for transfer in copy.plan.transfers for each in transfer.conversions):
        # With it, transformers would take the folder for an adapter.
        files.pop("adapter_config.json", None)
    _update_settings(copy, files)
    _update_optimizer(copy, files)
    for rows, _, _ in copy.plan.fitted:
        if rows.new and rows.new.format != "labels":
            _replace_vocabulary(copy, rows.old, rows.new, files)
    return files


def _inner(copy: Copy, source: Source) -> str:
    return os.path.relpath(source.path, copy.checkpoint.folder.path)


def _companions(copy: Copy) -> dict[str, File]:
    """Of a file that was named directly."""
    own = [source for role, source in copy.checkpoint.companions.items() if role != "index"]
    if "config" in copy.checkpoint.companions:
        own += _tokenizer_files(copy.checkpoint.folder)
    return {source.name: carried_file(source) for source in own}


def _carried(copy: Copy) -> dict[str, File]:
    checkpoint = copy.checkpoint
    children = by_name(checkpoint.source)
    index = checkpoint.companions.get("index")
    own = {file.name for file in (*checkpoint.files, *([index] if index else []))}
    companions = {file.name for file in checkpoint.companions.values()}
    others = {file.name for file in loose_files(children)} | set(filter(_OTHER_WEIGHTS.fullmatch, children))
    # A vocabulary may be a torch file too.
    others -= own | companions | {name for name in others if "vocab" in name}
    if others:
        copy.plan.tell("stale-file", f"leave out {listing(sorted(others))}, which would not match the copy")
    kept = (child for name, child in children.items() if name not in own | others)
    return {_inner(copy, file): carried_file(file) for child in kept for file in files_below(child)}


def carried_file(source: Source) -> File:
    """A file that is copied as it is. It is never one that would run code when loaded."""
    try:
        if is_torch_file(source):
            read_file(source)
        elif is_pickle(source):
            parse_leading(source, 1)
    except Fault as fault:
        if isinstance(fault.fact, UnsafePickle):
            raise
    except CannotCheck:
        pass  # Not a file of torch's, such as any other zip.
    return copied_file(source)


def files_below(source: Source, above: frozenset[str] = frozenset()) -> Iterator[Source]:
    """But for hidden folders, such as .git, and links that lead back up."""
    if source.is_file():
        yield source
    elif source.is_dir() and not source.name.startswith("."):
        place = os.path.realpath(source.path)
        parent = os.path.realpath(source.parent.path)
        if place not in above and not is_within(parent, place):
            for child in source.children():
                yield from files_below(child, above | {place})


def _shards(copy: Copy, format_name: str, shard_size: int | None) -> dict[str, File]:
    edits, old_index = flat_edits(copy, format_name), copy.checkpoint.companions.get("index")
    table = read_table(old_index) if old_index and old_index.name.endswith(".json") else {}
    if shard_size:
        stem = _stem(copy)
        parts = _divided(edits, shard_size)
        shards = {f"{stem}-{n:05}-of-{len(parts):05}.safetensors": part for n, part in enumerate(parts, 1)}
        index_name = f"{stem}.safetensors.index.json"
    else:
        assert old_index is not None
        shards, index_name = _as_before(copy, edits), old_index.name
    totals = {"total_size": sum(edit.size for edit in edits.values())}
    facts = table["metadata"] if isinstance(table.get("metadata"), dict) else {}
    if type(facts.get("total_parameters")) is int:
        was = sum(tensor.elements for tensor in copy.checkpoint.tensors.values())
        now = sum(edit.elements for edit in copy.plan.edits.values())
        totals["total_parameters"] = facts["total_parameters"] + now - was
    places = {name: file for file, part in shards.items() for name in part}
    index = {**table, "metadata": facts | totals, "weight_map": dict(sorted(places.items()))}
    files = {
        name: flat_file(format_name, part, metadata(copy, format_name), copy.fitted)
        for name, part in shards.items()
    }
    return files | {index_name: _json_file(index)}


def _stem(copy: Copy) -> str:
    """The name under which the library that saved it looks for safetensors."""
    name = copy.checkpoint.files[0].name
    return "diffusion_pytorch_model" if name.startswith("diffusion_pytorch_model") else "model"


def _divided(edits: Mapping[str, Edit], most: int) -> list[dict[str, Edit]]:
    parts: list[dict[str, Edit]] = []
    size = 0
    for name, edit in edits.items():
        if not parts or size + edit.size > most:
            parts.append({})
            size = 0
        parts[-1][name] = edit
        size += edit.size
    return parts


def _as_before(copy: Copy, edits: Mapping[str, Edit]) -> dict[str, dict[str, Edit]]:
    """Each tensor stays in its shard, and a new one joins the last."""
    shards: dict[str, dict[str, Edit]] = {_inner(copy, file): {} for file in copy.checkpoint.files}
    homes = {file.path: _inner(copy, file) for file in copy.checkpoint.files}
    last = next(reversed(shards))
    for name, edit in edits.items():
        storage = edit.tensor.storage if edit.tensor else None
        shards[homes.get(storage.source.path, last) if storage else last][name] = edit
    parts = {name: part for name, part in shards.items() if part}
    named = [SHARD_NAME.fullmatch(name) for name in parts]
    if len(parts) == len(shards) or not all(named):
        return parts
    names = [
        f"{found[1]}-{n:05}-of-{len(parts):05}{found[4]}" for n, found in enumerate(filter(None, named), 1)
    ]
    return dict(zip(names, parts.values(), strict=True))


def _update_settings(copy: Copy, files: dict[str, File]) -> None:
    for role, source in copy.checkpoint.companions.items():
        if role in _JSON_ROLES:
            table = read_table(source)
            needed = copy.plan.settings if role == "config" else {}
            if copy.update_settings(table, source.name) or needed:
                files[source.name] = _json_file(table | needed)
        elif role == "infos":
            infos = parse_leading(source, 1)[0]
            if copy.update_settings(infos.root, source.name):
                files[source.name] = plain_file(of_bytes(dump(infos.root, infos.protocol)))


def _update_optimizer(copy: Copy, files: dict[str, File]) -> None:
    moments = [each for each in copy.moments if each.holder is not copy.checkpoint]
    if any(each.removed for each in moments):
        del files[moments[0].holder.source.name]
    elif moments:
        files[moments[0].holder.source.name] = optimizer_file(copy, moments)


def _replace_vocabulary(copy: Copy, old: Vocabulary | None, new: Vocabulary, files: dict[str, File]) -> None:
    checkpoint, source = copy.checkpoint, Source(new.path)
    holders = set(map(os.path.realpath, checkpoint.paths))
    own = _inner(copy, Source(old.path)) if old and os.path.realpath(old.path) not in holders else ""
    if new.name == "tokenizer" and source.name in MAIN_FILES:
        fresh = {file.name: file for file in _tokenizer_files(source.parent)}
    elif old and own in files:
        fresh = {own if old.format == new.format else source.name: source}
    else:
        return
    pairs = [(checkpoint.folder.child(name), file) for name, file in fresh.items()]
    if fresh.keys() <= files.keys() and all(
        filecmp.cmp(a.path, b.path, shallow=False) for a, b in pairs if a.is_file()
    ):
        return
    for name in (*MAIN_FILES, *SIDE_FILES, own) if new.name == "tokenizer" else (own,):
        files.pop(name, None)
    files |= {name: copied_file(file) for name, file in fresh.items()}
    copy.plan.tell("vocab-order", f"put {listing(file.path for file in fresh.values())} beside the weights")


def with_tokenizer_of(folder: Source, files: Mapping[str, File], plan: Plan) -> dict[str, File]:
    """An adapter that was saved with a tokenizer was trained with it, added tokens and template included."""
    own = {file.name: copied_file(file) for file in _tokenizer_files(folder)}
    if own.keys().isdisjoint(MAIN_FILES):
        return dict(files)
    plan.tell("vocab-order", f"put the tokenizer of {folder} beside the weights")
    stale = (*MAIN_FILES, *SIDE_FILES, "chat_template.jinja")
    return {name: file for name, file in files.items() if name not in stale} | own


def _tokenizer_files(folder: Source) -> list[Source]:
    files = map(folder.child, (*MAIN_FILES, *SIDE_FILES, "chat_template.jinja"))
    return [file for file in files if file.is_file()]


def _json_file(table: Any) -> File:
    return plain_file(of_bytes(json.dumps(table, indent=2).encode() + b"\n"))
