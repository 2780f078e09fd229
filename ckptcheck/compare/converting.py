"""Find the layers that both sides have, and store in different ways.

Each side's parts are joined into the weights that its layers compute with, and those are paired by name. So
a conversion never rests on shapes alone, and it combines with renamings and with other conversions.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ckptcheck.compare.differences import Converted, ConvertedSize
from ckptcheck.compare.matching import Match, rematched
from ckptcheck.compare.renaming import find_renaming
from ckptcheck.compare.shapes import dimension_name
from ckptcheck.conventions.general import WEIGHT_PART
from ckptcheck.conversions import ADAPTERS, JOINERS, fused, lora, transpose
from ckptcheck.conversions.base import (
    PLAIN_FLOATS,
    BothSides,
    Compound,
    Conversion,
    Transfer,
    Weight,
    Weights,
    weights_of,
)
from ckptcheck.records.checkpoint import Tensor


def with_conversions(match: Match) -> Match:
    """The same match, where no conversion explains any of its misfits."""
    kept = {name: tensor for name, tensor in match.old.items() if name not in match.model.dropped}
    sides = BothSides(match.conventions, match.model, kept, match.new)
    met = [each for each in _met(_joined(kept, sides), _joined(match.new, sides)) if _is_free(each, match)]
    adapted = transpose.with_squares(_adapted(met, sides), sides)
    transfers = [each for each in adapted if _is_converted(each) and _has_numbers(each, match)]
    pairs = {
        each.old.name: each.new.name
        for each in adapted
        if not each.regroups and not (each.adaptation and _has_numbers(each, match))
    }
    is_respelled = any(WEIGHT_PART.search(name) and match.pairs.get(name) != pairs[name] for name in pairs)
    return rematched(match, pairs, transfers) if transfers or is_respelled else match


def conversion_differences(match: Match) -> Iterator[Converted]:
    causes: dict[object, tuple[dict[Conversion, None], list[Transfer]]] = {}
    for transfer in match.transfers:
        for conversion in transfer.conversions:
            conversions, transfers = causes.setdefault(
                (conversion.kind, _sizes(transfer, conversion)), ({}, [])
            )
            conversions[conversion] = None
            if not transfers or transfers[-1] is not transfer:
                transfers.append(transfer)
    path = match.checkpoint.path
    for conversions, transfers in causes.values():
        first = next(iter(conversions))
        names = [name for transfer in transfers for name in transfer.old.stored()]
        if first.kind == "merge" and is_renamed_by_peft(match):
            names += match.renamed
        if sizes := _sizes(transfers[0], first):
            dimension = dimension_name(*sizes, match.checkpoint, match.model)
            yield ConvertedSize(
                path, match, names, *sizes, dimension, list(conversions), transfers, keys=tuple(names)
            )
        else:
            yield Converted(path, match, names, list(conversions), transfers, keys=match.stored(names))


def is_renamed_by_peft(match: Match) -> bool:
    """Whether the LoRA layers that were left in are the one cause of all other names too."""
    is_merged = any(lora.MERGE in transfer.conversions for transfer in match.transfers)
    return is_merged and all(lora.plain_name(name) == other for name, other in match.renamed.items())


def _sizes(transfer: Transfer, conversion: Conversion) -> tuple[int, int] | None:
    adaptation = transfer.adaptation
    return adaptation.sizes if adaptation and adaptation.conversion == conversion else None


def _joined(tensors: Mapping[str, Tensor], sides: BothSides) -> Weights:
    weights = weights_of(tensors)
    for join in JOINERS:
        weights = join(weights, sides)
    return weights


def _met(old: Weights, new: Weights) -> Iterator[Transfer]:
    renamed = find_renaming(*({name: weight.tensor for name, weight in side.items()} for side in (old, new)))
    taken = set(renamed.values())
    for name, weight in old.items():
        other = renamed.get(name, name)
        if other in new and (name in renamed or name not in taken) and fused.are_alike(name, other):
            yield from _in_parts(weight, new[other])


def _in_parts(old: Weight, new: Weight) -> Iterator[Transfer]:
    """Where both sides store a weight the same way, its parts meet."""
    if isinstance(old, Compound) and isinstance(new, Compound) and type(old) is type(new):
        for role, part in old.parts.items():
            yield from _in_parts(part, new.parts[role])
    else:
        yield Transfer(old, new)


def _is_free(transfer: Transfer, match: Match) -> bool:
    """What `--allow` names is meant to differ."""
    return not (match.globs and any(map(match.allows, (*transfer.old.stored(), *transfer.new.stored()))))


def _adapted(transfers: Iterable[Transfer], sides: BothSides) -> list[Transfer]:
    adapted, resized = [], set[tuple[int, int]]()
    for transfer in transfers:
        old, new, _ = transfer
        if old.shape != new.shape and new.tensor.layout != "lazy" and (old.shape, new.shape) != ((1,), ()):
            found = (adapt(old, new, sides) for adapt in ADAPTERS)
            transfer = transfer._replace(adaptation=next(filter(None, found), None))
            if transfer.adaptation is None:
                resized |= _changes(transfer)
        adapted.append(transfer)
    # A size that changes in other tensors too is a setting of the model, and no way of storing a layer.
    return [
        each._replace(adaptation=None) if each.adaptation and _changes(each) & resized else each
        for each in adapted
    ]


def _changes(transfer: Transfer) -> set[tuple[int, int]]:
    was, now = transfer.old.shape, transfer.new.shape
    return {(a, b) for a, b in zip(was, now, strict=True) if a != b} if len(was) == len(now) else set()


def _is_converted(transfer: Transfer) -> bool:
    return transfer.adaptation is not None or (transfer.regroups and transfer.old.shape == transfer.new.shape)


def _has_numbers(transfer: Transfer, match: Match) -> bool:
    """Plain floats that lie in the file as they are, and that the loader has not converted already."""
    stored, wanted = transfer.old.stored(), transfer.new.stored().values()
    return all(tensor.dtype in ("", *PLAIN_FLOATS) for tensor in wanted) and all(
        tensor.dtype in PLAIN_FLOATS and tensor.elements and tensor is match.checkpoint.tensors.get(name)
        for name, tensor in stored.items()
    )
