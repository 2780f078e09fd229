"""Targets for a PEFT adapter: the model that it goes on top of, or the adapter config that will load it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.frameworks import peft
from ckptcheck.frameworks.huggingface import is_config
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source
from ckptcheck.records.target import DiffOptions, Loader, Target
from ckptcheck.targets import load_target
from ckptcheck.targets.hub import named_config
from ckptcheck.targets.request import Request

_LOADER = Loader("PEFT", stops_on_missing=False, stops_on_unexpected=False)
_ANY = Tensor((), "", layout="lazy")
# LoRA settings whose tensors are not worked out here.
_OTHER_LAYOUTS = ("target_parameters", "layer_replication", "trainable_token_indices", "use_qalora")


def load(request: Request) -> Target | None:
    adapter, options = request.checkpoint, request.options
    assert adapter is not None
    file = adapter_config(request)
    if file is None:
        return on_base(adapter, adapter.settings, request.source.path, options)
    config = {**(file.document or {}), **options.arguments}
    base = options.base or named_base(config, file.source.parent)
    target = on_base(adapter, config, base, replace(options, arguments={})) if base else None
    if target is None:
        why = f"{config.get('base_model_name_or_path') or 'it'} was not found on this machine; pass --base"
        skip = Skipped("the adapter's tensors against its base", why)
        return Target(file.source.path, "adapter", settings=config, remarks=(skip,))
    is_own = os.path.realpath(file.source.path) == os.path.realpath(adapter.companions["adapter_config"].path)
    is_changed = options.arguments or not is_own
    return replace(target, path=f"{file.source} on {base}", settings=config) if is_changed else target


def adapter_config(request: Request) -> Request | None:
    file = None if request.is_code else named_config(request, "adapter_config.json")
    return file if file and "peft_type" in (file.document or {}) else None


def named_base(config: Mapping[str, Any], folder: Source) -> str | None:
    """Where the base that the config names is: a path from here or from the adapter, or the hub's cache."""
    name = config.get("base_model_name_or_path")
    if not isinstance(name, str) or not name or "\0" in name:
        return None
    homes = (os.curdir, *(os.path.join(folder.path, *[os.pardir] * level) for level in (1, 2)))
    paths = [os.path.normpath(os.path.join(home, name)) for home in homes]
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    home = os.environ.get("HF_HOME") or os.path.join(caches, "huggingface")
    cache = os.environ.get("HF_HUB_CACHE") or os.path.join(home, "hub")
    model = Source(os.path.join(cache, f"models--{name.replace('/', '--')}"))
    revision = str(config.get("revision") or "main")
    if (reference := model.child("refs").child(revision)).is_file():
        revision = reference.read(0, 64).decode("ascii", "replace").strip()
    paths.append(os.path.join(model.path, "snapshots", revision))
    return next((path for path in paths if os.path.isfile(os.path.join(path, "config.json"))), None)


def on_base(adapter: Checkpoint, config: Mapping[str, Any], base: str, options: DiffOptions) -> Target | None:
    """What the adapter must hold to go on `base`. None where that is not a bare model's tensors."""
    model = _base_model(adapter, config, base, options)
    if model.tensors is None and model.kind == "transformers":
        return replace(model, kind="adapter", settings={}, vocabularies=())
    if model.tensors is None or any(map(peft.adapted_module, model.tensors)):
        return None
    wrapped = peft.as_wrapped(model.tensors, adapter.tensors)
    remarks = model.remarks
    is_plain = config.get("peft_type") == "LORA" and not any(map(config.get, _OTHER_LAYOUTS))
    is_plain = is_plain and config.get("target_modules") not in (None, "all-linear")
    is_plain = is_plain and not model.settings.get("quantization_config")
    try:
        shapes = peft.lora_tensors(config, wrapped, model.settings.get("model_type")) if is_plain else ()
        tensors = {name: Tensor(shape, "") for name, shape in shapes}
        tensors |= _other_tensors(adapter, config, wrapped, is_plain)
    except (re.error, TypeError, AttributeError) as error:
        raise CannotCheck(f"the config of {adapter.path} is not one that PEFT reads: {error}") from None
    if not is_plain:
        why = "they are worked out only for plain LoRA on a base that is not quantized"
        remarks = (*remarks, Skipped("the shapes of the adapter's own tensors", why))
    return Target(base, "adapter", tensors, loader=_LOADER, remarks=remarks)


def _other_tensors(
    adapter: Checkpoint, config: Mapping[str, Any], base: Mapping[str, Tensor], is_plain: bool
) -> dict[str, Tensor]:
    """Those that replace one of the base's, and those of unknown shape that have a place there."""
    tensors = {}
    modules = {name.rpartition(".")[0] for name in base}
    for name in adapter.tensors:
        module, replaced = peft.adapted_module(name), peft.replaced_tensor(name)
        if module is None and replaced in base:
            tensors[name] = base[replaced]._replace(dtype="")
        elif (module is None and (peft.is_saved_whole(replaced, config) or not is_plain)) or (
            module and not is_plain and (module.removesuffix(".base_layer") in modules or "expert" in module)
        ):
            tensors[name] = _ANY
    return tensors


def _base_model(adapter: Checkpoint, config: Mapping[str, Any], base: str, options: DiffOptions) -> Target:
    """From its files where they have the adapter's modules. Otherwise built, for its names in memory."""
    from ckptcheck.targets import transformers, weights
    from ckptcheck.targets.built import built_target
    from ckptcheck.targets.interpreter import Unavailable

    source = Source(base)
    task_class = options.model_class or peft.TASK_CLASSES.get(str(config.get("task_type")))
    request = Request(source, None, replace(options, model_class=task_class))
    file = named_config(request, "config.json")
    if file is None or not is_config(file.document or {}):
        model = load_target(base, None, options)
        return replace(model, remarks=tuple(r for r in model.remarks if not isinstance(r, Skipped)))
    own = transformers.own_weights(request)
    saved = weights.as_target(own) if own else Target(base, "transformers")
    names = peft.as_wrapped(saved.tensors or {}, adapter.tensors)
    modules = filter(None, map(peft.adapted_module, adapter.tensors))
    if own and not options.arguments and all(f"{module}.weight" in names for module in modules):
        return saved
    try:
        answer = transformers.describe(request, file.source, file.document or {}, as_saved=False)
    except Unavailable as obstacle:
        skip = Skipped(f"the modules that {base} has once it is loaded", str(obstacle))
        return replace(saved, remarks=(*saved.remarks, skip))
    if not options.arguments:
        # The script says how many labels a new head has; the base's config does not.
        fresh = [n for n in answer["tensors"] if peft.is_saved_whole(n, config) and n not in names]
        answer["tensors"].update(dict.fromkeys(fresh))
    return built_target(Target(base, "transformers"), answer, None)
