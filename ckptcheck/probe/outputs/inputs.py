"""What both models are given: the user's tensors or text, or else random values that suit the config."""

from __future__ import annotations

import inspect
from typing import Any, Sequence

import torch

from ..describe import Refused
from . import stored

TOKENS = 32
MAX_TEXT_TOKENS = 512
IMAGE_SIDE = 224
AUDIO_SAMPLES = 16_000
AUDIO_FRAMES = 100


def chosen(given: dict[str, Any], blueprints: Sequence[Any]) -> dict[str, Any]:
    torch.manual_seed(0)
    if "tensors" in given:
        made = stored.tensors(given["tensors"])
    elif "text" in given:
        made = {"input_ids": _encoded(given["text"], given["tokenizer"], blueprints)}
    else:
        made = {name: _random(name, blueprints) for name in _needed(blueprints[0])}
    has_decoder = any(getattr(each.config, "is_encoder_decoder", False) for each in blueprints)
    if has_decoder and "decoder_input_ids" not in made and _takes(blueprints[0], "decoder_input_ids"):
        rows = len(next(iter(made.values())))
        made["decoder_input_ids"] = _ids(blueprints, "decoder").expand(rows, -1)
    return made


def call(model: Any, given: dict[str, Any]) -> Any:
    """By name where the model has such arguments. A single tensor, or a saved tuple, goes by place."""
    copies = {name: value.clone() for name, value in given.items()}
    unnamed = [name for name in copies if not _takes(model, name)]
    is_first = len(unnamed) == 1 and (len(copies) == 1 or unnamed == ["tensor"])
    placed = [copies.pop(name) for name in unnamed if is_first or name.isdigit() or name.startswith("arr_")]
    return model(*placed, **copies)


def _takes(model: Any, name: str) -> bool:
    return name in inspect.signature(model.forward).parameters


def _needed(model: Any) -> list[str]:
    """A model with a tower for text and one for images needs both, unless it puts images in its text."""
    config = model.config
    has_towers = hasattr(config, "text_config") and hasattr(config, "vision_config")
    if has_towers and not (hasattr(config, "image_token_id") or hasattr(config, "image_token_index")):
        return [name for name in ("input_ids", "pixel_values") if _takes(model, name)]
    return [model.main_input_name]


def _random(name: str, blueprints: Sequence[Any]) -> Any:
    config = blueprints[0].config
    if name == "input_ids":
        return _ids(blueprints, "encoder")
    if name == "pixel_values":
        # A copy that was made for another size is tried at that size.
        config = _part(blueprints[-1].config, "vision_config", "encoder")
        side = getattr(config, "image_size", None) or IMAGE_SIDE
        frames = [config.num_frames] if hasattr(config, "num_frames") else []
        sides = list(side) if isinstance(side, (list, tuple)) else [side, side]
        return torch.randn(1, *frames, getattr(config, "num_channels", 3), *sides)
    config = _part(config, "audio_config", "encoder")
    bins = getattr(config, "num_mel_bins", None)
    if name == "input_values":
        return torch.randn(1, config.max_length, bins) if bins else torch.randn(1, AUDIO_SAMPLES)
    if name == "input_features" and bins and hasattr(config, "max_source_positions"):
        return torch.randn(1, bins, 2 * config.max_source_positions)
    for width in ("input_feat_per_channel", "feature_projection_input_dim"):
        if name == "input_features" and hasattr(config, width):
            return torch.randn(1, AUDIO_FRAMES, getattr(config, width))
    raise Refused(f"the config does not give the shape of {name}")


def _ids(blueprints: Sequence[Any], role: str) -> Any:
    configs = [_part(each.config, "text_config", role) for each in blueprints]
    ids = torch.randint(min(config.vocab_size for config in configs), (1, _length(configs, TOKENS)))
    for name, value in blueprints[0].config.to_dict().items():
        # These stand for an image or a sound, which would have to come with them.
        if name.endswith(("_token_id", "_token_index")) and type(value) is int:
            ids[ids == value] = max(value // 2, 1)
    end = getattr(configs[0], "eos_token_id", None)
    if type(end) is int and end < configs[0].vocab_size:
        # Some heads read their answer at this token.
        ids[:, -1] = end
    return ids


def _length(configs: Sequence[Any], most: int) -> int:
    """Some tables of positions keep two rows for padding."""
    names = ("max_position_embeddings", "max_target_positions")
    limits = [getattr(config, name, None) for config in configs for name in names]
    return min([most, *(limit - 2 for limit in limits if type(limit) is int and limit > 2)])


def _part(config: Any, *names: str) -> Any:
    parts = (getattr(config, name, None) for name in names)
    return next((part for part in parts if hasattr(part, "to_dict")), config)


def _encoded(text: str, folder: str, blueprints: Sequence[Any]) -> Any:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(
        folder, trust_remote_code=False, local_files_only=True
    )
    most = _length([_part(each.config, "text_config") for each in blueprints], MAX_TEXT_TOKENS)
    return tokenizer(text, truncation=True, max_length=most, return_tensors="pt")["input_ids"]
