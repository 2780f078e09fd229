"""Do the weights that a folder's loader passes over differ from those that it takes?"""

from __future__ import annotations

from collections.abc import Mapping

from ckptcheck.compare.values import OtherWeightsPassedOver
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.records.checkpoint import ITEM_BYTES, Checkpoint, Tensor, is_contiguous
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.locking import lockable
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source

# Without --values. Training moves nearly every value, so a few are enough to see it.
MAX_SAMPLED_TENSORS = 64
SAMPLE_BYTES = 1024

_Pairs = Mapping[str, tuple[Tensor, Tensor]]


def check_shadowed(checkpoint: Checkpoint, values: bool, log: Log) -> None:
    taken = checkpoint.companions.get("index", checkpoint.files[0])
    for file in checkpoint.shadowed:
        what = f"whether {file} holds the same weights as {taken.name}"
        if not (values or file.is_local):
            log.skip("file", what, "pass --values", matters=False)
            continue
        pairs = _pairs(checkpoint, file, log)
        differing = [name for name, (ours, theirs) in pairs.items() if ours.shape != theirs.shape]
        if differing := differing or (_all_that_moved(pairs) if values else _sampled(file, taken, pairs)):
            log.add(
                OtherWeightsPassedOver(
                    taken.path,
                    checkpoint.path,
                    taken.name,
                    file.name,
                    keys=tuple(differing),
                    severity="warning",
                )
            )
        elif pairs and values:
            log.check(f"{file} holds the same weights as {taken.name}")
        elif pairs:
            log.skip("file", what, "pass --values", matters=False)


def _pairs(checkpoint: Checkpoint, file: Source, log: Log) -> _Pairs:
    try:
        other = read_file(file, checkpoint.key).tensors
    except (Fault, CannotCheck, OSError) as obstacle:
        log.skip("file", f"{file}, which the loader passes over", str(obstacle), matters=False)
        return {}
    pairs = {name: (tensor, other[name]) for name, tensor in checkpoint.tensors.items() if name in other}
    if not pairs:
        log.skip(
            "file",
            f"{file}, which the loader passes over",
            "its tensors have other names; diff the two files",
            matters=False,
        )
    return pairs


def _all_that_moved(pairs: _Pairs) -> list[str]:
    from ckptcheck.formats.checkpoints.distances import comparable
    from ckptcheck.formats.checkpoints.scanning import distances

    found = distances({name: pair for name, pair in pairs.items() if comparable(*pair)})
    return [name for name, distance in found.items() if distance.moved]


def _sampled(file: Source, taken: Source, pairs: _Pairs) -> list[str]:
    return lockable("differs from")(lambda _file, _name: _seen_to_differ(pairs))(file, taken.name)


def _seen_to_differ(pairs: _Pairs) -> list[str]:
    names = [name for name, (ours, theirs) in pairs.items() if ours.dtype == theirs.dtype]
    # From the end, since a head is trained even where the rest is frozen.
    sampled = names[:: -(len(names) // MAX_SAMPLED_TENSORS + 1)][::-1]
    samples = {name: [_sample(tensor) for tensor in pairs[name]] for name in sampled}
    return [name for name, (ours, theirs) in samples.items() if ours and theirs and ours != theirs]


def _sample(tensor: Tensor) -> bytes | None:
    storage, width = tensor.storage, ITEM_BYTES.get(tensor.dtype)
    if not storage or not width or storage.big_endian or not is_contiguous(tensor):
        return None
    return storage.read(tensor.offset * width, min(SAMPLE_BYTES, tensor.elements * width))
