"""A TorchScript archive: torch's zip layout, with the source of each class under `code/`.

A module's state is one flat table of attributes. Only its class's source, which is read here as text,
says which of them are parameters and buffers.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from ckptcheck.files.zip_archive import Member
from ckptcheck.formats.checkpoints.pickled import parse_checked
from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.checkpoints.weight_sets import MAX_MODULES, MAX_NAME_LENGTH, below
from ckptcheck.formats.pickles.reader import MAX_PICKLE_BYTES
from ckptcheck.formats.pickles.values import attributes, class_name
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import broken, over_limit
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source

MAX_CODE_BYTES = 64 << 20

_MODULE_CLASS = re.compile(
    r"^class (\w+)\(Module\):\n  __parameters__ = \[(.*)\]\n(?:  __buffers__ = \[(.*)\])?", re.M
)
# Classes written in C++, such as packed quantized weights.
_NATIVE = "__torch__.torch.classes."


def describe(
    reader: TensorReader, root: Any, members: Mapping[str, Member], source: Source, key: str | None
) -> Checkpoint:
    parse_checked(source, members["constants.pkl"].read_all(MAX_PICKLE_BYTES))
    checkpoint = _walk(reader, root, members, source)
    if key is not None:
        checkpoint = replace(checkpoint, tensors=below(checkpoint.tensors, key, source), key=key)
    why = "TorchScript is a program that torch.jit.load compiles; only its weights were read"
    return replace(
        checkpoint, remarks=(Skipped(f"the code and constants in {source}", why, "file", matters=False),)
    )


def _walk(reader: TensorReader, root: Any, members: Mapping[str, Member], source: Source) -> Checkpoint:
    @cache
    def state_names(module: str) -> dict[str, list[str]]:
        file = f"code/{module.replace('.', '/')}.py"
        if file not in members:
            raise broken(source, f"is damaged: it lacks {file}")
        code = members[file].read_all(MAX_CODE_BYTES).decode("utf-8", "replace")
        return {name: re.findall(r'"([^"]*)"', a + b) for name, a, b in _MODULE_CLASS.findall(code)}

    tensors: dict[str, Tensor] = {}
    opaque: list[str] = []
    waiting = [("", root)]
    for _ in range(MAX_MODULES):
        if not waiting:
            return Checkpoint(source, "torchscript", tensors, files=(source,), opaque=tuple(opaque))
        prefix, node = waiting.pop()
        if len(prefix) > MAX_NAME_LENGTH:
            raise over_limit(source, "characters in a module's name", MAX_NAME_LENGTH)
        if class_name(node).startswith(_NATIVE):
            opaque.append(prefix[:-1])
            continue
        module, _dot, name = class_name(node).rpartition(".")
        names, state = state_names(module).get(name), attributes(node)
        if names is None:
            continue
        tensors |= {prefix + n: tensor for n in names if (tensor := reader.tensor(state.get(n))) is not None}
        children = [(f"{prefix}{n}.", v) for n, v in state.items() if class_name(v).startswith("__torch__")]
        waiting.extend(reversed(children))
    raise over_limit(source, "modules", MAX_MODULES)
