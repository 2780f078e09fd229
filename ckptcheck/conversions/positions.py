"""A learned table of positions at another size: a line of them, or an image's grid."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from ckptcheck.conversions.base import Adaptation, BothSides, Conversion, Weight
from ckptcheck.conversions.formulas import Block, Formula, Values, at_once, widened
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.facts.edits import Loss
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.wording import count

_TABLE = re.compile(
    r"(?P<parent>(.*\.)?)(wpe|embed_positions|(?!rel)(\w+_)?pos(ition(al|s)?)?_?emb(ed|edding|eddings)?"
    r"(_table)?)(\.weight)?",
    re.I,
)
_CLASS_TOKEN = re.compile(r"(cls|class|dist|distillation)_(token|embedding)")
_REGISTERS = re.compile(r"(reg|register|storage)_tokens?")
_IMAGE_SIZE = re.compile(r"(image|img|input|crop)_(size|res\w*)|resolution")
_LENGTH = re.compile(r"max_\w*(position\w*|len|length)|n_positions|n_ctx|block_size|(context|seq)_len(gth)?")
_MAX_RESERVED_ROWS = 4
_INTERPOLATED = Loss("table interpolated", "tables interpolated")
_CUT = Loss("table cut short", "tables cut short")


def adapt(old: Weight, new: Weight, sides: BothSides) -> Adaptation | None:
    found = _TABLE.fullmatch(new.name) or _TABLE.fullmatch(old.name)
    if not found or len(old.shape) != len(new.shape) or 0 in (*old.shape, *new.shape):
        return None
    axes = [axis for axis, size in enumerate(old.shape) if size != new.shape[axis]]
    if len(old.shape) == 4:
        return _spatial(old, new, axes)
    was, now, width = old.shape[axes[0]], new.shape[axes[0]], old.shape[-1]
    is_table = len(axes) == 1 and axes[0] < len(old.shape) - 1 and was * width == math.prod(old.shape)
    # `pos` may as well stand for parts of speech.
    if not is_table or any(vocabulary.size == now for vocabulary in sides.model.vocabularies):
        return None
    parent, side = found["parent"], sides.new if found[0] == new.name else sides.old
    beside = {name.removeprefix(parent): tensor for name, tensor in side.items() if name.startswith(parent)}
    has_patches = any(_makes_patches(name, tensor, width) for name, tensor in beside.items())
    classes, registers = _tokens(beside, _CLASS_TOKEN, width), _tokens(beside, _REGISTERS, width)
    for extra in (classes + registers, classes, 0, 1) if has_patches or classes else ():
        before, after = (math.isqrt(max(rows - extra, 1)) for rows in (was, now))
        if (before**2 + extra, after**2 + extra) == (was, now):
            return _grid(new, before, after, extra)
    is_learned = sides.model.parameters is None or new.name in sides.model.parameters
    return _line(new, was, now, classes, sides) if is_learned and not has_patches else None


def _makes_patches(name: str, tensor: Tensor, width: int) -> bool:
    is_convolution = len(tensor.shape) > 3 and name.endswith("weight") and name.count(".") < 3
    return tensor.shape[:1] == (width,) and (is_convolution or "patch" in name)


def _tokens(beside: Mapping[str, Tensor], names: re.Pattern[str], width: int) -> int:
    return sum(tensor.elements // width for name, tensor in beside.items() if names.fullmatch(name))


def _grid(new: Weight, was: int, now: int, extra: int) -> Adaptation:
    def resized(table: Block) -> Block:
        import numpy as np

        rows = widened(table).reshape(extra + was * was, -1)
        grid = _stretched(_stretched(rows[extra:].reshape(was, was, -1), 0, now, True), 1, now, True)
        return np.concatenate([rows[:extra], grid.reshape(now * now, -1)])

    def setting(name: str, value: int) -> int:
        return value // was * now if _IMAGE_SIZE.fullmatch(name) and value % was == 0 else value

    first = f", after {count(extra, 'row')} for class or register tokens" if extra else ""
    conversion = Conversion(
        "interpolate",
        f"positions for {was}x{was} patches where the model has {now}x{now}",
        f"interpolate from {was}x{was} to {now}x{now} patches, bicubically,",
        f"the rows are a square grid{first}",
        _INTERPOLATED,
    )
    sizes = (extra + was * was, extra + now * now)
    return Adaptation(conversion, lambda table: at_once(new.shape, resized, table), False, sizes, setting)


def _spatial(old: Weight, new: Weight, axes: list[int]) -> Adaptation | None:
    """A table that is stored as [1, height, width, channels] or [1, channels, height, width]."""
    if old.shape[0] != 1 or axes not in ([1, 2], [2, 3]):
        return None

    def resized(table: Block) -> Block:
        table = widened(table)
        for axis in axes:
            table = _stretched(table, axis, new.shape[axis], True)
        return table

    was, now = ("x".join(str(side.shape[axis]) for axis in axes) for side in (old, new))
    conversion = Conversion(
        "interpolate",
        f"positions for {was} patches where the model has {now}",
        f"interpolate from {was} to {now} patches, bicubically,",
        loss=_INTERPOLATED,
    )
    sizes = (old.shape[axes[0]], new.shape[axes[0]])
    return Adaptation(conversion, lambda table: at_once(new.shape, resized, table), sizes=sizes)


def _line(new: Weight, was: int, now: int, classes: int, sides: BothSides) -> Adaptation | None:
    limits = filter(None, map(sides.conventions.position_limit, WORD_ROLES))
    # RoBERTa, BART and fairseq keep their first rows for padding.
    kept = next((was - limit[0] for limit in limits if 0 < was - limit[0] <= _MAX_RESERVED_ROWS), classes)
    if min(was, now) <= kept:
        return None
    # In a shorter text each position means what it did, and stretching would only spoil that.
    cuts = now < was and any(each.role in WORD_ROLES for each in sides.conventions.embeddings())

    def resized(table: Block) -> Block:
        import numpy as np

        rows = widened(table).reshape(was, -1)
        if cuts:
            return rows[:now]
        return np.concatenate([rows[:kept], _stretched(rows[kept:], 0, now - kept, False)])

    def apply(table: Values) -> Formula:
        return at_once(new.shape, resized, table)

    def setting(name: str, value: int) -> int:
        return value + now - was if _LENGTH.fullmatch(name) and value in (was, was - kept) else value

    difference = f"a table of {was} positions where the model has {now}"
    assumption = "the rows are positions along one line" + (f", but for the first {kept}" if kept else "")
    change = (
        f"keep the first {now} positions of" if cuts else f"interpolate from {was} to {now} rows, linearly,"
    )
    conversion = Conversion("interpolate", difference, change, assumption, _CUT if cuts else _INTERPOLATED)
    return Adaptation(conversion, apply, False, (was, now), setting)


def _stretched(block: Block, axis: int, size: int, is_cubic: bool) -> Block:
    """As `torch.nn.functional.interpolate` does, without aligned corners or antialiasing."""
    import numpy as np

    rows = block.swapaxes(0, axis)
    places = (np.arange(size) + 0.5) * len(rows) / size - 0.5
    result = np.zeros((size, *rows.shape[1:]), rows.dtype)
    for step in (-1, 0, 1, 2) if is_cubic else (0, 1):
        neighbours = np.floor(places) + step
        far = abs(places - neighbours)
        shares = 1 - far
        if is_cubic:
            # Keys' kernel, with a = -0.75.
            near = (1.25 * far - 2.25) * far * far + 1
            shares = np.where(far <= 1, near, -0.75 * (((far - 5) * far + 8) * far - 4))
        taken = rows[neighbours.clip(0, len(rows) - 1).astype(int)]
        result += taken * shares.astype(rows.dtype).reshape(-1, *[1] * (rows.ndim - 1))
    return result.swapaxes(0, axis)
