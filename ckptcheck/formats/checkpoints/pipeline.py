"""A diffusers pipeline: `model_index.json` lists the components, and each has a subfolder."""

from __future__ import annotations

from collections.abc import Mapping

from ckptcheck.formats.checkpoints import hub_folder
from ckptcheck.formats.checkpoints.parts import by_name, named_parts, read_table, side_by_side
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, broken
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing


def read(folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint | None:
    """All components as one set, each under its name; `key` picks one."""
    index = files.get("model_index.json")
    if index is None:
        return None
    table = read_table(index)
    # A component is a pair of library and class; one that is left out is a pair of nulls.
    names = [n for n, value in table.items() if type(value) is list and list(map(type, value)) == [str, str]]
    if key is not None and key not in names:
        raise CannotCheck(f"{folder} has no component '{key}'; it has {listing(names, 12)}")
    names = [key] if key else names
    found = side_by_side(_component, named_parts(index, names), index)
    parts = {name: part for name, part in zip(names, found, strict=True) if part is not None}
    if not parts:
        raise CannotCheck(f"{folder} has no weights in {listing(names) or 'any component'}")
    if key:
        return parts[key]
    remarks = [remark for part in parts.values() for remark in part.remarks]
    remarks += [
        Skipped(
            f"whether {listing(file.path for file in part.shadowed)} differs",
            f"pass --key {name}",
            "file",
            matters=False,
        )
        for name, part in parts.items()
        if part.shadowed
    ]
    return Checkpoint(
        folder,
        "diffusers",
        companions={"index": index},
        remarks=tuple(remarks),
        tensors={f"{name}.{n}": tensor for name, part in parts.items() for n, tensor in part.tensors.items()},
        files=tuple(file for part in parts.values() for file in part.files),
        settings={**table, **{name: part.settings for name, part in parts.items()}},
    )


def _component(folder: Source) -> Checkpoint | None:
    if not folder.is_dir():
        raise broken(folder, "is listed in model_index.json, and is not there", "Download or copy it again")
    files = by_name(folder)
    found = hub_folder.read(folder, files, None)
    # Schedulers, tokenizers and processors give their settings other names.
    if found is None and "config.json" in files and not any("token" in name for name in files):
        from ckptcheck.formats.checkpoints.foreign import refuse_foreign_folder

        refuse_foreign_folder(folder, files)
        raise broken(folder, "has a config.json and no weights", "Download or copy it again")
    return found
