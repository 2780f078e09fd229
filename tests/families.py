"""Try one model family of transformers: build it tiny, save it, and compare it with its own config.

The tests take a sample; scripts/sweep-transformers takes every family.
"""

import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch
import transformers
from transformers.models.auto import modeling_auto

from ckptcheck.probe import transformers_model
from ckptcheck.targets import interpreter
from tests.support import ask

MAX_PARAMETERS = 30_000_000
# More than this, and shrinking has left whole layers without a width.
MAX_EMPTY_TENSORS = 8

_MAPPINGS = (
    *("IMAGE_TEXT_TO_TEXT", "SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "MASKED_LM", "CAUSAL_LM"),
    *("IMAGE_CLASSIFICATION", "OBJECT_DETECTION", "CTC", "SEMANTIC_SEGMENTATION", "DEPTH_ESTIMATION"),
)
_WIDTH = re.compile(
    r"(hidden|intermediate|embed\w*|ffn\w*|ff|inner|mlp|proj\w*|head|feedforward|lora)_(size|dim|rank)s?"
    r"(_\w+)?$|^(d_(model|ff|inner|kv|embed|head)|n_embd|dim|emb_dim|conv_dim|\w*_channels|\w*width)$"
)
_DEPTH = re.compile(r"(^|_)(layers|n_layer|depth)$")
_SIZES_TO_CHANGE = ("intermediate_size", "ffn_dim", "d_ff", "encoder_ffn_dim", "vocab_size", "hidden_size")
_SIZES_TO_CHANGE += ("d_model", "n_embd", "embed_dim", "hidden_dim", "dim", "num_channels")


class Outcome(NamedTuple):
    # The alarms against its own config, with transformers and without.
    own: list
    unbuilt: list
    # The size that was changed and the alarms then; None where no size could be changed alone.
    size: str | None
    changed: list


class NotBuilt(Exception):
    """transformers itself cannot build, save and load this family from a shrunken default config."""


def in_process():
    """Spares each question its own import of transformers."""

    def run(_python, _shown, folder, _seconds, _builder):
        question = json.loads((folder / "question.json").read_text())
        (folder / "answer.json").write_text(json.dumps(transformers_model.answer(question)))
        return 0

    return mock.patch.object(interpreter, "_run", run)


def without_transformers():
    return mock.patch.object(interpreter, "find_spec", lambda _name: None)


def classes():
    """For each family, a class with a head where it has one."""
    names = dict(modeling_auto.MODEL_MAPPING_NAMES)
    for mapping in reversed(_MAPPINGS):
        names.update(getattr(modeling_auto, f"MODEL_FOR_{mapping}_MAPPING_NAMES"))
    return {family: name if isinstance(name, str) else name[0] for family, name in sorted(names.items())}


def try_family(family):
    with tempfile.TemporaryDirectory() as scratch, in_process():
        folder, other = Path(scratch, "model"), Path(scratch, "new.json")
        kind = _save(family, folder)
        own = ask("diff", folder, folder / "config.json")
        with without_transformers():
            unbuilt = ask("diff", folder, folder / "config.json")
        size = _change_a_size(kind, folder, other)
        changed = ask("diff", folder, other).alarms if size else []
    is_built = any("names, shapes and dtypes" in line for line in own["checked"])
    return Outcome(own.alarms if is_built else [own], unbuilt.alarms, size, changed)


def _shrunk(table, divisor, depth):
    def small(name, value):
        if isinstance(value, dict):
            return _shrunk(value, divisor, depth)
        if type(value) is int and "vocab_size" in name:
            return min(value, 200)
        if type(value) is int and re.search("token_(id|index)$", name):
            return value % 100
        if type(value) is int and re.search(r"^(num|n)_\w*experts$|positions|position_embeddings", name):
            return min(value, 8 if "experts" in name else 64)
        if type(value) is int and depth and _DEPTH.search(name):
            return min(value, depth)
        if isinstance(value, list) and depth and len(value) == table.get("num_hidden_layers"):
            return value[:depth]
        if isinstance(value, list) and _WIDTH.search(name):
            return [small(name, item) for item in value]
        is_wide = type(value) is int and _WIDTH.search(name) and value % divisor == 0 and value > divisor
        return value // divisor if is_wide else value

    return {name: small(str(name), value) for name, value in table.items()}


def _shapes(kind, table):
    copy = json.loads(
        json.dumps(table), object_hook=lambda t: float(t["__float__"]) if "__float__" in t else t
    )
    with torch.device("meta"):
        model = kind(kind.config_class.from_dict(copy))
    return {name: tensor.shape for name, tensor in model.state_dict().items()}


def _save(family, folder):
    reason = "too large, or without a width"
    for divisor, depth in (
        (32, 2),
        (16, 2),
        (8, 2),
        (4, 2),
        (32, 0),
        (16, 0),
        (8, 0),
        (2, 2),
        (1, 2),
        (1, 0),
    ):
        try:
            kind = getattr(transformers, classes()[family])
            table = _shrunk(kind.config_class().to_dict(), divisor, depth)
            sizes = [shape.numel() for shape in _shapes(kind, table).values()]
            if sum(sizes) > MAX_PARAMETERS or sizes.count(0) > MAX_EMPTY_TENSORS:
                continue
            kind(kind.config_class.from_dict(table)).save_pretrained(folder)
            transformers.AutoConfig.from_pretrained(folder)
            _, report = kind.from_pretrained(folder, output_loading_info=True)
            if not any(report.values()):
                return kind
            reason = f"does not load its own save: {report}"
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
    raise NotBuilt(" ".join(reason.split())[:150])


def _change_a_size(kind, folder, other):
    """Writes a config in which one size is doubled, so that some tensor has another shape."""
    table = json.loads((folder / "config.json").read_text())
    before = _shapes(kind, table)
    for part in (table, *(part for part in table.values() if isinstance(part, dict))):
        for name in (name for name in _SIZES_TO_CHANGE if type(part.get(name)) is int):
            part[name] *= 2
            try:
                if _shapes(kind, table) != before:
                    other.write_text(json.dumps(table))
                    return name
            except Exception:
                pass
            part[name] //= 2
    return None
