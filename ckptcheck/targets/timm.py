"""A timm config. It names the network and its head, which is enough to judge it without timm."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from ckptcheck.formats.vocabularies.labels import labels_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Finding, Fix, Skipped
from ckptcheck.records.target import Binding, Loader, Target
from ckptcheck.records.wording import command, listing
from ckptcheck.targets.request import Request

# The rest of the config is about images and labels.
_OF_THE_NETWORK = ("architecture", "num_features", "global_pool", "model_args")


def timm_target(request: Request, document: Mapping[str, Any]) -> Target:
    path, checkpoint = request.source.path, request.checkpoint
    config = {**document, **request.options.arguments}
    pretrained = config["pretrained_cfg"] if isinstance(config["pretrained_cfg"], Mapping) else {}
    skip = Skipped(
        f"the other tensors of {config['architecture']}", "the config gives only its name and head"
    )
    settings = {name: config[name] for name in _OF_THE_NETWORK if name in config}
    settings |= {k: v for k, v in request.options.arguments.items() if k not in ("num_classes", "in_chans")}
    target = Target(path, "timm", loader=Loader("timm"), settings=settings, remarks=(skip,))
    if checkpoint is None or checkpoint.settings.get("architecture") not in (None, config["architecture"]):
        # Whatever else differs follows from the other network.
        return replace(target, settings={"architecture": config["architecture"]}) if checkpoint else target
    named = pretrained.get("classifier")
    heads = [str(head) for head in (named if isinstance(named, list) else [named]) if head]
    stored = {n: t for n, t in checkpoint.tensors.items() if n.rpartition(".")[0] in heads and t.shape}
    classes = config.get("num_classes", pretrained.get("num_classes"))
    if type(classes) is not int or not heads:
        return target
    rows = next((tensor.shape[0] for tensor in stored.values()), 0)
    if rows != classes and rows != classes + _offset(pretrained):
        head = _new_head(heads, list(stored), rows, classes, request, checkpoint)
        return replace(target, remarks=(skip, head))
    labels = labels_of(config, path)
    if labels is None or labels.size != rows:
        return target
    binding = Binding(labels, dict.fromkeys(stored, 0))
    return replace(target, tensors=stored, partial=True, vocabularies=(labels,), bindings=(binding,))


def _offset(pretrained: Mapping[str, Any]) -> int:
    """Some ported heads have a background class in front, which timm cuts off."""
    offset = pretrained.get("label_offset")
    return offset if type(offset) is int else 0


def _new_head(
    heads: list[str], names: list[str], rows: int, classes: int, request: Request, checkpoint: Checkpoint
) -> Finding:
    names = names or [f"{head}.weight" for head in heads]
    globs = request.options.allow
    is_meant = classes == 0 or all(any(fnmatchcase(name, glob) for glob in globs) for name in names)
    fate = f"with a new one for the {classes} of {request.source}" if classes else "with none"
    flags = command(*(word for head in heads for word in ("--allow", f"{head}.*")))
    return Finding(
        "shape-mismatch" if rows else "missing-keys",
        "note" if is_meant else "warning",
        f"timm replaces the head {listing(heads)}, which has {rows} classes in the checkpoint, {fate}",
        checkpoint.path,
        keys=tuple(names),
        data={"checkpoint": rows, "target": classes},
        effect="the new head starts untrained; the rest loads" if classes else None,
        fixes=() if is_meant else (Fix(f"If a new head is meant, pass {flags}"),),
    )
