"""The files that may be worth an entry, told from a first look at each."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from typing import Literal

from ckptcheck.commands.gate.config import CONFIG_NAME
from ckptcheck.commands.init.project import Project
from ckptcheck.files.suffixes import WEIGHT_SUFFIXES, holds_weights
from ckptcheck.files.text import DOCUMENT_SUFFIXES, head_text
from ckptcheck.formats.vocabularies import is_likely
from ckptcheck.jobs.common_flags import DATA_FOLDER_NAMES
from ckptcheck.jobs.contents import ARRAY_SUFFIXES, content_of, is_model_folder, promised
from ckptcheck.jobs.program import MAX_PROGRAM_BYTES, read_program
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from ckptcheck.shell.programs import SCRIPT_SUFFIXES

# In the order in which one starts another.
Kind = Literal["script", "program", "hydra", "config"]

MAX_CONFIG_BYTES = 1 << 16
# Of one folder's files, so that a data set is not opened file by file.
MAX_OPENED = 500

_SHELL = re.compile(r"\A#!.*\b(ba|z|da|k)?sh\b|^#(SBATCH|PBS|BSUB) ", re.M)
_USES_A_MODEL = re.compile(r"backward\(|\.(fit|train)\(|hydra|load_state_dict|from_pretrained|torch\.load")
_HYDRA_DEFAULTS = re.compile(r"^defaults:\s*(#.*\s*)*[-\[]", re.M)
_HYDRA_GROUP = re.compile(r"^#\s*@package", re.M)


def launchable(project: Project) -> Iterator[tuple[str, Kind]]:
    """What git ignores would be in no clone."""
    for files in project.folders.values():
        own = [path for path in files if not project.ignores(path)]
        for place, path in enumerate(own):
            is_named_so = path.lower().endswith((*SCRIPT_SUFFIXES, ".py", ".yaml", ".yml"))
            if (is_named_so or place < MAX_OPENED) and (kind := _kind(path)):
                yield path, kind


def _kind(path: str) -> Kind | None:
    source = Source(path)
    try:
        if not source.is_file() or source.name == CONFIG_NAME:
            return None
        if path.endswith(SCRIPT_SUFFIXES):
            return "script"
        if path.endswith(".py"):
            return "program" if _is_entry_point(source) else None
        if path.lower().endswith(DOCUMENT_SUFFIXES):
            return _kind_of_config(source)
        is_prose = path.lower().endswith((".md", ".rst"))
        return "script" if not is_prose and _SHELL.search(head_text(source) or "") else None
    except (CannotCheck, OSError):
        return None


def _kind_of_config(source: Source) -> Kind | None:
    if source.size() > MAX_CONFIG_BYTES:
        return None
    text = head_text(source, MAX_CONFIG_BYTES) or ""
    if _HYDRA_GROUP.search(text):
        return None
    return "hydra" if _HYDRA_DEFAULTS.search(text) else "config"


def _is_entry_point(source: Source) -> bool:
    """Whether it does work of its own when it is started, and not only defines things."""
    if not _USES_A_MODEL.search(head_text(source, MAX_PROGRAM_BYTES) or ""):
        return False
    for statement in read_program(source.path).tree.body:
        if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
            return True
        is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
        is_work = is_call or isinstance(statement, ast.For | ast.While | ast.With)
        if is_work and re.search(r"(backward|fit|train|main|load_state_dict)\(", ast.unparse(statement)):
            return True
    return False


def data_folders(project: Project) -> Iterator[str]:
    """Those with ids beside their vocabulary. Git may ignore them, since no training writes one."""
    for folder, files in project.folders.items():
        names = [os.path.basename(path) for path in files]
        has_ids = any(promised(name) == "data" and name.endswith((*ARRAY_SUFFIXES, ".bin")) for name in names)
        is_data_bin = any(re.fullmatch(DATA_FOLDER_NAMES, name) for name in names)
        is_data = is_data_bin or (has_ids and any(map(is_likely, names)))
        # A run may copy its vocabulary beside the weights that it saves.
        if is_data and not _weights(files):
            yield folder


def checkpoints(project: Project) -> Iterator[str]:
    """One for each folder: the folder itself where it is a model's, or else the best or the last file."""
    for folder, files in project.folders.items():
        if weights := _weights([path for path in files if not project.ignores(path)]):
            yield folder if is_model_folder(folder) else weights


def _weights(files: list[str]) -> str | None:
    named = [path for path in files if path.endswith(WEIGHT_SUFFIXES) and promised(path) != "data"]
    named = [path for path in named if holds_weights(os.path.basename(path))]
    named.sort(key=lambda path: ("best" in os.path.basename(path), path), reverse=True)
    return next((path for path in named[:3] if content_of(path) == "checkpoint"), None)
