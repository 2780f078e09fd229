"""A built model as a target, under the checkpoint's own names wherever its loader only renames."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ckptcheck.conventions.general import Conventions
from ckptcheck.records.checkpoint import ITEM_BYTES, ByteRange, Checkpoint, Tensor
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.loading import TrainedApart
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Loader, Model
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import listing
from ckptcheck.targets.interpreter import one_line
from ckptcheck.targets.model_answer import Arrival, ModelAnswer

# Tensors that were trained apart differ from their first values on.
SAMPLED_BYTES = 1 << 16


def built_target(base: Model, answer: ModelAnswer, checkpoint: Checkpoint | None) -> Model:
    """`base` with the probe's answer filled in. Ties are kept for a loader that needs only one of each."""
    stored = checkpoint.tensors if checkpoint else {}
    if answer.get("lenient"):
        name = answer.get("loader", "load_state_dict(strict=False)")
        base = replace(base, loader=Loader(name, stops_on_missing=False, stops_on_unexpected=False))
    arrivals = answer.get("arrivals", {})
    names, copies, converted = _sorted_out(arrivals)
    dropped = frozenset(answer.get("dropped", ()))
    taken = {*names.values(), *dropped}
    # A tensor that must wait for its own source cannot go by a name that means another in the checkpoint.
    names |= {n: f"{n} (of the model)" for n in answer["tensors"] if n not in names and n in taken}

    def named(group: Sequence[str]) -> tuple[str, ...]:
        return tuple(names.get(name, name) for name in group)

    consumed = {origin for name in converted for origin in arrivals[name][0]} - taken
    consumed.update(answer.get("unconverted", ()), answer.get("withheld", ()))
    made = {names.get(name, name): _tensor(arrivals[name][1]) for name in converted}
    tensors = {name: _tensor(entry) for name, entry in answer["tensors"].items()}
    for tie in answer["ties"]:
        # Sharing a storage, though an empty one, is what makes tensors tied.
        shared = ByteRange(Source(base.path), 0, 0)
        tensors.update({name: tensors[name]._replace(storage=shared) for name in tie if name in tensors})
    remarks = base.remarks
    if "untraced" in answer:
        why = f"its load_state_dict stopped on tensors without values ({one_line(answer['untraced'])})"
        remarks = (*remarks, Skipped("what the model itself repairs as it loads", why, "tensors"))
    return replace(
        base,
        tensors={names.get(name, name): tensor for name, tensor in tensors.items()},
        optional=frozenset(named([*answer.get("optional", ()), *copies])),
        ties=() if base.loader.stops_on_missing else tuple(map(named, answer["ties"])),
        dropped=dropped,
        tensors_after_load={n: t for n, t in stored.items() if n not in consumed} | made
        if made or consumed
        else None,
        stored_names={name: arrivals[name][0][0] for name in converted},
        settings=answer.get("settings", {}),
        parameters=None if answer["parameters"] is None else named(answer["parameters"]),
        remarks=remarks,
    )


def with_vocabularies(target: Model, found: Sequence[Vocabulary], conventions: Conventions | None) -> Model:
    """Rows cannot be followed through a loader that cuts or extends the embedding."""
    if conventions and target.tensors_after_load is not None and found:
        checkpoint = conventions.checkpoint
        tables = [name for embedding in conventions.embeddings() for name in embedding.axes]
        changed = [
            name for name in tables if target.tensors_after_load.get(name) is not checkpoint.tensors[name]
        ]
        if changed:
            skip = Skipped(
                "token order", f"{target.loader.name} reshapes {listing(changed)} as it loads", "token-order"
            )
            return replace(target, remarks=(*target.remarks, skip))
    return replace(target, vocabularies=tuple(found))


def trained_apart(answer: ModelAnswer, checkpoint: Checkpoint | None, where: str) -> Iterator[Fact]:
    """Tensors that the model ties, and that were trained apart."""
    if checkpoint is None:
        return
    groups = [[name for name in tie if name in checkpoint.tensors] for tie in answer["ties"]]
    apart = [names for names in groups if _differ([checkpoint.tensors[name] for name in names])]
    if apart:
        yield TrainedApart(
            checkpoint.path, where, apart[0], keys=tuple(name for names in apart for name in names)
        )


def _differ(tensors: Sequence[Tensor]) -> bool:
    if len({(t.shape, t.dtype, t.strides) for t in tensors}) > 1 or len({t.identity for t in tensors}) < 2:
        return False
    size = ITEM_BYTES.get(tensors[0].dtype, 0)
    length = min(tensors[0].elements * size, SAMPLED_BYTES)
    return len({t.storage.read(t.offset * size, length) for t in tensors if t.storage}) > 1


def _sorted_out(arrivals: Mapping[str, Arrival]) -> tuple[dict[str, str], list[str], list[str]]:
    """The stored name of each tensor that arrives as it is; further copies of those; and converted ones."""
    names = {name: name for name, (origins, change) in arrivals.items() if origins == [name] and not change}
    placed = set(names)
    for name, (origins, change) in arrivals.items():
        if not change and origins[0] not in placed:
            names[name] = origins[0]
            placed.add(origins[0])
    copies: list[str] = []
    converted: list[str] = []
    for name, (origins, change) in arrivals.items():
        if name not in names:
            (copies if not change or placed.issuperset(origins) else converted).append(name)
    return names, copies, converted


def _tensor(entry: Sequence[Any] | None) -> Tensor:
    return Tensor((), "", layout="lazy") if entry is None else Tensor(tuple(entry[0]), entry[1])
