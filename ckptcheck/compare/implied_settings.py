"""Compare a config's sizes with those that the checkpoint's shapes show."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ckptcheck.compare.differences import ShapesDisagree
from ckptcheck.compare.matching import Match
from ckptcheck.compare.setting_pairs import Setting, label_of, settings_in
from ckptcheck.compare.settings import MAX_SPARE_POSITIONS
from ckptcheck.config.setting_names import canonical
from ckptcheck.conventions.implied import MAX_INPUT_CHANNELS, Quantity, ShapeReader
from ckptcheck.records.settings import SettingChange

# Embeddings are padded for speed, and get rows for special tokens.
MAX_SPARE_ROWS = 1024

_NAMES: dict[Quantity, str] = {
    "layers": "num_layers",
    "width": "hidden_size embed_dim width rnn_size",
    "feed_forward": "ffn_dim",
    "experts": "num_experts num_local_experts n_routed_experts n_experts",
    "vocabulary": "vocab_size",
    "positions": "max_positions block_size n_ctx context_length",
    "classes": "num_classes nb_classes",
    "image_size": "img_size image_size input_size global_crops_size",
    "patch_size": "patch_size",
    "input_channels": "in_chans in_channels input_channels num_channels",
    "lora_rank": "lora_rank lora_r lora_dim network_dim",
    "base_channels": "ngf nf model_channels base_channels num_feat n_feats",
    "speakers": "n_speakers num_speakers n_spks",
}
_QUANTITY = {name: quantity for quantity, names in _NAMES.items() for name in names.split()}
# Other names of a width may as well be the feed-forward layer's, or a projection's.
_SURE_WIDTHS = ("d_model", "dmodel", "n_embd", "n_embed", "model_dim", "dim_model")
_PARTS = ("encoder", "decoder", "text", "vision")
# A checkpoint that has no part of such a name is taken to be that part.
_WHOLES = frozenset({"student", "backbone", "vit", "transformer", "gpt", "lora", "crops", "unet"})
_OF_THE_DATA_TOO = ("classes", "image_size", "lora_rank", "speakers")
_SAME_PARTS = {"vision": "visual"}


class Stated(NamedTuple):
    setting: Setting
    value: int


class ShapesComparison(NamedTuple):
    compared: int
    differences: list[ShapesDisagree]


def compare_with_shapes(match: Match, settled: Collection[tuple[str, ...]]) -> ShapesComparison:
    """`settled` are the paths of the settings that better evidence has dealt with."""
    readers: dict[frozenset[str], ShapeReader] = {}
    compared, differences = 0, []
    confirmed: set[tuple[str, str]] = set()
    for (quantity, scope), stated in _stated(match).items():
        if quantity in match.model.adapts or any(each.setting.path in settled for each in stated):
            continue
        if scope not in readers:
            readers[scope] = _reader(match, scope)
        reader = readers[scope]
        shown = reader.implied.get(quantity)
        # ResNet's depth counts convolutions.
        is_other_depth = stated[0].setting.name.word.endswith("depth") and not reader.has_attention
        if shown is None or is_other_depth or match.allows(shown.tensor):
            continue
        # Several settings of one kind may each mean another tensor.
        if any(_fits(quantity, each, reader) for each in stated):
            compared += 1
            confirmed.add((quantity, shown.tensor))
        elif len({each.value for each in stated}) == 1:
            compared += 1
            setting, value = stated[0]
            change = SettingChange(label_of(setting), setting.name.word, "size", shown.value, value)
            change = change._replace(set_in=match.model.set_in.get(setting.path))
            names = (shown.tensor,)
            differences.append(
                ShapesDisagree(
                    match.checkpoint.path, match, names, change, quantity, keys=names, severity="warning"
                )
            )
    differences = [each for each in differences if (each.quantity, each.names[0]) not in confirmed]
    return ShapesComparison(compared, _one_for_each_cause(differences))


def _one_for_each_cause(differences: list[ShapesDisagree]) -> list[ShapesDisagree]:
    """The image size that a table shows rests on the patch size."""
    if any(each.quantity == "patch_size" for each in differences):
        return [each for each in differences if each.quantity != "image_size"]
    return differences


def _stated(match: Match) -> dict[tuple[Quantity, frozenset[str]], list[Stated]]:
    found = defaultdict(list)
    for setting in settings_in(match.model.settings):
        value, name = setting.value, setting.name
        for quantity, scope in _meanings(name.word, name.scope):
            if quantity in ("image_size", "patch_size") and isinstance(value, list) and len(value) == 2:
                value = value[0] if value[0] == value[1] else None
            # A table about the run may prepare more than the model takes.
            is_elsewhere = name.about == "run" and quantity not in _OF_THE_DATA_TOO
            if type(value) is int and value > 0 and name.about != "foreign" and not is_elsewhere:
                found[quantity, scope].append(Stated(setting, value))
    return found


def _meanings(word: str, scope: tuple[str, ...]) -> Iterator[tuple[Quantity, frozenset[str]]]:
    part, _, rest = word.partition("_")
    if part in _PARTS and rest:
        word, scope = rest, (*scope, part)
    if word in ("r", "rank") and "lora" in scope:
        word = "lora_rank"
    if quantity := _QUANTITY.get(canonical(word)):
        yield quantity, frozenset(scope)


def _reader(match: Match, scope: frozenset[str]) -> ShapeReader:
    """For the part of the checkpoint that the setting's tables name."""
    tensors = match.checkpoint.tensors
    if not scope:
        return ShapeReader(tensors, match.conventions.embeddings())
    for word in sorted(scope):
        named = re.compile(rf"(^|[._])({word}|{_SAME_PARTS.get(word, word)})[._]", re.I)
        part = {name: tensor for name, tensor in tensors.items() if named.search(name)}
        if part or word not in _WHOLES:
            tensors = part
    return ShapeReader(tensors)


def _fits(quantity: Quantity, stated: Stated, reader: ShapeReader) -> bool:
    """Whether code that is given this value could well build these shapes."""
    value, word, shown = stated.value, stated.setting.name.word, reader.implied[quantity].value
    if value == shown:
        return True
    if quantity == "width":
        is_sure = word.endswith(_SURE_WIDTHS) or "patch_size" in reader.implied
        is_feed_forward = word.endswith(("hidden_dim", "nhid"))
        return (is_feed_forward or not is_sure) and any(value in shape for shape in reader.shapes.values())
    if quantity == "feed_forward":
        # Some count the gate's half too.
        return value in (2 * shown, 3 * shown // 2)
    if quantity == "vocabulary":
        spare = shown - value
        # Audio models keep a codebook for each channel in one table.
        has_codebooks = shown % value == 0 and shown // value > 4
        return has_codebooks or 0 < spare <= (MAX_SPARE_ROWS if shown % 64 == 0 else 8)
    if quantity == "positions":
        # A longer table is cut, or not used to its end.
        return (
            value < shown
            if not word.startswith(("max", "n_pos"))
            else abs(shown - value) <= MAX_SPARE_POSITIONS
        )
    if quantity == "classes":
        return shown == value + 1 or (shown, value) == (1, 2)
    if quantity == "speakers":
        return shown == value + 1
    if quantity == "base_channels":
        # The first level may be a multiple or a part of the base, which then shows in another layer.
        shapes = reader.shapes.values()
        is_embedded = any(len(shape) == 2 and shape[1] == value for shape in shapes)
        ends_as_it_starts = [shape for shape in shapes if len(shape) == 4][-1][1] == shown
        may_be_inner = value < shown or not ends_as_it_starts
        return is_embedded or (may_be_inner and any(value in shape[:2] for shape in shapes))
    if quantity == "image_size":
        patch = reader.implied["patch_size"].value
        return value // patch == shown // patch
    return quantity == "input_channels" and value > MAX_INPUT_CHANNELS
