"""The files that belong with a set of weights: its config, its optimizer state, a run's infos."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ckptcheck.files.suffixes import TORCH_SUFFIXES
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.formats.checkpoints.parts import read_table
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault, broken, dead_link
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Broken
from ckptcheck.records.findings import Skipped
from ckptcheck.records.locking import lockable
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

# `model.pth`, `model-best.pth`, `pytorch_model.bin`, `model.fp16.safetensors`, `G_model_5.pt`.
_MODEL_NAME = re.compile(r"(?P<front>|[^.]*[-_])model(?P<tag>|[-_][^.]*)\..+")
_LIBRARY_FRONTS = ("pytorch_", "diffusion_pytorch_", "adapter_")
_SHARD_TAG = re.compile(r"-\d{5}-of-\d{5,6}")
_TRAINER_FILES = {
    "trainer_state": "trainer_state.json",
    "training_args": "training_args.bin",
    "rng_state": "rng_state.pth",
}
_STATE_ROLES = ("optimizer", "scheduler", *_TRAINER_FILES)
_STEP_FOLDER = re.compile(r"checkpoint-\d+")


def beside_file(checkpoint: Checkpoint) -> Checkpoint:
    """For a file named directly. Only its name can show that its neighbours belong with it."""
    source = checkpoint.source
    if not _MODEL_NAME.fullmatch(source.name):
        return checkpoint
    try:
        files = {child.name: child for child in source.parent.children()}
    except (OSError, CannotCheck):
        return replace(
            checkpoint,
            remarks=(
                *checkpoint.remarks,
                Skipped(f"the files beside {source}", "its folder cannot be listed", "file"),
            ),
        )
    return with_companions(checkpoint, source.name, files)


def with_companions(checkpoint: Checkpoint, name: str, files: Mapping[str, Source]) -> Checkpoint:
    """`name` is that of the weights' own file among `files`."""
    named = _MODEL_NAME.fullmatch(name)
    front, tag = (named["front"], _SHARD_TAG.sub("", named["tag"])) if named else ("", "")
    is_adapter = front == "adapter_"
    front = "" if front in _LIBRARY_FRONTS else front
    wanted = dict(_wanted(front, tag, is_adapter, checkpoint.source.is_dir()))
    found = {role: files[n] for role, names in wanted.items() for n in reversed(names) if n in files}
    infos = [] if front else _infos_names(tag, files)
    remarks: list[Fact | Skipped] = []
    if len(infos) == 1:
        found["infos"] = files[infos[0]]
    elif infos:
        remarks.append(
            Skipped(listing(infos), f"several could belong with {name}; keep only its own beside it", "file")
        )
    checkpoint = replace(checkpoint, companions={**checkpoint.companions, **found})
    for role in ("infos", "adapter_config" if is_adapter else "config"):
        try:
            checkpoint = _with_settings(checkpoint, role) if role in found else checkpoint
        except Fault as fault:
            remarks.append(damage_beside(checkpoint, fault.fact))
    return replace(checkpoint, remarks=(*checkpoint.remarks, *remarks))


def check_state_files(checkpoint: Checkpoint) -> list[Source]:
    """Reads the companions that only a resume needs, and gives them. Damage to one is a fault."""
    held = checkpoint.companions
    if (
        "training_args" in held
        and "trainer_state" not in held
        and _STEP_FOLDER.fullmatch(checkpoint.source.name)
    ):
        raise broken(
            checkpoint.source, "lacks trainer_state.json, which is written last and which a resume needs"
        )
    files = [held[role] for role in _STATE_ROLES if role in held]
    for file in files:
        if not file.is_file():
            raise dead_link(file)
        _ = read_table(file) if file.name.endswith(".json") else read_file(file)
    if checkpoint.source.is_dir():
        from ckptcheck.formats.checkpoints.accelerate_state import check_further_state

        files += check_further_state(checkpoint.source)
    return files


def _wanted(front: str, tag: str, is_adapter: bool, in_folder: bool) -> Iterator[tuple[str, list[str]]]:
    """Each role, with the names that could fill it, best first."""
    if in_folder or not (front or tag):
        yield ("adapter_config", ["adapter_config.json"]) if is_adapter else ("config", ["config.json"])
        yield "generation_config", ["generation_config.json"]
        yield from ((role, [name]) for role, name in _TRAINER_FILES.items())
    for role, stems in (("optimizer", ("optimizer", "optim")), ("scheduler", ("scheduler", "lr_scheduler"))):
        yield role, [f"{front}{stem}{tag}{suffix}" for stem in stems for suffix in TORCH_SUFFIXES]


def _infos_names(tag: str, files: Mapping[str, Source]) -> list[str]:
    """`model-best.pth` goes with `infos_<id>-best.pkl`, and `model.pth` with one that has no such tag."""
    names = [name for name in files if name.startswith("infos") and name.endswith(f"{tag}.pkl")]
    if tag:
        return names
    tags = {"-best", *(found["tag"] for name in files if (found := _MODEL_NAME.fullmatch(name)))} - {""}
    return [name for name in names if not name.removesuffix(".pkl").endswith(tuple(tags))]


def _with_settings(checkpoint: Checkpoint, role: str) -> Checkpoint:
    source = checkpoint.companions[role]
    if role != "infos":
        # Settings inside the file are surely its own.
        table = read_table(source)
        return replace(checkpoint, settings=checkpoint.settings or table)
    held = _read_infos(source)
    settings, infos = checkpoint.settings or held.settings, held.saved["infos"]
    return replace(checkpoint, settings=settings, saved={**checkpoint.saved, "infos": infos})


@lockable("infos")
def _read_infos(source: Source) -> Checkpoint:
    from ckptcheck.formats.checkpoints.bad_downloads import refuse_failed_download
    from ckptcheck.formats.checkpoints.pickled import parse_leading
    from ckptcheck.formats.checkpoints.saved_settings import find_settings
    from ckptcheck.formats.pickles.values import members

    refuse_failed_download(source)
    infos = parse_leading(source, 1)[0].root
    return Checkpoint(
        source, "pickle", {}, settings=find_settings(members(infos) or {}), saved={"infos": infos}
    )


def damage_beside(checkpoint: Checkpoint, damage: Fact) -> Fact:
    """The weights of a file named directly can be loaded without their neighbours."""
    is_spare = isinstance(damage, Broken) and not checkpoint.source.is_dir()
    return replace(damage, severity="warning") if is_spare else damage
