"""A folder as Hugging Face libraries save it: a model, a diffusers component or a PEFT adapter.

The loader takes the first of a fixed list of names that exists, and says nothing about the rest.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from ckptcheck.formats.checkpoints.companions import with_companions
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.formats.checkpoints.parts import SHARD_NAME, named_parts, read_table
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import Fault, broken, dead_link
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import OnlyAsVariant
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

# For each library, (stem, extension, whether an index) in the order that its loader tries them.
_ORDERS = (
    (
        ("model", "safetensors", False),
        ("model", "safetensors", True),
        ("pytorch_model", "bin", False),
        ("pytorch_model", "bin", True),
    ),
    (
        ("diffusion_pytorch_model", "safetensors", True),
        ("diffusion_pytorch_model", "safetensors", False),
        ("diffusion_pytorch_model", "bin", True),
        ("diffusion_pytorch_model", "bin", False),
    ),
    (("adapter_model", "safetensors", False), ("adapter_model", "bin", False)),
)
_VARIANT = re.compile(
    r"(?:model|(?:diffusion_)?pytorch_model)\.(?:(\w+)\.(?:safetensors|bin)|(?:safetensors|bin)\.index\.(\w+)\.json)"
)


def read(folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint | None:
    entries = entry_files(files)
    if not entries:
        _refuse_shards_without_index(folder, files)
        return None
    taken, *shadowed = _named_in_config(folder, files) or entries
    if not taken.is_file():
        raise dead_link(taken)
    checkpoint = read_file(taken, key)
    remarks = (*checkpoint.remarks, *_passed_over(folder, files, taken))
    checkpoint = replace(checkpoint, source=folder, shadowed=tuple(shadowed), remarks=remarks)
    return with_companions(checkpoint, taken.name, files)


def entry_files(files: Mapping[str, Source]) -> list[Source]:
    """The file that the loader takes, then those that it would take if that one were gone."""
    for variant in ("", *_variants(files)):
        for order in _ORDERS:
            names = [_file_name(*entry, variant) for entry in order]
            if found := [files[name] for name in names if name in files]:
                return found
    return []


def _file_name(stem: str, extension: str, is_index: bool, variant: str) -> str:
    *front, last = (stem, extension, "index", "json") if is_index else (stem, extension)
    return ".".join(filter(None, (*front, variant, last)))


def _variants(files: Mapping[str, Source]) -> list[str]:
    return sorted({found[1] or found[2] for name in files if (found := _VARIANT.fullmatch(name))})


def _named_in_config(folder: Source, files: Mapping[str, Source]) -> list[Source]:
    try:
        name = (
            read_table(files["config.json"]).get("transformers_weights") if "config.json" in files else None
        )
    except Fault:
        return []  # Reported when the companions are read.
    if not isinstance(name, str):
        return []
    named = named_parts(files["config.json"], [name])
    if not named[0].is_file():
        raise broken(folder, f"lacks {name}, which its config.json names as transformers_weights")
    return named


def _passed_over(folder: Source, files: Mapping[str, Source], taken: Source) -> list[Fact | Skipped]:
    remarks: list[Fact | Skipped] = []
    if variant := _VARIANT.fullmatch(taken.name):
        remarks.append(OnlyAsVariant(folder.path, variant[1] or variant[2], taken.path, severity="note"))
    others = [name for name in files if _VARIANT.fullmatch(name) or name.startswith("adapter_model.")]
    if others := [name for name in others if name != taken.name and not taken.name.startswith("adapter_")]:
        remarks.append(
            Skipped(
                f"{listing(others)} in {folder}",
                f"{taken.name} was taken; name another to check it",
                "file",
                matters=False,
            )
        )
    return remarks


def _refuse_shards_without_index(folder: Source, files: Mapping[str, Source]) -> None:
    shard = next((found for name in files if (found := SHARD_NAME.fullmatch(name))), None)
    if shard and shard[4] != ".gguf" and not any(".index." in name for name in files):
        raise broken(
            folder,
            f"has shards but lacks their index, {shard[1]}{shard[4]}.index.json",
            "Copy or save the folder again; the index is written last, so the save may have been interrupted",
        )
