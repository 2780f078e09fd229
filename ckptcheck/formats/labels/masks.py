"""PNG masks, in which a pixel's value or palette index is its class. A row is the values of one mask."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ckptcheck.formats.datasets.field_names import IGNORE_INDEX
from ckptcheck.formats.labels.folders import Folder, nearest_names, split_of
from ckptcheck.formats.labels.rows import block_of
from ckptcheck.records.dataset import Block, Field, Place, Shard
from ckptcheck.records.errors import Fault, broken, needs_package
from ckptcheck.records.source import Source

FIELD = "masks"
IGNORED_VALUE = 255
CHUNK_FILES = 64
SAMPLED_FILES = 5
# A picture in grey has more shades than this.
MAX_GUESSED_VALUES = 32
_USUAL_BYTES = 10_000

_MASKS = re.compile(
    r"mask|annot|label|trimap|ground_?truth|(^|[-_])(seg|gt|ann)|^SegmentationClass|^gtFine", re.I
)
_NO_CLASSES = re.compile(r"instance|object|panoptic|colou?r|depth|^(images?|imgs?|img_dir|JPEGImages)$", re.I)
# Byte 25 of a PNG file is its colour type.
_GREY_OR_PALETTE = (b"\0", b"\3")


class MaskReading(NamedTuple):
    """How the model's loader takes a mask."""

    ignored: int = IGNORED_VALUE
    # Whether it skips 0 too, and lowers the other values by one.
    reduces: bool = False

    def class_of(self, value: int) -> int:
        if value == self.ignored or (self.reduces and value in (0, IGNORED_VALUE)):
            return IGNORE_INDEX
        return value - self.reduces


class MaskChunk(NamedTuple):
    folder: Source
    names: Sequence[str]
    first: int
    reading: MaskReading = MaskReading()

    @property
    def size(self) -> int:
        return _USUAL_BYTES * len(self.names)

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        rows: list[Sequence[int | None]] = []
        damage: Fault | None = None
        for file in map(self.folder.child, self.names):
            try:
                values = _values(file)
            except Fault as fault:
                values, damage = [], damage or fault
            rows.append([None] if values is None else [self.reading.class_of(value) for value in values])
            advance(_USUAL_BYTES)
        yield block_of(columns[0], rows)
        if damage:
            raise damage


def is_named_for_masks(folder: Source) -> bool:
    own, *above = nearest_names(folder)
    # `annotations/train` is named by the folder above, and Cityscapes has a city below that.
    names = [own, *above[:1]] if split_of(folder) else [own]
    names += [name for name in above if name == "gtFine"]
    return any(map(_MASKS.search, names)) and not any(map(_NO_CLASSES.search, names))


def mask_files(folder: Folder, may_guess: bool) -> list[str]:
    """Empty unless it holds masks: by its name or theirs, or with `may_guess` by their few values."""
    names = folder.ending_in(".png")
    if not names:
        return []
    if is_named_for_masks(folder.source):
        # Cityscapes keeps several pictures of each scene, and training takes these.
        trained = [name for name in names if name.endswith("TrainIds.png")]
        return trained or [name for name in names if not _NO_CLASSES.search(name)]
    if any(map(_NO_CLASSES.search, nearest_names(folder.source)[: 2 if split_of(folder.source) else 1])):
        return []
    names = [name for name in names if "mask" in name.lower()] or (names if may_guess else [])
    return names if all(is_like_mask(folder.source.child(name)) for name in names[:SAMPLED_FILES]) else []


def has_colours(file: Source) -> bool:
    try:
        return _values(file) is None
    except Fault:
        return False


def field_of(folder: Source, names: Sequence[str]) -> Field:
    starts = range(0, len(names), CHUNK_FILES)
    chunks = [MaskChunk(folder, names[first : first + CHUNK_FILES], first) for first in starts]
    shard = Shard(folder.path, split_of(folder), "int64", chunks, FIELD, partial(_locate, folder, names))
    return Field(FIELD, (shard,), label_format="masks")


def read_as(field: Field, reading: MaskReading) -> Field:
    def changed(shard: Shard) -> Shard:
        chunks = [chunk._replace(reading=reading) for chunk in shard.chunks if isinstance(chunk, MaskChunk)]
        return replace(shard, chunks=chunks)

    return replace(field, shards=tuple(map(changed, field.shards)))


def is_like_mask(file: Source) -> bool:
    try:
        is_plain = file.is_file() and file.read(25, 1) in _GREY_OR_PALETTE
        return is_plain and len(_values(file) or ()) <= MAX_GUESSED_VALUES
    except Fault:
        return False


def _pixels(file: Source) -> Any:
    """None where they are colours, which stand for classes only by a table in the user's code."""
    import numpy as np

    try:
        from PIL import Image, UnidentifiedImageError
    except ImportError:
        raise needs_package(f"reading {file}", "pillow", "images") from None
    try:
        # From a file, Pillow would first make room for any length that a damaged chunk claims.
        content = io.BytesIO(file.read(0, file.size()))
        with Image.open(content, formats=("PNG", "JPEG", "BMP", "TIFF")) as image:
            pixels = np.asarray(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else str(error)
        raise broken(file, f"cannot be read as a mask: {cause}", "Copy or export it again") from None
    if pixels.ndim == 2:
        return pixels.astype(np.uint8) if pixels.dtype == bool else pixels
    is_grey = pixels.shape[2] < 3 or (pixels[..., 1:3] == pixels[..., :1]).all()
    return pixels[..., 0] if is_grey else None


def _values(file: Source) -> list[int] | None:
    import numpy as np

    pixels = _pixels(file)
    if pixels is None:
        return None
    flat = pixels.ravel()
    # A mask is long runs of one value, so only the first pixel of each run is sorted.
    return [int(value) for value in np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))]


def _locate(folder: Source, names: Sequence[str], place: Place, is_null: bool) -> Place:
    file = folder.child(names[place.row or 0])
    spot = ""
    if not is_null:
        pixels = _pixels(file)
        chosen = pixels == (_values(file) or [])[place.position]
        y, x = divmod(int(chosen.argmax()), chosen.shape[1])
        spot = f"{int(chosen.sum())} of {chosen.size} pixels, from x={x} y={y}"
    return place._replace(path=file.path, row=None, spot=spot)
