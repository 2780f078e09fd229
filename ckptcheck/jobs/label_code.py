"""What a job's own code shows of how it loads labels. Nothing in it is run."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from ckptcheck.config.options import Option, plain
from ckptcheck.jobs.class_counts import settings_in
from ckptcheck.jobs.job import Job, names_in
from ckptcheck.jobs.program import Program, last_name, literal, read_program
from ckptcheck.records.errors import CannotCheck

MAX_MODULES = 40

Labels = Literal["classes", "masks", "speakers"]

_ABOUT_DATA = re.compile(r"data|load|catalog|util|config", re.I)
_CLASSES = r"label|target|class|cls|categor|cat_?(id|2)|\btag|trainid|\b(gt|y|lbl)\b"
# What code calls each kind of label.
_WORDS_FOR: dict[Labels, re.Pattern[str]] = {
    "classes": re.compile(_CLASSES, re.I),
    "masks": re.compile(f"{_CLASSES}|mask|seg", re.I),
    "speakers": re.compile(r"speaker|spk|\bsid", re.I),
}
_CATEGORIES = re.compile("cat", re.I)
_SIZE = re.compile(r"len\(|shape|size|num_|\bn_|nb_|_[hw]\b|ratio|prob", re.I)
_MAPS = re.compile(
    r"(2|_to_)(id|ix|index|train|contiguous)|(label|class|id|spk|speaker)_?(map|dict|offset|encode)"
    r"|^remap|encode_(seg|target|label)",
    re.I,
)
_READS = frozenset({"open", "read_csv", "read_json", "loadtxt", "load_dataset", "imread", "read_text"})
_COUNTS_FOLDERS = frozenset({"ImageFolder", "DatasetFolder"})
_LISTS_FOLDERS = frozenset({"listdir", "scandir", "iterdir"})
# The loaders of `datasets` and timm, and code that tests the names itself.
_SKIPS_HIDDEN = frozenset({"load_dataset", "create_dataset", "startswith", "find_classes", "glob"})
# torchvision's detectors, and the key of maskrcnn-benchmark, count the background as class 0.
_WITH_BACKGROUND = re.compile(r"FastRCNNPredictor|(faster|mask|keypoint)rcnn_\w+|ssd(lite)?\d+_\w+")
_KEY_WITH_BACKGROUND = re.compile(r"roi_box_head\.num_classes$", re.I)
# The keys of Detectron2 and MMDetection, which number the categories from 0.
_KEY_WITHOUT_BACKGROUND = re.compile(r"(roi_heads|retinanet|bbox_head|mask_head)\.num_classes$", re.I)


class LabelCode:
    """The program, and those modules of the project that it imports for its data."""

    def __init__(self, job: Job) -> None:
        self._job = job

    @cached_property
    def modules(self) -> list[Program]:
        found = [self._job.code] if self._job.code.path else []
        seen = {self._job.code.path}
        for module in found:
            for path in self._imported_by(module):
                if path not in seen and len(seen) < MAX_MODULES:
                    seen.add(path)
                    try:
                        found.append(read_program(path))
                    except CannotCheck:
                        continue
        return found

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(name for module in self.modules for name in module.names)

    @property
    def reads_files(self) -> bool:
        """Whether the loader seems to be among these modules, and not in a library."""
        return not _READS.isdisjoint(self.names)

    @property
    def counts_folders(self) -> bool:
        return not (_COUNTS_FOLDERS | _LISTS_FOLDERS).isdisjoint(self.names)

    @property
    def skips_hidden_folders(self) -> bool:
        """Where it has `ImageFolder`, only a `find_classes` of its own would."""
        if not _COUNTS_FOLDERS.isdisjoint(self.names):
            return any(f.name == "find_classes" for module in self.modules for f in module.functions)
        return not _SKIPS_HIDDEN.isdisjoint(self.names)

    def may_renumber(self, labels: Labels) -> bool:
        """Whether the code or the config seems to turn the labels on disk into others."""
        about = _WORDS_FOR[labels]
        keys = [*self._job.options.given, *(name for name, value in settings_in(self._job) if value)]
        names = {part for name in (*self.names, *keys) for part in name.split(".")}
        if "factorize" in names or any(_MAPS.search(name) and about.search(name) for name in names):
            return True
        if labels == "masks" and any(_thresholds(node, about) for node in self._nodes()):
            return True
        return any(_shifts(node, about) or _numbered_from(node, about) is not None for node in self._nodes())

    def first_category(self, count_name: str) -> int | None:
        """The class that a detector gives to the first of COCO's categories: 1 after a background, or 0."""
        starts = {_numbered_from(node, _CATEGORIES) for node in self._nodes()} - {None}
        if _KEY_WITHOUT_BACKGROUND.search(count_name):
            return 0
        if _KEY_WITH_BACKGROUND.search(count_name) or any(map(_WITH_BACKGROUND.fullmatch, self.names)):
            return 1
        return starts.pop() if len(starts) == 1 else None

    def paths_of(self, data_set: str) -> list[str]:
        """The files that the code registers under that name, in a table or by a call."""
        found = []
        for module in self.modules:
            if data_set.lower() not in module.texts:
                continue
            nodes = list(ast.walk(module.tree))
            assigned = (literal(node.value) for node in nodes if isinstance(node, ast.Assign))
            roots = ["", *(text for text in assigned if isinstance(text, str))]
            for text in (text for node in nodes for text in _registered(node, data_set)):
                paths = (self._job.path(os.path.join(root, text)) for root in roots)
                found += [path for path in paths if os.path.exists(path)][:1]
        return found

    def _nodes(self) -> Iterator[ast.AST]:
        return (node for module in self.modules for node in ast.walk(module.tree))

    def _imported_by(self, module: Program) -> Iterator[str]:
        here = os.path.dirname(module.path)
        for node in ast.walk(module.tree):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            package, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
            roots = [os.path.normpath(os.path.join(here, *[os.pardir] * (level - 1)))]
            roots += [] if level else [self._job.folder, os.path.dirname(self._job.code.path)]
            for name in (package, *(f"{package}.{alias.name}" for alias in node.names)):
                for root in roots if name else ():
                    yield from self._files_of(os.path.join(root, *name.split(".")))

    def _files_of(self, stem: str) -> Iterator[str]:
        if not _ABOUT_DATA.search(os.path.relpath(stem, self._job.folder)):
            return
        # A catalog of data sets is often imported by its path, at run time.
        inside = (name for name in names_in(stem) if re.fullmatch(r"__init__\.py|.*catalog\.py", name))
        yield from filter(os.path.isfile, (f"{stem}.py", *(os.path.join(stem, name) for name in inside)))


def counts_class_folders(job: Job) -> bool:
    return not _COUNTS_FOLDERS.isdisjoint(job.code.names)


def data_set_names(job: Job) -> Iterator[tuple[Option, str]]:
    """The words of keys such as `DATASETS.TRAIN`, whose value may be a tuple written as text."""
    for option in job.options.given.values():
        last_parts = plain(option.flag).split(".")[-2:]
        if not option.is_switch and not {"dataset", "datasets"}.isdisjoint(last_parts):
            yield from ((option, name) for name in re.findall(r"[A-Za-z][\w.-]*", option.text))


def _registered(node: ast.AST, name: str) -> Iterator[str]:
    entries: list[ast.expr] = []
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        entries = [value for key, value in pairs if isinstance(key, ast.Constant) and key.value == name]
    elif isinstance(node, ast.Call) and node.args and getattr(node.args[0], "value", None) == name:
        entries = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
    for inner in (inner for entry in entries for inner in ast.walk(entry)):
        if isinstance(inner, ast.Constant) and isinstance(inner.value, str) and inner.value:
            yield inner.value


def _numbered_from(node: ast.AST, about: re.Pattern[str]) -> int | None:
    """For `{label: i for i, label in enumerate(labels)}`, the first number."""
    if not isinstance(node, ast.DictComp):
        return None
    call, target = node.generators[0].iter, node.generators[0].target
    if not isinstance(call, ast.Call) or last_name(call.func) != "enumerate":
        return None
    number = last_name(target.elts[0]) if isinstance(target, ast.Tuple) and target.elts else None
    if all(last_name(inner) != number for inner in ast.walk(node.value)):
        return None
    if not (about.search(text := ast.unparse(node)) or re.search(r"\b(set|unique)\(", text)):
        return None
    starts = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    starts += [node.value.right] if isinstance(node.value, ast.BinOp) else []
    return int(any(literal(start) == 1 for start in starts))


def _shifts(node: ast.AST, about: re.Pattern[str]) -> bool:
    """As in `label - 1`, `label -= 1`, `int(cell) - 1` or `mask[mask == 7] = 0`."""
    if isinstance(node, ast.Assign):
        target = node.targets[0]
        if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Compare):
            return _is_label(target.value, about)
        is_sum = isinstance(getattr(node.value, "left", None), ast.BinOp)
        return _takes_one(node.value) and not is_sum and _is_label(target, about)
    if isinstance(node, ast.AugAssign):
        return _takes_one(node) and _is_label(node.target, about)
    if isinstance(node, ast.BinOp) and _takes_one(node):
        is_cell = isinstance(node.left, ast.Call) and last_name(node.left.func) == "int"
        return (is_cell and not _SIZE.search(ast.unparse(node.left))) or _is_label(node.left, about)
    return False


def _takes_one(node: ast.AST) -> bool:
    if not isinstance(node, ast.BinOp | ast.AugAssign) or not isinstance(node.op, ast.Sub):
        return False
    return bool(literal(node.right if isinstance(node, ast.BinOp) else node.value) == 1)


def _thresholds(node: ast.AST, about: re.Pattern[str]) -> bool:
    """As in `mask / 255` or `mask > 0`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.FloorDiv):
        return literal(node.right) == 255 and _is_label(node.left, about)
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Gt):
        return literal(node.comparators[0]) in (0, 0.5, 127, 128) and _is_label(node.left, about)
    return False


def _is_label(node: ast.expr, about: re.Pattern[str]) -> bool:
    text = ast.unparse(node)
    return bool(about.search(text)) and not _SIZE.search(text)
