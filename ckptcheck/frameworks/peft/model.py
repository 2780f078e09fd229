"""Targets for a PEFT adapter: the model that it goes on top of, or the adapter config that will load it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.files.hub_cache import cached
from ckptcheck.files.paths import folders_up
from ckptcheck.formats.model_config import is_model_config
from ckptcheck.frameworks.huggingface import model as transformers
from ckptcheck.frameworks.loading import load_target
from ckptcheck.frameworks.peft import tensors as peft
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.loading import NoTargetModules
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Loader, Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.settings import HIDDEN_SIZE_NAMES
from ckptcheck.records.source import Source
from ckptcheck.targets import weights
from ckptcheck.targets.built import built_target
from ckptcheck.targets.interpreter import Unavailable
from ckptcheck.targets.request import Request

_LOADER = Loader("PEFT", stops_on_missing=False, stops_on_unexpected=False, loads_adapter=True)
_WIDTHS = (*HIDDEN_SIZE_NAMES, "intermediate_size")
_DEFAULTS = {"r": 8, "lora_alpha": 8, "bias": "none", "init_lora_weights": True, "qalora_group_size": 16}
_ANY = Tensor((), "", layout="lazy")
# LoRA settings whose tensors are not worked out here.
_OTHER_LAYOUTS = ("target_parameters", "layer_replication", "trainable_token_indices", "use_qalora")


def load(request: Request) -> Model | None:
    adapter, options = request.checkpoint, request.options
    assert adapter is not None
    file = adapter_config(request)
    if file is None:
        return on_base(adapter, adapter.settings, request.source.path, options)
    config = {**(file.document or {}), **options.arguments}
    base = options.base or named_base(config, file.source.parent)
    target = on_base(adapter, config, base, replace(options, arguments={})) if base else None
    is_own = os.path.realpath(file.source.path) == os.path.realpath(adapter.companions["adapter_config"].path)
    is_changed = options.arguments or not is_own
    if target is None:
        why = f"{config.get('base_model_name_or_path') or 'it'} was not found on this machine; pass --base"
        if not is_changed:
            raise CannotCheck(f"the base of {adapter.path}: {why}")
        skip = Skipped("the adapter's tensors against its base", why, "tensors")
        return Model(
            file.source.path,
            loader=_LOADER,
            settings=config,
            unknown_tensors=skip,
            built_with=transformers.BUILT_WITH,
        )
    if not is_changed:
        return target
    return replace(
        target,
        path=f"{file.source} on {base}",
        settings=_with_unset(config, adapter.settings),
        saved_settings=_with_unset(adapter.settings, config),
    )


def _with_unset(config: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that a config leaves out is off, but for the few to which PEFT gives a value."""
    return {name: _DEFAULTS.get(name) for name in other} | dict(config)


def adapter_config(request: Request) -> Request | None:
    file = request.json_file("adapter_config.json")
    return file if file and "peft_type" in (file.document or {}) else None


def named_base(config: Mapping[str, Any], folder: Source) -> str | None:
    """Where the base that the config names is: a path from here or from the adapter, or the hub's cache."""
    name = config.get("base_model_name_or_path")
    if not isinstance(name, str) or not name or "\0" in name:
        return None
    homes = (os.curdir, *folders_up(folder.parent.path, 2))
    paths = [os.path.normpath(os.path.join(home, name)) for home in homes]
    if snapshot := cached(f"{name}@{config.get('revision') or 'main'}"):
        paths.append(snapshot.path)
    return next((path for path in paths if os.path.isfile(os.path.join(path, "config.json"))), None)


def on_base(adapter: Checkpoint, config: Mapping[str, Any], base: str, options: DiffOptions) -> Model | None:
    """What the adapter must hold to go on `base`. None where that is not a bare model's tensors."""
    model = _base_model(adapter, config, base, options)
    if model.tensors is None and model.built_with == transformers.BUILT_WITH:
        return replace(model, loader=_LOADER, settings={}, vocabularies=())
    if model.tensors is None or any(map(peft.adapted_module, model.tensors)):
        return None
    wrapped = peft.as_wrapped(model.tensors, adapter.tensors)
    remarks = model.remarks
    is_plain = config.get("peft_type") == "LORA" and not any(map(config.get, _OTHER_LAYOUTS))
    is_plain = is_plain and config.get("target_modules") not in (None, "all-linear")
    is_plain = is_plain and not model.settings.get("quantization_config")
    try:
        shapes = peft.lora_tensors(config, wrapped) if is_plain else ()
        tensors = {name: Tensor(shape, "") for name, shape in shapes}
        if is_plain and not tensors:
            raise Fault(_no_modules(adapter, config, base, wrapped))
        tensors |= _other_tensors(adapter, config, wrapped, is_plain)
    except (re.error, TypeError, AttributeError) as error:
        raise CannotCheck(f"the config of {adapter.path} is not one that PEFT reads: {error}") from None
    if not is_plain:
        why = "they are worked out only for plain LoRA on a base that is not quantized"
        remarks = (*remarks, Skipped("the shapes of the adapter's own tensors", why, "tensors"))
    sizes = {name: model.settings[name] for name in _WIDTHS if type(model.settings.get(name)) is int}
    ranks = {t.shape[0] for name, t in adapter.tensors.items() if name.endswith("lora_A.weight") and t.shape}
    if is_plain and ranks and config.get("r") not in ranks and not config.get("rank_pattern"):
        # The config is at odds with the tensors, whatever the base.
        base, sizes = f"its config on {base}", {"r": config.get("r", 8)}
    return Model(
        base,
        tensors,
        loader=_LOADER,
        sizes=sizes,
        remarks=remarks,
        unknown_tensors=model.unknown_tensors,
        built_with=transformers.BUILT_WITH,
    )


def _no_modules(
    adapter: Checkpoint, config: Mapping[str, Any], base: str, tensors: Mapping[str, Tensor]
) -> Fact:
    wanted = config["target_modules"]
    layers = (name.split(".")[-2] for name, t in tensors.items() if len(t.shape) > 1 and "." in name)
    trained_on = config.get("base_model_name_or_path")
    return NoTargetModules(
        adapter.path, base, wanted, list(dict.fromkeys(layers)), trained_on, keys=tuple(adapter.tensors)
    )


def _other_tensors(
    adapter: Checkpoint, config: Mapping[str, Any], base: Mapping[str, Tensor], is_plain: bool
) -> dict[str, Tensor]:
    """Those that replace one of the base's, and those of unknown shape that have a place there."""
    tensors = {}
    modules = {name.rpartition(".")[0] for name in base}
    trains_biases = config.get("bias", "none") != "none"
    for name in adapter.tensors:
        module, replaced = peft.adapted_module(name), peft.replaced_tensor(name)
        if module is None and replaced not in base and trains_biases and name.endswith(".bias"):
            tensors[name] = _ANY  # Of a part that came with the task's head.
        elif module is None and replaced in base:
            tensors[name] = base[replaced]._replace(dtype="")
        elif (module is None and (peft.is_saved_whole(replaced, config) or not is_plain)) or (
            module and not is_plain and (module.removesuffix(".base_layer") in modules or "expert" in module)
        ):
            tensors[name] = _ANY
    held = [peft.replaced_tensor(name) for name in adapter.tensors]
    for module in config.get("modules_to_save") or ():
        # PEFT looks up every tensor of such a module, and stops where the adapter has none.
        one = {"modules_to_save": [module]}
        if not any(peft.is_saved_whole(name, one) for name in held):
            wanted = (name for name in base if peft.is_saved_whole(name, one))
            tensors |= {f"{peft.PREFIX}{name}": base[name]._replace(dtype="") for name in wanted}
    return tensors


def _base_model(adapter: Checkpoint, config: Mapping[str, Any], base: str, options: DiffOptions) -> Model:
    """From its files where they have the adapter's modules. Otherwise built, for its names in memory."""

    source = Source(base)
    task_class = options.model_class or peft.TASK_CLASSES.get(str(config.get("task_type")))
    request = Request(source, None, replace(options, model_class=task_class))
    file = request.json_file("config.json")
    if file is None or not is_model_config(file.document or {}):
        model = load_target(base, None, options)
        return replace(
            model, remarks=tuple(r for r in model.remarks if isinstance(r, Fact)), unknown_tensors=None
        )
    own = transformers.own_weights(request)
    saved = weights.as_target(own) if own else Model(base, built_with=transformers.BUILT_WITH)
    names = peft.as_wrapped(saved.tensors or {}, adapter.tensors)
    modules = filter(None, map(peft.adapted_module, adapter.tensors))
    if own and not options.arguments and all(f"{module}.weight" in names for module in modules):
        return saved
    try:
        answer = transformers.describe(request, file.source, file.document or {}, as_saved=False)
    except Unavailable as obstacle:
        skip = Skipped(f"the modules that {base} has once it is loaded", str(obstacle), "tensors")
        return replace(saved, unknown_tensors=skip)
    if not options.arguments:
        # The script says how many labels a new head has; the base's config does not.
        fresh = [n for n in answer["tensors"] if peft.is_saved_whole(n, config) and n not in names]
        answer["tensors"].update(dict.fromkeys(fresh))
    return built_target(Model(base, built_with=transformers.BUILT_WITH), answer, None)
