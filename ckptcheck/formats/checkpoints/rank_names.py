"""The names of files that several ranks saved together, and the tracker that names a run's latest save."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ckptcheck.formats.checkpoints.parts import MAX_PARTS, side_by_side
from ckptcheck.records.errors import broken, over_limit
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

TRACKER = "latest_checkpointed_iteration.txt"
MAX_TRACKER_BYTES = 64
WORLD_SIZE = re.compile(r"world_size_(\d{1,9})_rank_")
# fairseq puts these before `.pt`. The name without them is no file, so any part stands for the set.
FAIRSEQ_PART = re.compile(r"(.+-model_part-\d{1,9}(-shard\d{1,9})?|checkpoint.*-shard\d{1,9})\.pt")
# Under these, ranks hold different slices of each layer. Otherwise each has FSDP's shard, or a copy.
TENSOR_MARKS = ("-model_part-", "consolidated.")

_STATE = re.compile(r"optim|extra_state|sched|rng|random_state|scaler|sampler|^(data|training_args)\b")
_RANK = re.compile(
    r"(-model_part-|^consolidated\.|-shard|(?<![a-z])(?<!lora[-_])rank[-_]?)(\d{1,9})(?=[-_.])"
)


class RankSet(NamedTuple):
    """`pieces` is the text around the numbers, and `marks` the word before each."""

    pieces: tuple[str, ...]
    marks: tuple[str, ...]
    # For each file that is there, its numbers as they are spelled.
    members: dict[str, tuple[str, ...]]

    def sizes(self) -> list[int]:
        return [max(map(int, column)) + 1 for column in zip(*self.members.values(), strict=True)]

    def name_of(self, numbers: Sequence[int]) -> str:
        widths = [min(map(len, column)) for column in zip(*self.members.values(), strict=True)]
        digits = [str(number).zfill(width) for number, width in zip(numbers, widths, strict=True)]
        return "".join(piece + number for piece, number in zip(self.pieces, [*digits, ""], strict=True))


def rank_sets(names: Iterable[str]) -> list[RankSet]:
    sets: dict[tuple[str, ...], RankSet] = {}
    for name in names:
        parts = _RANK.split(name)
        marks, numbers = parts[1::3], parts[2::3]
        if marks:
            pieces = tuple(text + mark for text, mark in zip(parts[::3], [*marks, ""], strict=True))
            sets.setdefault(pieces, RankSet(pieces, tuple(marks), {})).members[name] = tuple(numbers)
    return [found for found in sets.values() if _is_of_ranks(found)]


def model_set(names: Iterable[str]) -> RankSet | None:
    """The one set of weights among these files. Beside others, such as a merged copy, there is a choice."""
    models = [name for name in names if not _STATE.search(name)]
    sets = rank_sets(models)
    return sets[0] if sets and len(sets[0].members) == len(models) else None


def is_one_save(names: Iterable[str]) -> bool:
    return model_set(names) is not None


def _is_of_ranks(found: RankSet) -> bool:
    """`rank_4.pt` and `rank_8.pt` are a sweep over a matrix rank, as they have no rank 0."""
    # A rank's number and its shard's go together, so such files form no grid.
    if sum(mark not in TENSOR_MARKS for mark in found.marks) > 1:
        return False
    name = next(iter(found.members))
    if WORLD_SIZE.search(name) or FAIRSEQ_PART.fullmatch(name) or found.marks[0] in TENSOR_MARKS:
        return True
    return "fsdp" in name or any(not any(map(int, numbers)) for numbers in found.members.values())


def grid(folder: Source, sizes: Sequence[int]) -> list[tuple[int, ...]]:
    if math.prod(sizes) > MAX_PARTS:
        raise over_limit(folder, "ranks", MAX_PARTS)
    return list(itertools.product(*map(range, sizes)))


def require_ranks(folder: Source, files: Mapping[str, Source]) -> None:
    """`files` has one for each rank, by its name within the folder."""
    present = side_by_side(lambda file: file.is_file(), files.values(), folder)
    if absent := [name for name, is_there in zip(files, present, strict=True) if not is_there]:
        advice = "Copy the missing files from the nodes that wrote them, or use an earlier checkpoint"
        raise broken(folder, f"was saved by {len(files)} ranks, and lacks {listing(absent)}", advice)


def tracked_folder(files: Mapping[str, Source]) -> Source | None:
    """The save that the tracker of Megatron or verl names, which is the one that a resume takes."""
    tracker = files.get(TRACKER)
    # With DeepSpeed, its own pointer decides.
    if tracker is None or not tracker.is_file() or "latest" in files:
        return None
    text = tracker.read(0, MAX_TRACKER_BYTES).decode("ascii", "replace").strip()
    advice = "Write the step of an intact save into it"
    if text == "release":
        names = [text]
    elif text.isdecimal():
        names = [f"iter_{int(text):07d}", f"global_step_{int(text)}"]
    else:
        raise broken(tracker, "holds neither a step nor 'release'", advice)
    found = next((files[name] for name in names if name in files and files[name].is_dir()), None)
    if found is None:
        raise broken(tracker, f"names the save {text}, which is not there", advice)
    return found
