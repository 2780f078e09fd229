"""A timm config. It names the network and its head, which is enough to judge it without timm."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from ckptcheck.formats.vocabularies.labels import labels_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact, Severity
from ckptcheck.records.facts.loading import ReplacedHead
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Binding, Loader, Model
from ckptcheck.targets.request import Request

# The rest of the config is about images and labels.
_OF_THE_NETWORK = ("architecture", "num_features", "global_pool", "model_args")


def load(request: Request, document: Mapping[str, Any]) -> Model:
    path, checkpoint = request.source.path, request.checkpoint
    config = {**document, **request.options.arguments}
    pretrained = config["pretrained_cfg"] if isinstance(config["pretrained_cfg"], Mapping) else {}
    skip = Skipped(
        f"the other tensors of {config['architecture']}", "the config gives only its name and head", "tensors"
    )
    settings = {name: config[name] for name in _OF_THE_NETWORK if name in config}
    settings |= {k: v for k, v in request.options.arguments.items() if k not in ("num_classes", "in_chans")}
    target = Model(
        path, loader=Loader("timm"), settings=settings, unknown_tensors=skip, built_with=("arguments",)
    )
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
        return replace(target, remarks=(head,))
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
) -> Fact:
    names = names or [f"{head}.weight" for head in heads]
    globs = request.options.allow
    is_meant = classes == 0 or all(any(fnmatchcase(name, glob) for glob in globs) for name in names)
    severity: Severity = "note" if is_meant else "warning"
    return ReplacedHead(
        checkpoint.path,
        "timm",
        request.source.path,
        heads,
        rows,
        classes,
        keys=tuple(names),
        severity=severity,
    )
