"""Models at their real size on the meta device, with the sizes that they were built from.

The tests take a few; scripts/sweep-shapes takes every family.
"""

from typing import NamedTuple
from unittest import mock

import torch

from ckptcheck.compare.implied_settings import compare_with_shapes
from ckptcheck.compare.matching import match_tensors
from ckptcheck.conventions.general import Conventions
from ckptcheck.conventions.implied import implied_settings
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.model import Model
from ckptcheck.records.source import Source

_CONFIG_NAMES = {
    "layers": ("num_hidden_layers", "num_layers", "depth"),
    "width": ("hidden_size", "d_model", "embed_dim"),
    "feed_forward": ("intermediate_size", "ffn_dim", "d_ff", "n_inner", "ffn_hidden_size", "decoder_ffn_dim"),
    "experts": ("num_local_experts", "num_experts", "n_routed_experts"),
    "vocabulary": ("vocab_size",),
    "positions": ("max_position_embeddings", "max_target_positions"),
    "classes": ("num_classes",),
    "image_size": ("image_size", "img_size"),
    "patch_size": ("patch_size",),
    "input_channels": ("num_channels", "in_chans"),
}


class Built(NamedTuple):
    shapes: dict
    config: dict
    # A model of several parts has several true values of a size, or none.
    truth: dict


class Reading(NamedTuple):
    right: list
    wrong: list
    abstained: list
    # Against its own config, as if the checkpoint had saved none.
    alarms: list


def read(built):
    tensors = {name: Tensor(shape, dtype) for name, (shape, dtype) in built.shapes.items()}
    implied = {quantity: each.value for quantity, each in implied_settings(tensors).items()}
    known = [quantity for quantity in implied if quantity in built.truth]
    right = [quantity for quantity in known if implied[quantity] in built.truth[quantity]]
    wrong = [(q, implied[q], built.truth[q]) for q in known if q not in right]
    conventions = Conventions(Checkpoint(Source("model.pt"), "torch", tensors))
    match = match_tensors(conventions, Model("config", settings=built.config), ())
    alarms = [each.change[:1] + each.change[3:5] for each in compare_with_shapes(match, ()).differences]
    return Reading(right, wrong, [quantity for quantity in built.truth if quantity not in implied], alarms)


def _built(model, config, parts):
    shapes = {name: (tuple(t.shape), str(t.dtype)[6:]) for name, t in model.state_dict().items()}
    truth = {}
    for quantity, names in _CONFIG_NAMES.items():
        values = [part.get(name) for part in parts for name in names]
        values = [v[0] if isinstance(v, list | tuple) and len(v) == 2 and v[0] == v[1] else v for v in values]
        if sizes := {value for value in values if type(value) is int and value > 0}:
            truth[quantity] = sizes
    return Built(shapes, config, truth)


def _transformers_families():
    from tests.families import classes

    return list(classes())


def _transformers(family):
    import transformers

    from tests.families import classes

    transformers.logging.set_verbosity_error()
    name = classes()[family]
    kind = getattr(transformers, name)
    config = kind.config_class()
    # Setting up weights that do not exist is most of the time.
    with torch.device("meta"), mock.patch.object(kind, "init_weights"):
        model = kind(config)
    configs = [config, *(part for part in vars(config).values() if hasattr(part, "attribute_map"))]
    parts = [part.to_dict() | {n: getattr(part, n, None) for n in part.attribute_map} for part in configs]
    if name.endswith("Classification"):
        parts.append({"num_classes": config.num_labels})
    return _built(model, config.to_dict(), parts)


def _timm_families():
    """The first and the last model of each file of timm."""
    import timm

    members = (timm.list_models(module=module) for module in timm.list_modules())
    return sorted({name for names in members for name in (*names[:1], *names[-1:])})


def _timm(name):
    import inspect
    import sys

    import timm

    module = sys.modules[timm.models.model_entrypoint(name).__module__]
    given, build = {}, module.build_model_with_cfg

    def recorded(kind, *arguments, **keywords):
        defaults = inspect.signature(kind).parameters
        given.update({key: each.default for key, each in defaults.items()}, **keywords)
        return build(kind, *arguments, **keywords)

    with torch.device("meta"), mock.patch.object(module, "build_model_with_cfg", recorded):
        model = timm.create_model(name, num_classes=37, in_chans=5)
    if "img_size" in given and model.pretrained_cfg.get("fixed_input_size"):
        given["img_size"] = model.pretrained_cfg["input_size"][-1]
    config = {key: value for key, value in given.items() if type(value) is int}
    return _built(model, config, [config])


LIBRARIES = {"transformers": (_transformers_families, _transformers), "timm": (_timm_families, _timm)}
