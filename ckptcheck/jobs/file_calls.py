"""The calls with which Python code reads and writes files."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ckptcheck.shell.words import SourceSpan

# `model` and `tokenizer` take a name on the Hub too. `folder` is only made.
Use = Literal["weights", "model", "tokenizer", "data", "reads", "writes", "folder"]


class FileUse(NamedTuple):
    use: Use
    # With a marker for each part that only running could tell.
    text: str
    call: str
    spot: SourceSpan
    # `unreached` is in a function that no call was seen to lead to.
    certainty: Literal["sure", "maybe", "unreached"]


# A pattern for the end of the dotted name, the use, and which argument is the path.
_CALLS: tuple[tuple[str, Use, int], ...] = (
    (r"torch\.(jit\.)?load|load_file|load_from_checkpoint|from_single_file", "weights", 0),
    (r"\w*Tokenizer\w*\.from_(pretrained|file)", "tokenizer", 0),
    (r"from_pretrained|load_lora_weights|load_attn_procs", "model", 0),
    (r"(np|numpy)\.(load|fromfile|loadtxt)|read_(csv|parquet)|load_from_disk|ImageFolder", "data", 0),
    (r"torch\.(jit\.)?save|save_file|onnx\.export", "writes", 1),
    (r"save_pretrained|(np|numpy)\.save\w*|to_(csv|json|parquet)|save_to_disk|savefig", "writes", 0),
    (r"os\.(makedirs|mkdir)|SummaryWriter", "folder", 0),
)
# These take no model folder, or not as their first argument.
_OTHER_PRETRAINED = re.compile(r"(Config|Processor|Extractor|Scheduler|Embedding|Peft)\w*\.from_pretrained$")
_OPENS = re.compile(r"((io|gzip|codecs)\.)?open|h5py\.File|(np|numpy)\.memmap")
_PATH_KEYWORDS = ("f", "file", "filename", "path", "root", "pretrained_model_name_or_path", "checkpoint_path")
# After one of these, a file may be there that is not there now.
FETCHES = re.compile(r"download|retrieve|extract|prepare|preprocess|^(system|Popen|check_call|copy\w+|move)$")
TRAINS = re.compile(
    r"^(backward|fit|learn|train(_\w*(epoch|model|loop|step)s?)?|save_\w*(checkpoint|model))$"
)


def file_use(name: str, values: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Use, Any] | None:
    """What a call of that dotted name does, and to which of its values."""
    named = next((keywords[key] for key in _PATH_KEYWORDS if key in keywords), None)
    if _OPENS.fullmatch(name):
        mode = keywords.get("mode", values[1] if values[1:] and "memmap" not in name else "r")
        if not isinstance(mode, str):
            return None
        return "reads" if mode.startswith("r") else "writes", values[0] if values else named
    if _OTHER_PRETRAINED.search(name) or "subfolder" in keywords:
        return None
    if "weight_name" in keywords and values:
        # The folder may be a name on the Hub, so only one that is spelled as a path is joined.
        folder, file = values[0], keywords["weight_name"]
        if not (isinstance(folder, str) and isinstance(file, str) and folder.startswith((".", "/"))):
            return None
        values = [os.path.join(folder, file), *values[1:]]
    for pattern, use, place in _CALLS:
        if re.search(rf"(^|\.)({pattern})$", name):
            return use, values[place] if values[place:] else named
    return None
