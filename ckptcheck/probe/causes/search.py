"""Change one setting at a time, and keep the change that brings the model nearest to the checkpoint."""

from __future__ import annotations

import math
import time
from collections import Counter
from typing import Any, Callable, Dict, Iterator, Mapping, NamedTuple, Sequence

from .misfit import Goal, Place, Shapes, sizes
from .settings import LiveSetting, changed, is_numbers

MAX_REBUILDS = 400
MAX_SECONDS = 15
MAX_GUESSES = 3
# Up to this many settings are tried one by one. More are first tried together, since most shape nothing.
MAX_TRIED_APART = 4
# A smaller fraction is a rate, and no ratio of widths.
LEAST_RATIO = 0.25

# New values, by each setting's place in the list.
Changes = Dict[int, Any]
# How a size may follow a setting, and the way back: a width, the side of a grid, and a divisor.
_LAWS: Sequence[tuple[Callable[[float], float], Callable[[float], float]]] = (
    (float, float),
    (lambda value: value * value, math.sqrt),
    (lambda value: 1 / value, lambda value: 1 / value),
)


class SearchOutcome(NamedTuple):
    changes: Changes
    # Settings that had to change for the model to be built, and whose value no shape shows.
    companions: list[int]
    # For a changed setting, the changes that would do as well in its place.
    rivals: dict[int, list[Changes]]
    # Settings that were seen to shape nothing.
    idle: list[int]
    settled: set[Place]
    left: set[Place]


class SettingSearch:
    """`built` has the shapes of the script's own model. `build` makes it from the settings."""

    def __init__(
        self, settings: Sequence[LiveSetting], build: Callable[[], Shapes], built: Shapes, goal: Goal
    ) -> None:
        self._settings, self._build, self._built, self._goal = settings, build, built, goal
        self._deadline = time.monotonic() + MAX_SECONDS
        self._tried: dict[str, Shapes | None] = {}
        self._altered: set[str] = set()
        self._idle: list[int] = []

    def run(self, saved: Mapping[str, Any]) -> SearchOutcome | None:
        """`saved` has the checkpoint's own settings, by their last names."""
        plain = self._shapes({})
        if plain is None:
            return None
        # What the script did to its model after the constructor is not ours to explain.
        self._altered = {name for name in {*plain, *self._built} if plain.get(name) != self._built.get(name)}
        self._tried.clear()
        every = range(len(self._settings))
        active = self._active([at for at in every if _nudged(self._settings[at].value) is not None])
        changes: Changes = {}
        rivals: dict[int, list[Changes]] = {}
        while self._cost(changes):
            steps = [*self._saved_steps(changes, saved, active), *self._steps(changes, active)]
            steps = [self._buildable(changes, step) for step in steps]
            costs = [self._cost({**changes, **step}) for step in steps]
            if min(costs, default=math.inf) >= self._cost(changes):
                break
            best, *others = (step for step, cost in zip(steps, costs) if cost == min(costs))
            rivals[next(iter(best))] = [step for step in others if step.keys().isdisjoint(best)]
            changes.update(best)
        return self._outcome(self._needed(changes), rivals)

    def _outcome(self, changes: Changes, rivals: dict[int, list[Changes]]) -> SearchOutcome | None:
        before, after = self._misfits({}), self._misfits(changes)
        if not changes or before is None or after is None:
            return None
        # A change that spoils a size which was right is a coincidence.
        had = self._built.keys() & self._goal.wanted.keys()
        if any(name in had for name, _ in after - before):
            return None
        companions = [at for at in changes if at in self._idle]
        shown = {at: value for at, value in changes.items() if at not in companions}
        spoiled = {name for name, _ in after - before}
        settled = {place for place in before - after if place[0] not in spoiled}
        return SearchOutcome(shown, companions, rivals, self._idle, settled, after) if shown else None

    def _shapes(self, changes: Changes) -> Shapes | None:
        """None where the model cannot be built so, or the bounds are reached."""
        key = repr(sorted(changes.items()))
        if key not in self._tried:
            if len(self._tried) >= MAX_REBUILDS or time.monotonic() > self._deadline:
                return None
            try:
                with changed([(self._settings[at], value) for at, value in changes.items()]):
                    shapes = self._build()
            except (Exception, SystemExit):
                self._tried[key] = None
            else:
                kept = {name: self._built[name] for name in self._altered if name in self._built}
                self._tried[key] = {**{n: s for n, s in shapes.items() if n not in self._altered}, **kept}
        return self._tried[key]

    def _misfits(self, changes: Changes) -> set[Place] | None:
        shapes = self._shapes(changes) if changes else self._built
        return None if shapes is None else self._goal.misfits(shapes, self._built)

    def _cost(self, changes: Changes) -> float:
        misfits = self._misfits(changes)
        return math.inf if misfits is None else self._goal.cost(misfits)

    def _value(self, changes: Changes, at: int) -> Any:
        value = changes.get(at, self._settings[at].value)
        return list(value) if is_numbers(value) else value

    def _active(self, group: list[int]) -> list[int]:
        """Those that move a shape."""
        if len(group) == 1 or len(group) > MAX_TRIED_APART:
            shapes = self._shapes({at: _nudged(self._value({}, at)) for at in group})
            if shapes is None and len(group) == 1 and type(self._value({}, group[0])) is int:
                # Twice as many heads may not divide the width.
                shapes = self._shapes({group[0]: 1}) if self._value({}, group[0]) > 1 else None
            if shapes is not None and self._goal.shown(shapes) == self._goal.shown(self._built):
                self._idle += group
                return []
        if len(group) <= 1:
            return group
        half = len(group) // 2
        return [*self._active(group[:half]), *self._active(group[half:])]

    def _saved_steps(
        self, changes: Changes, saved: Mapping[str, Any], active: list[int]
    ) -> Iterator[Changes]:
        for at, setting in enumerate(self._settings):
            name, value = setting.path[-1], self._value(changes, at)
            may_shape = at in active or value is None or isinstance(value, str)
            if may_shape and saved.get(name, value) != value:
                yield {at: saved[name]}

    def _steps(self, changes: Changes, active: list[int]) -> Iterator[Changes]:
        for at in active:
            value = self._value(changes, at)
            if isinstance(value, bool):
                yield {at: not value}
            elif isinstance(value, list):
                yield from self._list_steps(changes, at, value)
            elif isinstance(value, (int, float)):
                yield from self._number_steps(changes, value, lambda number, at=at: {at: number})

    def _list_steps(self, changes: Changes, at: int, values: list[Any]) -> Iterator[Changes]:
        for place, value in enumerate(values):
            yield from self._number_steps(
                changes, value, lambda number, i=place: {at: [*values[:i], number, *values[i + 1 :]]}
            )
        yield {at: [*values, values[-1]]}
        if values[1:]:
            yield {at: values[:-1]}

    def _number_steps(self, changes: Changes, value: Any, step: Callable[..., Changes]) -> Iterator[Changes]:
        """See which of the wrong sizes follow the number, and work out where it would make them right."""
        start = self._shapes(changes) if changes else self._built
        if start is None or _nudged(value) is None:
            return
        now, wanted = sizes(start), self._goal.sizes
        wrong = [place for place, size in now.items() if wanted.get(place, size) != size]
        votes: Counter[Any] = Counter()
        for other in (_nudged(value), value + 1, value - 1) if wrong else ():
            shapes = self._shapes({**changes, **step(other)})
            if shapes is not None:
                moved = sizes(shapes)
                lines = Counter(
                    (now[p], moved[p], wanted[p]) for p in wrong if moved.get(p, now[p]) != now[p]
                )
                for line, number in lines.items():
                    votes.update(dict.fromkeys(_solutions(value, other, *line), number))
                break
        yield from (step(number) for number, _ in votes.most_common(MAX_GUESSES))

    def _buildable(self, changes: Changes, step: Changes) -> Changes:
        """Constructors insist that the heads divide the width, so another width may need other heads."""
        ((at, new),) = step.items()
        old = self._value(changes, at)
        if self._shapes({**changes, **step}) is not None or not (type(old) is type(new) is int and old > 0):
            return step
        for other in range(len(self._settings)):
            count = self._value(changes, other)
            if other != at and type(count) is int and count > 1 and old % count == 0 and new % count:
                scaled = count * new // old if count * new % old == 0 else math.gcd(count, new)
                if self._shapes({**changes, **step, other: scaled}) is not None:
                    return {**step, other: scaled}
        return step

    def _needed(self, changes: Changes) -> Changes:
        for at in list(changes):
            without = {other: value for other, value in changes.items() if other != at}
            if self._cost(without) <= self._cost(changes):
                changes = without
        return changes


def _nudged(value: Any) -> Any:
    """Another value that the constructor is likely to take. Doubling keeps a width divisible."""
    if isinstance(value, bool):
        return not value
    if is_numbers(value):
        return [_nudged(each) or each for each in value]
    if type(value) is int and value >= 0:
        return 2 * value or 1
    return 2 * value if type(value) is float and LEAST_RATIO <= value < math.inf else None


def _solutions(value: Any, other: Any, size: int, moved: int, wanted: int) -> Iterator[Any]:
    """The values that give the `wanted` size, where `value` gives `size` and `other` gives `moved`."""
    for number, (there, back) in enumerate(_LAWS):
        try:
            solved = back(there(value) + (there(other) - there(value)) * (wanted - size) / (moved - size))
        except (ArithmeticError, ValueError):
            continue
        if solved < 0:
            continue
        if isinstance(value, float):
            yield round(solved, 4)
            return
        if abs(solved - round(solved)) < 1e-4 or not number:
            yield round(solved)
