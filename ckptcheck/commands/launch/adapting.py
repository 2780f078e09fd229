"""Which of a command's sizes a restored checkpoint must have, and to which the script fits it on purpose."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any, get_args

from ckptcheck.config.setting_names import spelled
from ckptcheck.conventions.implied import Quantity
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.jobs.program import Program, last_name, literal

# A flag with any other word, such as `--teacher-ckpt`, names a model that the other flags do not describe.
_OF_THE_MAIN_MODEL = re.compile(
    r"resume|restore|continue|load|init|initial|start|warm|from|pretrain(ed)?|finetune|train|trainer|weights?"
    r"|checkpoint|ckpt|model|net|network|student|backbone|lora|adapter|path|file|dir|state|name|or"
)
# Names that a script uses, and the modules or entries that it assigns or deletes.
_HELPERS = {
    "classes": r"reset_classifier",
    "image_size": r"(interpolate|resize|resample)\w*_pos",
    "positions": r"(interpolate|resize|resample)\w*_pos|crop_block_size",
    "patch_size": r"resample_patch_embed",
    "input_channels": r"adapt_input_conv",
    "vocabulary": r"resize_token_embeddings",
}
_REPLACED = {
    "classes": r"\b(fc|head|classifier)\b",
    "image_size": r"pos_embed",
    "input_channels": r"\b(conv1|conv_stem|patch_embed)\b",
}
# timm loads the first strictly, and fits the second to the model.
_STRICT_FLAG, _ADAPTING_FLAG = "initial_checkpoint", "pretrained_path"
# The default of fairseq's fusion model, whose gates join its output to the frozen part's.
_FUSION_WIDTH = 256


def adapted_sizes(job: Job, need: RequiredPath) -> frozenset[str]:
    flag = spelled(need.flag)
    if not need.implicit and not all(map(_OF_THE_MAIN_MODEL.fullmatch, flag.split("_"))):
        return frozenset(get_args(Quantity))
    if need.role == "resume" or flag == _STRICT_FLAG:
        return frozenset()
    code = job.code
    names, replaced = " ".join(code.names), " ".join(_replaced(code))
    sizes = {size for size, sign in _HELPERS.items() if re.search(sign, names)}
    sizes |= {size for size, sign in _REPLACED.items() if re.search(sign, replaced)}
    if not code.loads_strictly:
        sizes.add("classes")
    if flag == _ADAPTING_FLAG and not code.loads_strictly:
        sizes |= {"image_size", "patch_size", "input_channels"}
    if job.options.get("dim_from_weights"):
        sizes.add("lora_rank")
    return frozenset(sizes)


def _replaced(code: Program) -> Iterator[str]:
    """As in `model.head = ...`, `model.classifier[6] = ...` and `del state["pos_embed"]`."""
    for node in ast.walk(code.tree):
        if not isinstance(node, ast.Attribute | ast.Subscript) or isinstance(node.ctx, ast.Load):
            continue
        if isinstance(node, ast.Subscript):
            key = literal(node.slice)
            yield key if isinstance(key, str) else last_name(node.value)
        elif last_name(node.value) != "self":
            yield node.attr
    yield from (str(literal(call.args[0])) for call in code.calls("pop") if call.args)


def settings_shared_with_part(job: Job) -> dict[str, Any]:
    """A model inside the model is built from its own settings, but must agree where the two meet."""
    if not (job.options.text("arch", "a") or "").startswith("fconv_self_att"):
        return {}
    return {"decoder_out_embed_dim": job.settings.get("decoder_out_embed_dim", _FUSION_WIDTH)}
