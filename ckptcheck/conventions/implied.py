"""The settings that a checkpoint's shapes show. Where the tensors can be read in two ways, none is given."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from ckptcheck.conventions.embedding_names import guess_embeddings
from ckptcheck.records.checkpoint import Shape, Tensor
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.vocabulary import Embedding

Quantity = Literal[
    "layers",
    "width",
    "feed_forward",
    "experts",
    "vocabulary",
    "positions",
    "classes",
    "image_size",
    "patch_size",
    "input_channels",
    "lora_rank",
    "base_channels",
    "speakers",
]

# A first convolution with more inputs than this reads rearranged pixels, or features.
MAX_INPUT_CHANNELS = 16
# A network from images to images may take and give several frames at once.
MAX_OUTER_CHANNELS = 48
MIN_KERNELS = 4

_NUMBERED = re.compile(r"(?:^|\.)(\d{1,6})\.")
_STACK = re.compile(r"(^|[._])(layers?|blocks?|resblocks|h)$")
_IN_LAYERS = re.compile(r"(layers?|blocks?)\.\d")
_OTHER_SENSE = re.compile(r"vision|visual|image|audio|speech")
_STAGES = re.compile(r"\d+\.|(blocks|layers|resnets)\.\d+\.")
_RECURRENT = re.compile(r"(.*)weight_hh_l(\d{1,6})")
_NORM = re.compile(r"(norm|\bln|\brms)\w*\.(weight|gamma|scale)$", re.I)
_INNER_NORM = re.compile(
    r"\b[qkv]{1,2}(_\w+)?_?(layer_?)?norm|(query|key|inner|sub|ffn)_(layer_?)?(norm|ln)", re.I
)
# Unlike the way in, which may hold a gate too, the way out of a feed-forward layer has just its width.
_FEED_FORWARD_OUT = re.compile(
    r"(\b(down_proj|fc2|linear2|lin2|dense_4h_to_h|fc_out|w_2)|(mlp|ffn)\.c_proj|ReluDense\.wo"
    r"|feed_forward\.(w2|output_dense)|\d\.output\.dense)\.weight$"
)
_EXPERT = re.compile(r"(.*\bexperts)\.(?:(?:expert_)?(\d{1,6})\.)?")
_HEAD = re.compile(
    r"((module|model|net|_orig_mod)\.)*(head(\.fc)?|heads\.head|fc|classifier(\.out_proj)?|score|last_linear"
    r"|(?P<series>classifier\.|mlp_head\.|fc)(?P<place>\d{1,2}))\.weight"
)
_PATCHES = re.compile(r"(patch_embed\w*(\.proj|\.projection)?|conv_proj)\.weight$")
_STEM = re.compile(
    r"([a-z_]+\.)*(conv_stem|conv_in|conv1(\.0)?|stem(\.0|\.conv1?)?(\.conv)?|features\.0(\.0)?"
    r"|embedder\.convolution)\.weight"
)
_GRID = re.compile(r"(^|\.)(pos_embed|pos_embedding|position_embeddings?(\.weight)?)$")
_SPEAKERS = re.compile(r"(^|\.)(emb_g|(speaker|spk)_emb(ed|eddings?)?|embed_speakers?)\.weight$")
_LORA_DOWN = re.compile(r"lora[_.](A|a|down)\b")
_LORA_UP = {"A": "B", "a": "b", "down": "up"}


class Implied(NamedTuple):
    value: int
    # A tensor that shows it.
    tensor: str


def implied_settings(
    tensors: Mapping[str, Tensor], embeddings: Iterable[Embedding] | None = None
) -> dict[Quantity, Implied]:
    return ShapeReader(tensors, embeddings).implied


class ShapeReader:
    def __init__(self, tensors: Mapping[str, Tensor], embeddings: Iterable[Embedding] | None = None) -> None:
        # Packed weights have the shape of their storage.
        self.shapes = {
            name: tensor.shape
            for name, tensor in tensors.items()
            if tensor.shape and tensor.elements and "int" not in tensor.dtype
        }
        self._tensors = tensors
        self._embeddings = list(guess_embeddings(tensors) if embeddings is None else embeddings)

    @cached_property
    def implied(self) -> dict[Quantity, Implied]:
        found: dict[Quantity, Implied | None] = {
            "layers": self._layers(),
            "width": self._width,
            "feed_forward": self._feed_forward(),
            "experts": _agreed(self._experts()),
            "vocabulary": self._vocabulary(),
            "positions": self._positions(),
            "classes": self._classes(),
            "image_size": self._image_size(),
            "patch_size": self._patch_size,
            "input_channels": self._input_channels(),
            "lora_rank": _agreed(self._lora_ranks()),
            "base_channels": self._base_channels(),
            "speakers": _agreed(self._speakers()),
        }
        return {quantity: each for quantity, each in found.items() if each}

    @cached_property
    def _stack(self) -> dict[int, list[str]]:
        """The tensors of each layer, where one run of layers makes up the model."""
        stacks: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name in self._tensors:
            if found := _NUMBERED.search(name):
                stacks[name[: found.start()]][int(found[1])].append(name)
        named = [start for start in stacks if _STACK.search(start) and not start.endswith("conv_layers")]
        if len(named) != 1:
            return {}
        start = named[0]
        layers = stacks.pop(start)
        rests = [name[len(start) + 1 :].partition(".")[2] for names in layers.values() for name in names]
        others = sum(len(names) for stack in stacks.values() for names in stack.values())
        is_staged = any(map(_STAGES.match, rests))
        # In a plain sequence, activations take numbers too.
        is_sequence = not any("." in rest for rest in rests)
        if is_staged or is_sequence or others > len(rests) or len(layers) != max(layers) + 1:
            return {}
        return layers

    @cached_property
    def _in_stack(self) -> list[str]:
        return [name for names in self._stack.values() for name in names if name in self.shapes]

    @cached_property
    def _recurrent(self) -> list[str]:
        """The hidden weights of each layer of the only recurrent module."""
        found = [each for name in self.shapes if "weight_hh" in name and (each := _RECURRENT.fullmatch(name))]
        is_alone = len({each[1] for each in found}) == 1 and not any(map(_IN_LAYERS.search, self.shapes))
        return [each[0] for each in found] if is_alone else []

    @cached_property
    def has_attention(self) -> bool:
        return any("attn" in name or "ttention" in name for name in self._in_stack)

    def _layers(self) -> Implied | None:
        if self._recurrent:
            return Implied(len(self._recurrent), self._recurrent[-1])
        # An adapter may leave layers out.
        if self._width is None or all("lora" in name for name in self._in_stack):
            return None
        return Implied(len(self._stack), self._stack[len(self._stack) - 1][0])

    @cached_property
    def _width(self) -> Implied | None:
        if self._recurrent:
            return _agreed(Implied(self.shapes[name][-1], name) for name in self._recurrent)
        norms = [
            Implied(self.shapes[name][0], name)
            for name in self._in_stack
            if len(self.shapes[name]) == 1 and _NORM.search(name) and not _INNER_NORM.search(name)
        ]
        # Every layer has the width of the whole, and some tensor outside them has it too.
        layers = Counter(size for size, _ in {(each.value, _layer_of(each.tensor)) for each in norms})
        inside = set(self._in_stack)
        outside = {size for name, shape in self.shapes.items() if name not in inside for size in shape}
        sizes = {size for size, number in layers.items() if number == len(self._stack) and size in outside}
        return _agreed(each for each in norms if each.value in sizes)

    def _feed_forward(self) -> Implied | None:
        if self._width is None or any("expert" in name for name in self._in_stack):
            return None
        width = self._width.value
        shapes = {n: self.shapes[n] for n in self._in_stack if _FEED_FORWARD_OUT.search(n)}
        if not all(len(shape) == 2 and width in shape for shape in shapes.values()):
            return None
        return _agreed(Implied(math.prod(shape) // width, name) for name, shape in shapes.items())

    def _experts(self) -> Iterator[Implied]:
        numbered: dict[str, dict[str, str]] = defaultdict(dict)
        for name, tensor in self._tensors.items():
            found = _EXPERT.match(name) if "experts" in name else None
            if found and found[2]:
                numbered[found[1]][found[2]] = name
            elif found and len(tensor.shape) == 3:
                yield Implied(tensor.shape[0], name)
        for experts in numbered.values():
            yield Implied(len(experts), experts[max(experts, key=int)])

    def _tables(self, roles: Iterable[str]) -> Iterator[Implied]:
        tables = (table for table in self._embeddings if table.role in roles)
        return (Implied(table.rows, next(iter(table.axes))) for table in tables)

    def _vocabulary(self) -> Implied | None:
        return None if self._patches else _agreed(self._tables(WORD_ROLES))

    def _positions(self) -> Implied | None:
        table = None if self._patches else _agreed(self._tables(["positions"]))
        # A `pos_embedding` may as well hold parts of speech.
        if table is None or not re.search("position|wpe", table.tensor) or not self._vocabulary():
            return None
        widths = {self.shapes.get(each.tensor, ())[1:] for each in (table, *self._tables(WORD_ROLES))}
        if len(widths) > 1 or _OTHER_SENSE.search(table.tensor):
            return None
        has_spare_rows = "embed_positions" in table.tensor and table.value % 8 == 2
        return table._replace(value=table.value - 2) if has_spare_rows else table

    def _classes(self) -> Implied | None:
        heads = [
            found
            for name, shape in self.shapes.items()
            if _is_matrix(shape) and (found := _HEAD.fullmatch(name))
        ]
        if not heads or len({found["series"] for found in heads}) > 1:
            return None
        name = max(heads, key=lambda found: int(found["place"] or 0))[0]
        rows = self.shapes[name][0]
        # What another layer takes in is a width, and what is looked up is a vocabulary.
        is_width = any(len(shape) == 2 and shape[1] == rows for shape in self.shapes.values())
        is_vocabulary = any(table.value == rows for table in self._tables(WORD_ROLES))
        is_one = len(heads) == 1 or heads[0]["series"]
        return Implied(rows, name) if is_one and not (is_width or is_vocabulary) else None

    @cached_property
    def _patches(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if len(shape) == 4 and _PATCHES.search(name)]

    @cached_property
    def _patch_size(self) -> Implied | None:
        if len(self._patches) != 1:
            return None
        _, channels, height, width = self.shapes[self._patches[0]]
        # An odd kernel overlaps its neighbours, so its stride is the patch's size.
        is_patch = height == width and height % 2 == 0 and channels <= MAX_INPUT_CHANNELS
        return Implied(height, self._patches[0]) if is_patch else None

    def _image_size(self) -> Implied | None:
        tables = [name for name in self.shapes if _GRID.search(name)]
        if self._patch_size is None or len(tables) != 1:
            return None
        *places, width = self.shapes[tables[0]]
        cells = math.prod(places)
        side = math.isqrt(cells)
        # The class and distillation tokens have rows too.
        if width != self.shapes[self._patch_size.tensor][0] or side < 2 or cells - side * side > 2:
            return None
        return Implied(side * self._patch_size.value, tables[0])

    def _input_channels(self) -> Implied | None:
        kernels = {name: shape for name, shape in self.shapes.items() if len(shape) == 4}
        made = {shape[0] for shape in kernels.values()}
        first = [name for name in kernels if name in self._patches or _STEM.fullmatch(name)]
        found = _agreed(Implied(kernels[name][1], name) for name in first if kernels[name][1] not in made)
        return found if found and found.value <= MAX_INPUT_CHANNELS else None

    def _base_channels(self) -> Implied | None:
        """Of a network that widens its input in its first convolution, and narrows it again in its last."""
        kernels = [(name, shape) for name, shape in self.shapes.items() if len(shape) == 4]
        if len(kernels) < MIN_KERNELS or self._patches:
            return None
        (name, (width, taken, *_)), (_, (given, last_width, *_)) = kernels[0], kernels[-1]
        is_outer = max(taken, given) <= MAX_OUTER_CHANNELS and taken < width != given
        is_inner = any(shape[1] == width for _, shape in kernels[1:-1])
        is_base = width == last_width or all(shape[0] % width == 0 for _, shape in kernels[:-1])
        return Implied(width, name) if is_outer and is_inner and is_base and given < last_width else None

    def _speakers(self) -> Iterator[Implied]:
        for name, shape in self.shapes.items():
            # With a bias, it is a projection of speaker vectors.
            if (
                len(shape) == 2
                and _SPEAKERS.search(name)
                and f"{name.removesuffix('weight')}bias" not in self.shapes
            ):
                yield Implied(shape[0], name)

    def _lora_ranks(self) -> Iterator[Implied]:
        for name, down in self.shapes.items():
            if "lora" in name and len(down) == 2 and (found := _LORA_DOWN.search(name)):
                up = self.shapes.get(
                    f"{name[: found.start(1)]}{_LORA_UP[found[1]]}{name[found.end(1) :]}", ()
                )
                # Either may be stored transposed.
                if len(up) == 2 and (shared := [a for a, b in zip(down, up[::-1], strict=True) if a == b]):
                    yield Implied(min(shared), name)


def _agreed(readings: Iterable[Implied]) -> Implied | None:
    found = list(readings)
    return found[0] if len({each.value for each in found}) == 1 else None


def _layer_of(name: str) -> str:
    found = _NUMBERED.search(name)
    return found[1] if found else ""


def _is_matrix(shape: Shape) -> bool:
    return len(shape) in (2, 4) and math.prod(shape[2:]) == 1
