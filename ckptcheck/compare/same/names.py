"""What names add to the numbers: a choice between equal tensors, and signs that numbers went astray."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from ckptcheck.conventions.general import LEAF_SPELLINGS
from ckptcheck.records.sameness import LOSSES, TensorPair

# Real names have about ten parts, and the search for exchanged ones takes the square of their number.
MAX_EXCHANGED_PARTS = 16

_LAYER = re.compile(r"(?<![^._/])[0-9]{1,9}(?![^./])")


def template(name: str) -> str:
    """The name without its layer numbers."""
    return _LAYER.sub("\0", name)


def layers(name: str) -> tuple[int, ...]:
    return tuple(map(int, _LAYER.findall(name)))


def leaf(name: str) -> str:
    last = name.rpartition(".")[2]
    return LEAF_SPELLINGS.get(last, last)


class NameGuide:
    """Tells where a tensor is likely to have gone, from where its neighbours and its like went."""

    def __init__(self, pairs: Iterable[TensorPair]) -> None:
        self._known = [(pair.old[0], pair.new[0]) for pair in pairs if pair.is_one_to_one]

    @cached_property
    def _modules(self) -> dict[str, str]:
        return {old.rpartition(".")[0]: new.rpartition(".")[0] for old, new in self._known}

    @cached_property
    def _templates(self) -> dict[str, str]:
        return {template(old): template(new) for old, new in self._known if layers(old) == layers(new)}

    def likely(self, olds: Iterable[str], news: Iterable[str]) -> list[tuple[str, str]]:
        """Only those for which the names speak."""
        return _matched(olds, news, self._telling_keys())

    def closest(self, olds: Collection[str], news: Collection[str]) -> list[tuple[str, str]]:
        """As many as there can be, for tensors whose numbers are all alike."""
        if len(olds) == len(news) == 1:
            return list(zip(olds, news, strict=True))
        keys: tuple[_Key, ...] = (
            lambda name: (layers(name), *name.split(".")[-2:]),
            lambda name: tuple(name.split(".")[-2:]),
            lambda name: (layers(name), leaf(name)),
            leaf,
            lambda _name: None,
        )
        return _matched(olds, news, [*self._telling_keys(), *((key, key) for key in keys)])

    def _telling_keys(self) -> list[tuple[_Key, _Key]]:
        return [
            (str, str),
            (
                lambda old: (self._modules.get(old.rpartition(".")[0]), leaf(old)),
                lambda new: (new.rpartition(".")[0], leaf(new)),
            ),
            (
                lambda old: (self._templates.get(template(old)), layers(old)),
                lambda new: (template(new), layers(new)),
            ),
        ]


_Key = Callable[[str], Hashable]


def _matched(
    olds: Iterable[str], news: Iterable[str], keys: Sequence[tuple[_Key, _Key]]
) -> list[tuple[str, str]]:
    """By each pair of keys in turn. Names with one key meet in the order of their layers."""
    left_old, left_new = (dict.fromkeys(sorted(names, key=layers)) for names in (olds, news))
    found = []
    for old_key, new_key in keys:
        cells = defaultdict(list)
        for new in reversed(left_new):
            cells[new_key(new)].append(new)
        for old in list(left_old) if cells else ():
            if cell := cells.get(old_key(old)):
                found.append((old, cell.pop()))
                del left_old[old], left_new[found[-1][1]]
    return found


def misplaced(pairs: Sequence[TensorPair], old: Collection[str], new: Collection[str]) -> list[TensorPair]:
    """Those whose numbers are under a name that stands for another tensor."""
    kept = [pair for pair in pairs if pair.is_one_to_one and pair.how not in LOSSES and not pair.excuse]
    went = {pair.old[0]: pair.new[0] for pair in kept if pair.old != pair.new}
    if not went:
        return []
    astray = {*_under_taken_names(went, old, new), *_exchanged(went), *_out_of_order(kept)}
    return [pair for pair in kept if pair.old[0] in astray]


def _under_taken_names(went: dict[str, str], old: Collection[str], new: Collection[str]) -> set[str]:
    """Children of a Sequential that all shift along take each other's names, and are only renamed."""
    astray = {name for name, other in went.items() if name in new or other in old}
    for name in went.keys() - set(new):
        chain = [name]
        while went[chain[-1]] in went:
            chain.append(went[chain[-1]])
        if went[chain[-1]] not in old:
            astray.difference_update(chain)
    return astray


def _exchanged(went: dict[str, str]) -> Iterator[str]:
    """Through a renaming: q went to a name with k in it, and k to the same name with q."""
    crossings: dict[tuple[str, str], list[tuple[str, str]]] = {}
    templates = {template(name) for name in went}
    for name, other in went.items():
        forms = template(name), template(other)
        if forms not in crossings:
            ours, theirs = (set(form.split(".")[-MAX_EXCHANGED_PARTS:]) for form in forms)
            words = ((a, b) for a in ours - theirs for b in theirs - ours)
            crossings[forms] = [(a, b) for a, b in words if _with(forms[0], a, b) in templates]
        if any(went.get(_with(name, a, b)) == _with(other, b, a) for a, b in crossings[forms]):
            yield name


def _with(name: str, was: str, now: str) -> str:
    return ".".join(now if part == was else part for part in name.split("."))


def _out_of_order(pairs: Sequence[TensorPair]) -> Iterator[str]:
    """Through a renaming: layers that no longer follow each other as they did."""
    series = defaultdict(list)
    for pair in pairs:
        if not pair.is_by_name:
            old, new = pair.old[0], pair.new[0]
            series[template(old), template(new)].append((layers(old), layers(new), old))
    for members in series.values():
        members.sort()
        places = [place for _, place, _ in members]
        rising = sorted(places)
        # Some decoders count their levels from the other end.
        if len(places) < 3 or places != rising[::-1]:
            yield from (name for (_, place, name), due in zip(members, rising, strict=True) if place != due)
