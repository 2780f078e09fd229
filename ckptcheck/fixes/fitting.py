"""Plan the rows of every tensor on a vocabulary: by token where those are known, else by position."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ckptcheck.compare.comparison import Comparison
from ckptcheck.compare.differences import SettingChanged, is_about_rows
from ckptcheck.compare.vocabularies import rows_needed
from ckptcheck.conventions.general import BANDED_OUTPUT, WEIGHT_NORM_ENDINGS
from ckptcheck.fixes.edits import ROWS_DROPPED, ROWS_UNTRAINED, Fitted, Plan
from ckptcheck.fixes.growth import growths, rows_by_table
from ckptcheck.fixes.rows import RowMap
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.findings import Skipped
from ckptcheck.records.options import FixOptions
from ckptcheck.records.vocabulary import Embedding, Pairing
from ckptcheck.records.wording import count, listing


class RowPlanner:
    def __init__(self, comparison: Comparison, options: FixOptions, plan: Plan) -> None:
        self._comparison, self._match = comparison, comparison.match
        # For each table that encoded data overruns, the rows that its ids need.
        self._rows_for_data = rows_by_table(
            growths(comparison.differences, self._match.conventions, options.fields)
        )
        self._options = options
        self._plan = plan
        self._claimed: dict[str, RowMap] = {}

    def fit(self) -> None:
        for pairing in self._comparison.pairings:
            self._fit_vocabulary(pairing)
        if self._options.by_position or self._match.globs or self._rows_for_data:
            for embedding in self._match.conventions.embeddings():
                if self._claimed.keys().isdisjoint(embedding.axes):
                    self._fit_size(embedding)
        for name, rows in self._rows_for_data.items():
            if name not in self._claimed:
                self._move(RowMap(self._plan.edits[name].shape[0], rows), {name: 0}, "id-out-of-range")
        self._tell_of_look_alikes()

    def _fit_vocabulary(self, pairing: Pairing) -> None:
        embedding, new, old = pairing
        axes = self._present(embedding.axes)
        now = max(rows_needed(pairing, self._match), new.size)
        rows = RowMap(embedding.rows, now, embedding.role, old, new)
        if not axes:
            return
        target = self._match.model
        is_size_free = self._match.conventions.allows_padding and not (target.tensors or target.settings)
        if (
            is_size_free
            and old
            and new.size < old.size
            and rows.moved
            and self._match.checkpoint.source.is_dir()
        ):
            # The copy's own config decides, and need not keep rows for a vocabulary that is gone.
            rows = RowMap(embedding.rows, new.size, embedding.role, old, new)
        if all(self._plan.edits[name].fresh for name in axes):
            for name, axis in axes.items():
                self._plan.edits[name] = self._plan.edits[name].following(rows, axis)._replace(rows=None)
            self._claimed |= dict.fromkeys(axes, rows)
            self._plan.fitted.append(Fitted(rows, tuple(axes), is_fresh=True))
        elif old is not None or (now != rows.was and self._options.by_position):
            self._move(rows, axes, "vocab-size" if now != rows.was else "vocab-order")
        elif new.size == rows.was < now:
            # The vocabulary fits as it is, and the model wants spare rows after it.
            self._move(RowMap(rows.was, now, embedding.role), axes, "vocab-size")

    def _fit_size(self, embedding: Embedding) -> None:
        """With no vocabulary to go by, only the target's tensors or its data give the size."""
        match, axes = self._match, self._present(embedding.axes)
        if needed := max((self._rows_for_data.get(name, 0) for name in axes), default=0):
            self._move(RowMap(embedding.rows, needed, embedding.role), axes, "id-out-of-range")
            return
        wanted = ((match.wanted(name), axis) for name, axis in axes.items())
        sizes = {t.shape[axis] for t, axis in wanted if t and t.layout != "lazy" and axis < len(t.shape)}
        if match.model.tensors is None:
            # A config that states the size.
            stated = (
                each
                for each in self._comparison.errors
                if isinstance(each, SettingChanged) and is_about_rows(each)
            )
            changes = (each.changes[0] for each in stated if not axes.keys().isdisjoint(each.keys))
            sizes = {change.now for change in changes if type(change.now) is int}
        if len(sizes) != 1 or embedding.rows in sizes:
            return
        rows = RowMap(embedding.rows, sizes.pop(), embedding.role)
        if all(self._plan.edits[name].fresh for name in axes):
            self._plan.fitted.append(Fitted(rows, tuple(axes), is_fresh=True))
        elif self._options.by_position and embedding.role != "positions":
            self._move(rows, axes, "vocab-size")

    def _present(self, axes: Mapping[str, int]) -> dict[str, int]:
        stored = {self._match.stored_name(name): axis for name, axis in axes.items()}
        return {name: axis for name, axis in stored.items() if name in self._plan.edits}

    def _move(self, rows: RowMap, named: Mapping[str, int], rule: str) -> None:
        plan = self._plan
        axes = self._with_ties(named)
        earlier = {self._claimed[name] for name in axes if name in self._claimed}
        if any(not rows.same_as(other) for other in earlier):
            obstacle = f"{listing(axes)} are tied, and the new vocabularies would give them different rows"
            plan.refuse(rule, obstacle, axes, "Build one vocabulary for both sides, as the checkpoint had")
            return
        self._claimed |= dict.fromkeys(axes, rows)
        plan.fitted.append(Fitted(rows, tuple(axes)))
        if not rows.changes_rows or earlier:
            return
        banded = [name for name, edit in plan.edits.items() if BANDED_OUTPUT.search(name) and not edit.fresh]
        if banded and rows.role in ("tokens", "target"):
            obstacle = f"{listing(banded, 2)} hold the output rows in bands, between which rows cannot move"
            plan.refuse(
                rule, obstacle, banded, "Keep the old vocabulary: ckptcheck reindex converts the data"
            )
        for name, axis in axes.items():
            edit = plan.edits[name].following(rows, axis, self._options.init)
            edit = edit._replace(directions=self._directions(name))
            plan.edits[name] = edit._replace(rows=None) if edit.fresh else edit
            if "transition" in name and plan.edits[name].shape[1 - axis : 2 - axis] == (rows.was,):
                plan.refuse(
                    rule, f"{name} has the ids on both of its axes, and only one can be moved", [name]
                )
        plan.tell(
            rule, _change(rows, list(axes)), axes, {ROWS_DROPPED: rows.dropped, ROWS_UNTRAINED: rows.added}
        )
        if not rows.follows_tokens:
            plan.skipped.append(order_gap(axes))

    def _directions(self, name: str) -> Tensor | None:
        for lengths, directions in (tuple(WEIGHT_NORM_ENDINGS), tuple(WEIGHT_NORM_ENDINGS.values())):
            if name.endswith(lengths):
                return self._match.checkpoint.tensors.get(name.removesuffix(lengths) + directions)
        return None

    def _with_ties(self, axes: Mapping[str, int]) -> dict[str, int]:
        tensors = self._match.checkpoint.tensors
        views = {tensors[name].identity: axis for name, axis in axes.items() if tensors[name].identity}
        shapes = {tensors[name].shape for name in axes}
        alike = (name for name in self._plan.edits if tensors[name].shape in shapes)
        return {**axes, **{n: views[tensors[n].identity] for n in alike if tensors[n].identity in views}}

    def _tell_of_look_alikes(self) -> None:
        """Names told which tensors follow a vocabulary. Say which others might, going by their size."""
        sizes = {each.rows.was for each in self._plan.fitted if each.rows.changes_rows and not each.is_fresh}
        if not sizes or self._match.model.bindings:
            return
        known = {name for embedding in self._match.conventions.embeddings() for name in embedding.axes}
        known |= self._claimed.keys()
        for size in sorted(sizes):
            names = [
                n for n, e in self._plan.edits.items() if size in e.shape and n not in known and not e.fresh
            ]
            if names:
                why = f"it has a dimension of {size} too; a model spec can make it follow the vocabulary"
                self._plan.skipped.append(Skipped(listing(names), why, "copy"))


def _change(rows: RowMap, names: list[str]) -> str:
    sizes = f"from {rows.was} to {count(rows.now, 'row')}"
    if rows.new is None or rows.old is None:
        return f"resize {listing(names)} {sizes}, by position"
    resized = f", {sizes}" if rows.was != rows.now else ""
    moved = f", moving {rows.moved}" if rows.moved else ""
    return f"fit {listing(names)} to {rows.new.path}{resized}{moved}"


def order_gap(tensors: Iterable[str]) -> Skipped:
    why = "rows were kept by position, which proves nothing about the tokens; pass --old-vocab"
    return Skipped(f"token order in {listing(tensors)}", why, "token-order")
