"""The names that a project's code can give to the parts of a model."""

from __future__ import annotations

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ckptcheck.jobs.program import Program, dotted_name, last_name, literal
from ckptcheck.jobs.project import Definition, ProjectCode

# What torch's own layers, norms and parametrizations call their parts.
_OF_TORCH = re.compile(
    r"\d+|(weight|bias)(_\w+)?|\w+_(orig|mask|g|u|v|weight|bias)|running_(mean|var)|num_batches_tracked"
    r"|parametrizations|original\d*|_[uv]|base|_extra_state|n_averaged"
)
_OF_LAYERS = {
    "Transformer": "encoder decoder layers norm self_attn multihead_attn out_proj linear1 linear2 "
    "norm1 norm2 norm3 activation",
    "MultiheadAttention": "out_proj",
    "AdaptiveLogSoftmax": "head tail",
    "DataParallel": "module",
    "AveragedModel": "module",
    "compile": "_orig_mod",
}
# Libraries, or parts of them, that build no module with names of its own.
_BUILD_NO_MODULES = re.compile(
    r"(torch(?!\.(hub|ao|fx|export|package|quantization|jit\.load|nn\.quantiz|distributed\.(fsdp|algorithms)))"
    r"|torchvision\.(transforms|datasets|utils|io)|timm\.(data|loss|optim|scheduler|utils\.accuracy)"
    r"|numpy|scipy|pandas|sklearn|skimage|matplotlib|seaborn|PIL|cv2|imageio|librosa|soundfile|h5py|lmdb"
    r"|tqdm|rich|yaml|omegaconf|easydict|yacs|wandb|tensorboardX|tensorboard|loguru|termcolor|einops|six"
    r"|safetensors|sentencepiece|tiktoken|tokenizers|nltk|datasets|albumentations|fire|click|requests)(\.|$)"
)
_RUNS_OTHER_CODE = re.compile(r"exec|eval|__import__|(importlib|runpy|imp|pydoc)\..*")
_TAKES_A_NAME = ("add_module", "register_module", "register_buffer", "register_parameter", "__setattr__")
_TAKES_NAMES = ("ModuleDict", "ParameterDict")
_HAS_WEIGHTS = re.compile(r"Linear|Conv\w*|Embedding|Parameter|LSTM|GRU")
_OWN_LOADING = ("load_state_dict", "_load_from_state_dict")


class Stranded(NamedTuple):
    """Tensors whose names go through `part`, which the code gives to nothing."""

    part: str
    tensors: list[str]
    # The layers that the code has at that place and the checkpoint lacks, with their class.
    instead: Sequence[str] = ()
    owner: str = ""


class NamesInCode:
    def __init__(self, project: ProjectCode) -> None:
        self._project = project
        self._models = [each for each in project.classes() if project.is_model(each)]

    @cached_property
    def has_own_loading(self) -> bool:
        """Whether a model may rename or unwrap what it is given."""
        programs = self._project.programs
        hooks = any("load_state_dict_pre_hook" in name for program in programs for name in program.names)
        return hooks or any(
            self._project.method(each, name) for each in self._models for name in _OWN_LOADING
        )

    @cached_property
    def assigned(self) -> frozenset[str]:
        nodes = (node for program in self._project.programs for node in program.nodes)
        return frozenset(
            n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)
        )

    @cached_property
    def possible(self) -> frozenset[str] | None:
        """None where a model may have parts of any name."""
        programs = self._project.programs
        if not (self._models and self._project.is_whole) or any(map(self._is_open, programs)):
            return None
        names = set(self.assigned)
        for program in programs:
            names.update(name for node in program.nodes for name in _names_given(node))
            for sign, parts in _OF_LAYERS.items():
                names.update(parts.split() if any(sign in name for name in self._of_torch(program)) else ())
        return frozenset(names)

    def stranded(self, tensors: Collection[str]) -> list[Stranded]:
        """Largest first."""
        if self.possible is None:
            return []
        groups: dict[str, list[str]] = defaultdict(list)
        for name in tensors:
            unknown = (p for p in name.split(".") if p not in self.possible and not _OF_TORCH.fullmatch(p))
            if part := next(unknown, None):
                groups[part].append(name)
        found = [self._with_alternatives(part, names, tensors) for part, names in groups.items()]
        return sorted(found, key=lambda each: -len(each.tensors))

    def _with_alternatives(self, part: str, names: list[str], tensors: Collection[str]) -> Stranded:
        """The class at that place is the one that assigns all the other names there."""
        parts = names[0].split(".")
        start = "".join(f"{each}." for each in parts[: parts.index(part)])
        beside = {name[len(start) :].partition(".")[0] for name in tensors if name.startswith(start)}
        beside &= self.possible or set()
        owners = [(each.node.name, dict(_attributes(each))) for each in self._models] if beside else []
        owners = [(name, layers) for name, layers in owners if beside <= layers.keys()]
        if not owners:
            return Stranded(part, names)
        owner, layers = min(owners, key=lambda each: len(each[1]))
        return Stranded(part, names, [n for n, weighs in layers.items() if weighs and n not in beside], owner)

    def _of_torch(self, program: Program) -> Iterator[str]:
        used = (dotted_name(n) for n in program.nodes if isinstance(n, ast.Name | ast.Attribute))
        for name in set(used):
            full = self._project.library_name(program, name) or ""
            if full.startswith("torch.") or self._project.definition(program, name) is None:
                yield full or name

    def _is_open(self, program: Program) -> bool:
        project = self._project
        used = {dotted_name(node) for node in _outermost_names(program)}
        libraries = [*filter(None, (project.library_name(program, name) for name in used))]
        libraries += project.starred_libraries(program)
        calls = [node for node in program.nodes if isinstance(node, ast.Call)]
        return (
            any(map(_RUNS_OTHER_CODE.fullmatch, (*libraries, *(dotted_name(call.func) for call in calls))))
            or any(map(_may_build_modules, libraries))
            or any(map(_computes_names, calls))
            or "_modules" in program.names
            or (not program.names.isdisjoint(_TAKES_NAMES) and any(map(_fills_table, program.nodes)))
        )


def _outermost_names(program: Program) -> list[ast.expr]:
    inner = {id(node.value) for node in program.nodes if isinstance(node, ast.Attribute)}
    return [n for n in program.nodes if isinstance(n, ast.Name | ast.Attribute) and id(n) not in inner]


def _may_build_modules(name: str) -> bool:
    return not (name.partition(".")[0] in sys.stdlib_module_names or _BUILD_NO_MODULES.match(name))


def _names_given(node: ast.AST) -> Iterator[str]:
    """Any text or keyword may become the key of a ModuleDict."""
    if isinstance(node, ast.keyword) and node.arg:
        yield node.arg
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value


def _is_text(node: ast.expr | None) -> bool:
    return node is not None and isinstance(literal(node), str)


def _computes_names(call: ast.Call) -> bool:
    name, first = last_name(call.func), next(iter(call.args), None)
    if name == "setattr":
        return not (call.args[1:] and _is_text(call.args[1]))
    if name in _TAKES_A_NAME:
        return not _is_text(first)
    if name in _TAKES_NAMES:
        return not _spells_its_keys(first)
    if name != "Sequential" or len(call.args) != 1 or isinstance(first, ast.Starred):
        return False
    is_layer = isinstance(first, ast.Call) and dotted_name(first.func).startswith(("nn.", "torch.nn."))
    return not (is_layer or _spells_its_keys(first))


def _spells_its_keys(node: ast.expr | None) -> bool:
    if isinstance(node, ast.Dict):
        return bool(node.keys) and all(map(_is_text, node.keys))
    if isinstance(node, ast.List):
        return all(
            isinstance(pair, ast.Tuple) and _is_text(next(iter(pair.elts), None)) for pair in node.elts
        )
    if isinstance(node, ast.Call) and last_name(node.func) in ("dict", "OrderedDict"):
        return all(keyword.arg for keyword in node.keywords) and all(map(_spells_its_keys, node.args))
    return False


def _fills_table(node: ast.AST) -> bool:
    """As `self.heads[task] = nn.Linear(8, 2)` does."""
    if isinstance(node, ast.Call):
        return last_name(node.func) == "update" and dotted_name(node.func).startswith("self.")
    if not isinstance(node, ast.Assign):
        return False
    items = (target for target in node.targets if isinstance(target, ast.Subscript))
    return isinstance(node.value, ast.Call | ast.Name) and any(not _is_text(item.slice) for item in items)


def _attributes(model: Definition) -> Iterator[tuple[str, bool]]:
    """Each that the class assigns, and whether it is a layer with weights."""
    for node in ast.walk(model.node):
        if isinstance(node, ast.Assign):
            calls = (inner for inner in ast.walk(node.value) if isinstance(inner, ast.Call))
            weighs = any(_HAS_WEIGHTS.fullmatch(last_name(call.func)) for call in calls)
            for target in (inner for each in node.targets for inner in ast.walk(each)):
                if isinstance(target, ast.Attribute) and last_name(target.value) == "self":
                    yield target.attr, weighs and not isinstance(node.value, ast.IfExp)
