"""A data-bin folder: `SPLIT.SRC-TGT.LANG.idx`, or `SPLIT.idx` for one language. Each language is a field."""

from __future__ import annotations

from ckptcheck.files.preprocess_log import read_log
from ckptcheck.frameworks.fairseq import DATA_NAME
from ckptcheck.records.dataset import Field, Shard
from ckptcheck.records.errors import Fault
from ckptcheck.records.findings import Log
from ckptcheck.records.source import Source


def find(source: Source, log: Log) -> list[Field]:
    folder = source if source.is_dir() else source.parent
    indexes = [child for child in folder.children() if child.name.endswith(".idx") and child.is_file()]
    if not source.is_dir():
        indexes = [index for index in indexes if source.name in (index.name, f"{index.name[:-4]}.bin")]
    if not indexes:
        return find(source.child("input0"), log) if source.child("input0").is_dir() else []
    from ckptcheck.datasets.indexed import read_shard

    shards: dict[str, list[Shard]] = {}
    for index in indexes:
        parts = DATA_NAME.fullmatch(index.name)
        if parts is None or ".align." in index.name:
            log.skip(index.path, "it holds no token ids")
            continue
        try:
            shard = read_shard(index, parts["split"])
        except Fault as fault:
            log.add(fault.finding)
        else:
            shards.setdefault(parts["language"] or "", []).append(shard)
    sizes = read_log(folder).sizes
    fields = []
    for language, found in shards.items():
        dictionary = folder.child(f"dict.{language}.txt" if language else "dict.txt")
        path = dictionary.path if dictionary.is_file() else None
        fields.append(Field(language or "tokens", tuple(found), path, sizes.get(language or "None")))
    return fields
