"""The shapes that a bare LoRA file must have to go on a UNet, a pipeline or a single-file model."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.formats.checkpoints.file_readers import reader_for
from ckptcheck.formats.checkpoints.folders import weight_files
from ckptcheck.frameworks.diffusers.module_names import DENOISER, ModuleName, module_name
from ckptcheck.records.checkpoint import Checkpoint, Shape, Tensor
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import NeedsClasses
from ckptcheck.records.facts.lora import LoraOfOtherBase
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Loader, Model
from ckptcheck.records.source import Source
from ckptcheck.records.wording import count, listing

_LOADER = Loader("the LoRA loader", stops_on_missing=False, stops_on_unexpected=False, loads_adapter=True)
_TENSOR = re.compile(
    r"(?P<module>.+?)\.(?:"
    r"(?:lora[._]|lora_linear_layer\.|(?<=_lora\.))(?P<factor>down|up|mid|A|B)(?:\.\w+)?\.weight"
    r"|alpha|dora_scale|diff|diff_b|lora_(?:up|B)\.bias|lora_magnitude_vector(?:\.\w+)*)"
)
_UNET = re.compile(r"(down|up)_blocks_\d+_(attentions|resnets|downsamplers|upsamplers)_|mid_block_")
_CLIP = re.compile(r"encoder_layers_\d+_(self_attn|mlp)_")
_FIRST_DOWNSAMPLER = re.compile(r"input_blocks\.(\d{1,4})\.0\.op\.weight")
# Two layers and a downsampler, as in every Stable Diffusion.
_BLOCK_LENGTH = 3


class _Part(NamedTuple):
    module: str
    # down, up, or another word for a tensor whose shape is not judged.
    factor: str


def holds_only_lora(checkpoint: Checkpoint) -> bool:
    return bool(_parts(checkpoint.tensors))


def on_base(lora: Checkpoint, source: Source) -> Model | None:
    """None unless it is such a file, and `source` holds the weights of a model without an adapter."""
    parts = _parts(lora.tensors)
    if not parts or not (weight_files(source) if source.is_dir() else reader_for(source)):
        return None
    base = read_checkpoint(source)
    if not base.tensors or any("lora" in name for name in base.tensors):
        return None
    length = _block_length(base)
    layers = _layers(base, length)
    places = {part.module: module_name(part.module, length) for part in parts.values()}
    if not any(place.component or _UNET.match(place.name) for place in places.values()):
        return None
    places = {
        module: place._replace(component=place.component or DENOISER) for module, place in places.items()
    }
    unjudged = _unjudged(places, layers, base.path)
    if len(unjudged) == len(places):
        raise CannotCheck(f"no module of {lora.path} could be compared: {next(iter(unjudged.values()))}")
    absent = {module for module, place in places.items() if place not in layers and module not in unjudged}
    misfits = {}
    # Cross-attention goes first, as its width is what tells the families apart.
    for name in sorted(parts, key=lambda name: not _reads_context(parts[name], places)):
        own = lora.tensors[name].shape
        if own != (needed := _shape(own, parts[name], layers.get(places[parts[name].module]))):
            misfits[name] = (own, needed)
    remarks: list[Fact | Skipped] = [r for r in base.remarks if not isinstance(r, NeedsClasses)]
    if misfits:
        dimension = "cross_attention_dim" if _reads_context(parts[next(iter(misfits))], places) else None
        remarks.append(
            LoraOfOtherBase(lora.path, base.path, misfits, len(absent), dimension, keys=(*misfits,))
        )
    # No edit makes a LoRA fit another base, so what that fact explains is not a difference to be fixed.
    tensors = {
        name: Tensor(lora.tensors[name].shape, "")
        for name, part in parts.items()
        if misfits or part.module not in absent
    }
    for why in dict.fromkeys(unjudged.values()):
        modules = [module for module, reason in unjudged.items() if reason == why]
        remarks.append(Skipped(f"{count(len(modules), 'module')} ({listing(modules, 1)})", why, "tensors"))
    return Model(base.path, tensors, loader=_LOADER, remarks=tuple(remarks))


def _reads_context(part: _Part, places: Mapping[str, ModuleName]) -> bool:
    return part.factor == "down" and places[part.module].name.endswith(("attn2_to_k", "attn2_to_v"))


def _parts(tensors: Mapping[str, Tensor]) -> dict[str, _Part]:
    """Empty where the file holds anything but LoRA's tensors."""
    parts = {}
    for name in tensors:
        found = _TENSOR.fullmatch(name)
        if found is None:
            return {}
        factor = found["factor"] or "other"
        parts[name] = _Part(found["module"], {"A": "down", "B": "up"}.get(factor, factor))
    return parts


def _block_length(base: Checkpoint) -> int:
    unet = base.settings.get("unet")
    layers = (unet if isinstance(unet, Mapping) else base.settings).get("layers_per_block")
    if type(layers) is int and layers > 0:
        return layers + 1
    places = (int(found[1]) for name in base.tensors if (found := _FIRST_DOWNSAMPLER.search(name)))
    return min(places, default=0) or _BLOCK_LENGTH


def _layers(base: Checkpoint, block_length: int) -> dict[ModuleName, Shape]:
    layers = {}
    for name, tensor in base.tensors.items():
        if not name.endswith("weight") or len(tensor.shape) < 2:
            continue
        place = module_name(name[: -len(".weight")], block_length)
        own = "text encoder" if _CLIP.match(place.name) else DENOISER
        place = place._replace(component=place.component or own)
        layers[place] = tensor.shape
        if place.name.endswith("_attn_in_proj"):
            # OpenCLIP keeps the three in one matrix.
            front, third = place.name.removesuffix("_attn_in_proj"), (tensor.shape[0] // 3, tensor.shape[1])
            layers |= {place._replace(name=f"{front}_self_attn_{part}_proj"): third for part in "qkv"}
    return layers


def _unjudged(
    places: Mapping[str, ModuleName], layers: Mapping[ModuleName, Shape], base: str
) -> dict[str, str]:
    """The modules that were not found, and that a loader may find all the same, with the reason."""
    components = {place.component for place in layers}
    is_unet = any(place.component == DENOISER and _UNET.match(place.name) for place in layers)
    unjudged = {}
    for module, place in places.items():
        is_translated = _UNET.match(place.name) or _CLIP.match(place.name)
        if place.component not in components:
            unjudged[module] = f"{base} holds no {place.component}; give the pipeline's folder"
        elif place not in layers and not is_translated and not (is_unet and place.component == DENOISER):
            unjudged[module] = f"{base} has other names, and they are translated only for a UNet and for CLIP"
    return unjudged


def _shape(own: Shape, part: _Part, layer: Shape | None) -> Shape:
    """The rank and the kernel are the file's own choice."""
    # A quantized layer is packed into one column.
    if layer is None or len(own) < 2 or layer[1] == 1:
        return own
    if part.factor == "down":
        return (own[0], layer[1], *own[2:])
    return (layer[0], *own[1:]) if part.factor == "up" else own
