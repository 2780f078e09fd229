"""One spelling for a module of Stable Diffusion, whether diffusers, kohya or the original code names it.

kohya writes `_` for each dot, which cannot be undone, so that spelling is the common one.
"""

from __future__ import annotations

import re
from typing import NamedTuple

DENOISER = "denoiser"

_COMPONENTS = (
    (r"unet_|lora_unet_|transformer_(?!blocks)|lora_transformer_|(model_)?diffusion_model_", DENOISER),
    (r"text_encoder_2_|lora_te2_|conditioner_embedders_1_(model|transformer)_", "second text encoder"),
    (r"text_encoder_3_|lora_te3_", "third text encoder"),
    (
        r"text_encoder_|lora_te1?_|(cond_stage_model|conditioner_embedders_0)_(model|transformer)_",
        "text encoder",
    ),
    (r"vae_|first_stage_model_", "VAE"),
)
_BLOCK = re.compile(r"(input|output)_blocks_(\d{1,4})_(\d)_(.+)")
_MIDDLE = re.compile(r"middle_block_([012])_(.+)")
_RESNET_PARTS = {
    "in_layers_2": "conv1",
    "out_layers_3": "conv2",
    "emb_layers_1": "time_emb_proj",
    "skip_connection": "conv_shortcut",
}
_OUTER_LAYERS = {
    "input_blocks_0_0": "conv_in",
    "out_2": "conv_out",
    "time_embed_0": "time_embedding_linear_1",
    "time_embed_2": "time_embedding_linear_2",
    "label_emb_0_0": "add_embedding_linear_1",
    "label_emb_0_2": "add_embedding_linear_2",
}
_OPEN_CLIP = re.compile(r"transformer_resblocks_(\d+)_(.+)")
_OPEN_CLIP_PARTS = {"mlp_c_fc": "mlp_fc1", "mlp_c_proj": "mlp_fc2", "attn_out_proj": "self_attn_out_proj"}
# The attention processors of older diffusers.
_PROCESSOR = re.compile(r"(?:_processor)?_to_(q|k|v|out)_lora$")


class ModuleName(NamedTuple):
    # Empty where the name has no prefix that says.
    component: str
    name: str


def module_name(path: str, block_length: int) -> ModuleName:
    """`block_length` is the number of the original UNet's blocks that make one block of diffusers."""
    flat = path.removeprefix("base_model.model.").replace(".", "_")
    for prefix, component in _COMPONENTS:
        if found := re.match(prefix, flat):
            return ModuleName(component, _respelled(flat[found.end() :], block_length))
    return ModuleName("", _respelled(flat, block_length))


def _respelled(name: str, block_length: int) -> str:
    name = name.removeprefix("text_model_")
    if found := _PROCESSOR.search(name):
        front, part = name[: found.start()], found[1]
        if front.endswith("self_attn"):
            name = f"{front}_{part}_proj"
        else:
            name = f"{front}_to_{part}_0" if part == "out" else f"{front}_to_{part}"
    if name in _OUTER_LAYERS:
        return _OUTER_LAYERS[name]
    if found := _OPEN_CLIP.fullmatch(name):
        return f"encoder_layers_{found[1]}_{_OPEN_CLIP_PARTS.get(found[2], found[2])}"
    if found := _MIDDLE.fullmatch(name):
        return _in_block("mid_block", int(found[1]) // 2, found[2])
    if found := _BLOCK.fullmatch(name):
        is_down = found[1] == "input"
        block, layer = divmod(int(found[2]) - is_down, block_length)
        return _in_block(f"{'down' if is_down else 'up'}_blocks_{block}", layer, found[4])
    return name


def _in_block(block: str, layer: int, part: str) -> str:
    if part in _RESNET_PARTS:
        return f"{block}_resnets_{layer}_{_RESNET_PARTS[part]}"
    if part == "op":
        return f"{block}_downsamplers_0_conv"
    if part == "conv":
        return f"{block}_upsamplers_0_conv"
    return f"{block}_attentions_{layer}_{part}"
