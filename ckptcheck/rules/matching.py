"""Decide which tensor of the checkpoint meets which tensor of the model. The other rules start from this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from ckptcheck.frameworks.general import WEIGHT_NORM_ENDINGS, Framework
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.target import Target
from ckptcheck.rules.renaming import find_renaming


@dataclass
class Match:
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

    def allows(self, name: str) -> bool:
        """Whether `--allow` names this tensor, by its name on either side."""
        names = (name, self.pairs.get(name, name))
        return any(each == glob or fnmatchcase(each, glob) for glob in self.globs for each in names)

    @cached_property
    def reshaped(self) -> list[str]:
        """The old names of the pairs whose shapes keep them from loading."""
        old, new = self.old, self.new
        differing = (pair for pair in self.pairs.items() if old[pair[0]].shape != new[pair[1]].shape)
        return [name for name, other in differing if not _is_adapted(old[name], new[other])]


def match_tensors(framework: Framework, target: Target, globs: Sequence[str]) -> Match:
    stored = framework.checkpoint.tensors if target.arrivals is None else target.arrivals
    if target.tensors is None:
        return Match(stored, {}, globs=globs)
    new = target.tensors
    old = {name: t for name, t in stored.items() if name not in target.dropped} if target.dropped else stored
    accepted = _accepted_old_names(old, new)
    renamed = find_renaming(_without(old, accepted), _without(new, set(accepted.values())))
    match = Match(stored, new, renamed=renamed, globs=globs, pairs=renamed)
    if globs and all(map(match.allows, renamed)):
        # A new head that happens to have the old one's shape.
        match.renamed = renamed = {}
    taken = set(renamed.values())
    partners = {name: name for name in old if name in new and name not in taken}
    partners |= accepted
    partners |= renamed
    match.pairs = {name: partners[name] for name in old if name in partners}
    filled = {*partners.values(), *framework.checkpoint.opaque}
    filled.update(name for tie in target.ties if not filled.isdisjoint(tie) for name in tie)
    for name in (name for name in new if name not in filled):
        forgiven = name in target.optional or framework.supplies(name)
        (match.supplied if forgiven else match.missing).append(name)
    match.dropped = [name for name in stored if name in target.dropped]
    match.unexpected = [] if target.partial else [name for name in old if name not in partners]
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
