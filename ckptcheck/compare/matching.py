"""Decide which tensor of the checkpoint meets which tensor of the model. All else starts from this."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING

from ckptcheck.compare.renaming import find_renaming
from ckptcheck.conventions.general import WEIGHT_NORM_ENDINGS, WEIGHT_PART, Conventions
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.model import Model

if TYPE_CHECKING:
    from ckptcheck.conversions.base import Transfer


@dataclass
class Match:
    conventions: Conventions
    model: Model
    # The checkpoint's tensors as the loader presents them, and the model's.
    old: Mapping[str, Tensor]
    new: Mapping[str, Tensor]
    # Old name to new name, for every tensor that has a partner, and for those whose name changes.
    pairs: dict[str, str] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    unexpected: list[str] = field(default_factory=list)
    # What the loader forgives.
    supplied: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    globs: Sequence[str] = ()
    # The weights that need a conversion. Their tensors are in none of the above.
    transfers: Sequence[Transfer] = ()

    @property
    def checkpoint(self) -> Checkpoint:
        return self.conventions.checkpoint

    @property
    def loads_nothing(self) -> bool:
        has_partners = self.pairs or self.transfers
        return not has_partners and (self.model.tensors is not None or not self.checkpoint.tensors)

    @property
    def may_need_conversion(self) -> bool:
        if self.model.loader.loads_adapter:
            return False
        is_unpaired = self.missing and self.unexpected
        is_wrapped = any(WEIGHT_PART.search(name) or "lora_" in name for name in self.unexpected)
        renames_parts = any("weight_" in name or "parametrizations" in name for name in self.renamed)
        is_lopsided = self.renamed and (self.missing or self.unexpected)
        return bool(self.reshaped or is_unpaired or is_wrapped or renames_parts or is_lopsided)

    def stored_name(self, name: str) -> str:
        """The checkpoint's own name for a tensor that the loader may have renamed."""
        return self.model.stored_names.get(name, name)

    def stored(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self.stored_name, names) if self.model.stored_names else names)

    def new_name(self, stored: str) -> str:
        """Renames that the loader makes by itself are left to it."""
        return self.renamed.get(self._after_load(stored), stored)

    def wanted(self, stored: str) -> Tensor | None:
        partner = self.pairs.get(self._after_load(stored))
        return None if partner is None else self.new[partner]

    def tie(self, stored: str) -> object:
        """Equal for tensors that the model ties. Where it is not known, it ties what the checkpoint does."""
        partner = self.pairs.get(self._after_load(stored))
        if partner is None:
            return self.checkpoint.tensors[stored].identity or stored
        group = next((tie for tie in self.model.ties if partner in tie), None)
        return group or self.new[partner].identity or partner

    def allows(self, name: str) -> bool:
        """Whether `--allow` names this tensor, by any name that it has."""
        loaded = self._after_load(name)
        names = (name, loaded, self.pairs.get(loaded, name))
        return any(names_any(glob, names) for glob in self.globs)

    def _after_load(self, stored: str) -> str:
        return stored if stored in self.old else self._names_after_load.get(stored, stored)

    @cached_property
    def _names_after_load(self) -> Mapping[str, str]:
        return {stored: loaded for loaded, stored in self.model.stored_names.items()}

    @cached_property
    def reinterpreted(self) -> list[str]:
        """The renamed tensors that are a part of a weight on one side, and all of it on the other."""
        if not (self.missing or self.unexpected):
            return []
        is_part = WEIGHT_PART.search
        return [name for name, other in self.renamed.items() if bool(is_part(name)) != bool(is_part(other))]

    @cached_property
    def reshaped(self) -> list[str]:
        """The old names of the pairs whose shapes keep them from loading."""
        old, new = self.old, self.new
        differing = (pair for pair in self.pairs.items() if old[pair[0]].shape != new[pair[1]].shape)
        return [name for name, other in differing if not _is_adapted(old[name], new[other])]


def match_tensors(conventions: Conventions, target: Model, globs: Sequence[str] = ()) -> Match:
    stored = (
        conventions.checkpoint.tensors if target.tensors_after_load is None else target.tensors_after_load
    )
    if target.tensors is None:
        return Match(conventions, target, stored, {}, globs=globs)
    new = target.tensors
    old = {name: t for name, t in stored.items() if name not in target.dropped} if target.dropped else stored
    accepted = _accepted_old_names(old, new)
    renamed = find_renaming(_without(old, accepted), _without(new, set(accepted.values())))
    match = Match(conventions, target, stored, new, renamed=renamed, globs=globs, pairs=renamed)
    if globs and all(map(match.allows, renamed)):
        # A new head that happens to have the old one's shape.
        match.renamed = renamed = {}
    taken = set(renamed.values())
    partners = {name: name for name in old if name in new and name not in taken}
    partners |= accepted
    partners |= renamed
    match.pairs = {name: partners[name] for name in old if name in partners}
    match.dropped = [name for name in stored if name in target.dropped]
    return _with_leftovers(match)


def rematched(match: Match, pairs: Mapping[str, str], transfers: Sequence[Transfer]) -> Match:
    """With these pairs and conversions, and those of its own pairs that they leave free."""
    used = {*pairs, *(name for transfer in transfers for name in transfer.old.stored())}
    filled = {*pairs.values(), *(name for transfer in transfers for name in transfer.new.stored())}
    partners = {
        name: other for name, other in match.pairs.items() if name not in used and other not in filled
    }
    partners |= pairs
    ordered = {name: partners[name] for name in match.old if name in partners}
    accepted = _accepted_old_names(match.old, match.new)
    renamed = {name: other for name, other in ordered.items() if other not in (name, accepted.get(name))}
    return _with_leftovers(replace(match, pairs=ordered, renamed=renamed, transfers=transfers))


def _with_leftovers(match: Match) -> Match:
    conventions, target = match.conventions, match.model
    used = {*match.pairs, *match.dropped, *(name for each in match.transfers for name in each.old.stored())}
    filled = {*match.pairs.values(), *conventions.checkpoint.opaque}
    filled.update(name for transfer in match.transfers for name in transfer.new.stored())
    match.supplied, match.missing = [], []
    filled.update(name for tie in target.ties if not filled.isdisjoint(tie) for name in tie)
    for name in (name for name in match.new if name not in filled):
        forgiven = name in target.optional or conventions.supplies(name)
        (match.supplied if forgiven else match.missing).append(name)
    match.unexpected = [] if target.partial else [name for name in match.old if name not in used]
    return match


def _is_adapted(old: Tensor, new: Tensor) -> bool:
    # torch loads a vector of one element into a scalar.
    return new.layout == "lazy" or (old.shape == (1,) and not new.shape)


def _accepted_old_names(old: Mapping[str, Tensor], new: Mapping[str, Tensor]) -> dict[str, str]:
    endings = tuple(WEIGHT_NORM_ENDINGS)
    candidates = (name for name in old if name.endswith(endings) and name not in new)
    modern = {
        name: name.removesuffix(ending) + replacement
        for name in candidates
        for ending, replacement in WEIGHT_NORM_ENDINGS.items()
        if name.endswith(ending)
    }
    return {name: other for name, other in modern.items() if other in new}


def _without(tensors: Mapping[str, Tensor], names: Mapping[str, str] | set[str]) -> Mapping[str, Tensor]:
    return {name: tensor for name, tensor in tensors.items() if name not in names} if names else tensors


def names_any(glob: str, names: Iterable[str]) -> bool:
    """Whether a glob of `--allow` matches one of them. A name with brackets in it matches itself too."""
    return any(name == glob or fnmatchcase(name, glob) for name in names)
