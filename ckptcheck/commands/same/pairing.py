"""Pair the tensors of two checkpoints by their numbers. Each step sees what the earlier ones left.

Fingerprints propose, and every pair is then confirmed on all its values. Where only names or dtypes have
changed, that reads each file once.
"""

from __future__ import annotations

from collections.abc import Mapping

from ckptcheck.commands.same.sides import PairSearch, shared_keys
from ckptcheck.compare.same.names import NameGuide
from ckptcheck.formats.checkpoints import fingerprints
from ckptcheck.records.checkpoint import Tensor

_Twins = list[tuple[list[str], list[str]]]


def pair_by_numbers(old: Mapping[str, Tensor], new: Mapping[str, Tensor]) -> PairSearch:
    """What has the same numbers, in any layout. The rest is left in the search."""
    search = PairSearch(old, new)
    search.confirm([(name, name) for name in search.old.left if name in search.new.left])
    constants = [_pair_in_order(search, precision) for precision in search.precisions() if search.is_open]
    # A tensor of zeros fits many places, so it waits for the others to show where its module went.
    waiting = [{name for groups in constants for twins in groups for name in twins[at]} for at in (0, 1)]
    if search.is_open and (search.old.left.keys() - waiting[0] or search.new.left.keys() - waiting[1]):
        from ckptcheck.commands.same.layouts import pair_other_layouts

        pair_other_layouts(search)
    for groups in constants:
        _pair_twins(search, groups)
    return search


def _pair_in_order(search: PairSearch, precision: str) -> _Twins:
    """Returns the groups of tensors that have one value throughout, which it leaves unpaired."""
    heads = [
        {
            name: (tensor.elements, tuple(fingerprints.bits(fingerprints.head(tensor), precision).tolist()))
            for name, tensor in side.left.items()
        }
        for side in (search.old, search.new)
    ]
    sure, alike = [], []
    for (_, head), (olds, news) in shared_keys(*heads).items():
        if len(olds) == len(news) == 1 and len(set(head)) > 1:
            sure.append((olds[0], news[0]))
        else:
            alike.append((olds, news))
    search.confirm(sure)
    digests = []
    for at, side in enumerate((search.old, search.new)):
        names = (name for group in alike for name in group[at])
        found = side.read(
            lambda t, advance: fingerprints.digest(t, precision, advance), names, "reading values"
        )
        digests.append({name: (side.tensors[name].elements, digest) for name, digest in found.items()})
    groups = shared_keys(*digests)
    varied = [twins for (_, digest), twins in groups.items() if not digest.is_constant]
    search.confirm([(olds[0], news[0]) for olds, news in varied if len(olds) == len(news) == 1])
    _pair_twins(search, varied)
    return [twins for (_, digest), twins in groups.items() if digest.is_constant]


def _pair_twins(search: PairSearch, groups: _Twins) -> None:
    guide, chosen = NameGuide(search.pairs), []
    for olds, news in groups:
        chosen += guide.closest(
            [n for n in olds if n in search.old.left], [n for n in news if n in search.new.left]
        )
    search.confirm(chosen, is_by_name=True)
