"""Find the tensors that are on both sides under different names. Time is linear in the number of names.

Three passes, surest first: wrapper parts such as `module.`; numbered children that shifted; and then any
other edit, found by sorting the leftover names into ever smaller cells until one of each side remains.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ckptcheck.conventions.general import LEAF_SPELLINGS, WRAPPERS
from ckptcheck.records.checkpoint import Shape, Tensor

# Real names have about ten parts. Past this many, the rest is compared as one.
MAX_PARTS = 64

Parts = tuple[str, ...]
Shapes = dict[Parts, Shape]


class NameEdit(NamedTuple):
    """The parts that differ between two names, and how many equal parts stand before and after them."""

    old: Parts
    new: Parts
    before: int
    after: int


def edit_between(old: Parts, new: Parts) -> NameEdit:
    shortest = min(len(old), len(new))
    after = 0
    while after < shortest and old[-1 - after] == new[-1 - after]:
        after += 1
    before = 0
    while before < shortest - after and old[before] == new[before]:
        before += 1
    return NameEdit(old[before : len(old) - after], new[before : len(new) - after], before, after)


def find_renaming(old: Mapping[str, Tensor], new: Mapping[str, Tensor]) -> dict[str, str]:
    """Old name to new name, in the checkpoint's order. Where the choice is ambiguous there is no entry."""
    if old.keys() <= new.keys() or new.keys() <= old.keys():
        return {}
    if (renamed := _one_substitution(old, new)) is not None:
        return renamed
    old_names, new_names = _unwrapped(old), _unwrapped(new)
    pairs = {parts: parts for parts in old_names if parts in new_names}
    if len(pairs) < min(len(old_names), len(new_names)):
        old_shapes = {parts: old[name].shape for parts, name in old_names.items()}
        new_shapes = {parts: new[name].shape for parts, name in new_names.items()}
        shifted = _shifted(old_shapes, new_shapes)
        taken = set(shifted.values())
        pairs = {parts: parts for parts in pairs if parts not in taken} | shifted
        pairs |= _edited(old_shapes, new_shapes, pairs)
    named = ((name, new_names[pairs[parts]]) for parts, name in old_names.items() if parts in pairs)
    return {name: other for name, other in named if name != other}


def substitutions(renamed: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """For each pair of names, the dotted parts that went and those that came."""
    was = now = ""
    for name, other in renamed.items():
        if _substituted(name, was, now) != other:
            edit = edit_between(tuple(name.split(".")), tuple(other.split(".")))
            was, now = ".".join(edit.old), ".".join(edit.new)
        yield was, now


def _substituted(name: str, was: str, now: str) -> str:
    return f".{name}.".replace(f".{was}." if was else ".", f".{now}." if now else ".", 1)[1:-1]


def _one_substitution(old: Mapping[str, Tensor], new: Mapping[str, Tensor]) -> dict[str, str] | None:
    """The commonest case needs no search: one edit turns every name into the model's, shapes and all."""
    if len(old) != len(new) or not old.keys().isdisjoint(new):
        return None
    first = next(iter(old))
    was, now = next(substitutions({first: next(iter(new))}))
    renamed = {name: _substituted(name, was, now) for name in old}
    fits = set(renamed.values()) == new.keys() and all(
        old[a].shape == new[b].shape for a, b in renamed.items()
    )
    return renamed if fits and len(old) > 2 else None


def _unwrapped(names: Iterable[str]) -> dict[Parts, str]:
    found: dict[Parts, str] = {}
    for name in names:
        parts = whole = tuple(name.split(".", MAX_PARTS))
        if not WRAPPERS.keys().isdisjoint(parts):
            parts = (*(part for part in parts[:-1] if part not in WRAPPERS), parts[-1])
        if parts[-1] in LEAF_SPELLINGS:
            parts = (*parts[:-1], LEAF_SPELLINGS[parts[-1]])
        # Where two names would become one, the second stays apart under a part that no name has.
        found[parts if parts not in found else (".", *whole)] = name
    return found


def _shifted(old: Shapes, new: Shapes) -> dict[Parts, Parts]:
    """Children of a Sequential that kept their order while a layer without weights came or went."""
    old_lists, new_lists = _numbered_children(old, new), _numbered_children(new, old)
    moves: dict[Parts, dict[str, str]] = {}
    for parent, children in old_lists.items():
        others = new_lists.get(parent, {})
        if len(others) == len(children) and others.keys() != children.keys():
            order = list(zip(sorted(children, key=int), sorted(others, key=int), strict=True))
            if all(children[was] == others[now] for was, now in order):
                moves[parent] = dict(order)
    if not moves:
        return {}
    moved = {
        parts: tuple(moves.get(parts[:at], {}).get(part, part) for at, part in enumerate(parts))
        for parts in old
    }
    return {parts: other for parts, other in moved.items() if other != parts and other in new}


def _numbered_children(side: Shapes, other: Shapes) -> dict[Parts, dict[str, set[tuple[Parts, int]]]]:
    """For each parent that has an unmatched numbered child: what each of its children holds."""

    def numbered(parts: Parts) -> Iterator[int]:
        return (at for at, part in enumerate(parts) if part.isdecimal() and len(part) < 10)

    tops = {parts[0] for parts in other}
    unmatched = (parts for parts in side if parts not in other and (parts[0] in tops or parts[0].isdecimal()))
    parents = {parts[:at] for parts in unmatched for at in numbered(parts)}
    lists: dict[Parts, dict[str, set[tuple[Parts, int]]]] = {parent: defaultdict(set) for parent in parents}
    for parts, shape in side.items() if parents else ():
        for at in numbered(parts):
            if parts[:at] in parents:
                lists[parts[:at]][parts[at]].add((parts[at + 1 :], len(shape)))
    return lists


def _edited(old: Shapes, new: Shapes, matched: Mapping[Parts, Parts]) -> dict[Parts, Parts]:
    arrived = set(matched.values())
    old_left, new_left = [p for p in old if p not in matched], [p for p in new if p not in arrived]
    pairs = dict(_Search(old, new).by_ending(old_left, new_left, 1))
    groups: dict[tuple[Parts, Parts], list[tuple[Parts, NameEdit]]] = defaultdict(list)
    for parts, other in pairs.items():
        edit = edit_between(parts, other)
        groups[edit.old, edit.new].append((parts, edit))
    kept_modules = {parts[:at] for parts in matched for at in range(1, len(parts))}
    whole_modules = _whole_modules(pairs, old_left, new_left)

    def is_evident(group: list[tuple[Parts, NameEdit]]) -> bool:
        parts, edit = group[0]
        source, destination = (
            parts[: edit.before + len(edit.old)],
            pairs[parts][: edit.before + len(edit.new)],
        )
        # One layer fewer in the encoder and one more in the decoder is no move.
        if edit.old and edit.new and source in kept_modules and destination in kept_modules:
            return False
        same = sum(old[parts] == new[pairs[parts]] for parts, _ in group)
        if any(_keeps_module_name(parts, edit) for parts, edit in group):
            return same * 2 >= len(group) or not edit.old or not edit.new or len(group) > 2
        if edit.after == 0:
            return same == len(group) and len(edit.old) == len(edit.new) == 1
        return same == len(group) and all(parts[:-1] in whole_modules for parts, _ in group)

    return {parts: pairs[parts] for group in groups.values() if is_evident(group) for parts, _ in group}


def _keeps_module_name(parts: Parts, edit: NameEdit) -> bool:
    """Whether more than `weight` or `0.weight` speaks for the pair."""
    return any(not part.isdecimal() for part in parts[len(parts) - edit.after : -1])


def _whole_modules(pairs: Mapping[Parts, Parts], old_left: list[Parts], new_left: list[Parts]) -> set[Parts]:
    """The old modules whose tensors all go to one new module, and fill it."""
    old_sizes, new_sizes = Counter(p[:-1] for p in old_left), Counter(p[:-1] for p in new_left)
    links = Counter((parts[:-1], other[:-1]) for parts, other in pairs.items())
    return {was for (was, now), number in links.items() if number == old_sizes[was] == new_sizes[now]}


class _Search(NamedTuple):
    old: Shapes
    new: Shapes

    def by_ending(self, olds: list[Parts], news: list[Parts], depth: int) -> Iterator[tuple[Parts, Parts]]:
        cells, old_rest, new_rest = _split(olds, news, lambda p: p[-depth] if len(p) >= depth else None)
        for cell_olds, cell_news in cells:
            if len(cell_olds) == len(cell_news) == 1:
                yield cell_olds[0], cell_news[0]
            else:
                yield from self.by_ending(cell_olds, cell_news, depth + 1)
        if old_rest and new_rest:
            yield from self.by_start(old_rest, new_rest, 0)

    def by_start(self, olds: list[Parts], news: list[Parts], depth: int) -> Iterator[tuple[Parts, Parts]]:
        cells, old_rest, new_rest = _split(olds, news, lambda p: p[depth] if len(p) > depth else None)
        for cell_olds, cell_news in cells:
            yield from self.by_start(cell_olds, cell_news, depth + 1)
        if len(old_rest) == len(new_rest) == 1:
            yield old_rest[0], new_rest[0]
        elif old_rest and new_rest:
            cells, old_rest, new_rest = _split(old_rest, new_rest, lambda p: tuple(filter(str.isdecimal, p)))
            for cell in (*cells, (old_rest, new_rest)):
                yield from self.by_shape(*cell)

    def by_shape(self, olds: list[Parts], news: list[Parts]) -> Iterator[tuple[Parts, Parts]]:
        if len(olds) == len(news) == 1:
            yield olds[0], news[0]
            return
        cells, _, _ = _split(olds, news, self.old.get, self.new.get)
        yield from ((was[0], now[0]) for was, now in cells if len(was) == len(now) == 1)


_Key = Callable[[Parts], Hashable | None]


def _split(
    olds: list[Parts], news: list[Parts], key: _Key, new_key: _Key | None = None
) -> tuple[list[tuple[list[Parts], list[Parts]]], list[Parts], list[Parts]]:
    """The cells that have names of both sides, and each side's other names."""
    old_cells: dict[Hashable, list[Parts]] = defaultdict(list)
    new_cells: dict[Hashable, list[Parts]] = defaultdict(list)
    for parts in olds:
        old_cells[key(parts)].append(parts)
    for parts in news:
        new_cells[(new_key or key)(parts)].append(parts)
    shared = [value for value in old_cells if value is not None and value in new_cells]
    cells = [(old_cells.pop(value), new_cells.pop(value)) for value in shared]
    return cells, [p for c in old_cells.values() for p in c], [p for c in new_cells.values() for p in c]
