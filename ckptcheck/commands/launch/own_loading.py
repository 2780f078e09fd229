"""Can the program's own code take the checkpoints that it is given? The code is read, and not run."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from typing import get_args

from ckptcheck.commands.launch.adapting import adapted_sizes
from ckptcheck.commands.launch.model import Opener
from ckptcheck.compare.implied_settings import compare_with_shapes
from ckptcheck.compare.matching import match_tensors
from ckptcheck.conventions.implied import Quantity
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.frameworks import conventions_of
from ckptcheck.jobs.job import Job, RequiredPath, names_in
from ckptcheck.jobs.load_facts import (
    BuiltOtherwise,
    EntriesAbsent,
    Form,
    LoadFact,
    NoStateDict,
    PartsUnknown,
    PrefixDiffers,
    TakenForModel,
    is_of_the_run,
)
from ckptcheck.jobs.load_trace import Handover, Load, LoadTrace
from ckptcheck.jobs.module_names import NamesInCode
from ckptcheck.jobs.objects import Instance, Loaded, Wrapped, as_loaded, is_from_lock
from ckptcheck.jobs.program import Program
from ckptcheck.jobs.project import ProjectCode
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.facts import Severity
from ckptcheck.records.locking import current_lock
from ckptcheck.records.log import Log
from ckptcheck.records.model import Model
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing
from ckptcheck.shell.disk import shown

MAX_SIBLINGS = 8
# Of a checkpoint's tensors. Fewer may be a buffer or a head that is known to be spare.
MIN_STRANDED_SHARE = 0.2

_NAMES_A_MODEL = re.compile(r"(self\.)?\w*(model|net|network|generator|encoder)\w{0,2}(\.module)?", re.I)
_IN_A_LAYER = re.compile(r"\.\d+\.")
_PREFIXES = ("module", "_orig_mod")


class OwnLoading:
    def __init__(
        self, job: Job, needs: Sequence[RequiredPath], opened: Opener, program_at: Callable[[str], Program]
    ) -> None:
        project = ProjectCode(job.code, job.command.folder, program_at)
        self._job, self._project, self._names = job, project, NamesInCode(project)
        by_path = {need.path: need for need in needs}
        self._checkpoint_at = cache(lambda path: opened(by_path[path]) if path in by_path else None)
        self._trace = LoadTrace(job, project, self._content)

    def _content(self, path: str) -> Loaded | None:
        checkpoint = self._checkpoint_at(path)
        return as_loaded(checkpoint, path) if checkpoint else None

    def check(self, need: RequiredPath, is_built: bool, log: Log) -> None:
        """Adds one fact at most. `is_built` says that the model itself was compared."""
        loads = [load for loaded, load in self._trace.loads.items() if loaded.path == need.path]
        loads = [load for load in loads if load.is_reached] or loads
        checkpoint = self._checkpoint_at(need.path) if loads else None
        if checkpoint is None:
            return
        faults = [next(self._faults(need, checkpoint, load, is_built), None) for load in loads]
        # Of loads that may or may not happen, a sound one may be the one that does.
        fact = next((f for f in faults if f and f.is_error), faults[0] if all(faults) else None)
        if isinstance(fact, EntriesAbsent) and is_from_lock(checkpoint) and fact.form != "state dict":
            what = f"whether {checkpoint.path} has {listing(map(repr, fact.wanted))}"
            log.skip("restore", what, "the lock does not record every entry")
        elif fact:
            log.add(fact)

    def _faults(
        self, need: RequiredPath, checkpoint: Checkpoint, load: Load, is_built: bool
    ) -> Iterator[LoadFact]:
        if load.misreads:
            yield _misread(checkpoint, load)
        for handover in () if is_built else load.handovers:
            # A lenient load may be the first of several tries.
            is_retried = sum(model is handover.model for model in self._trace.filled) > 1
            if isinstance(handover.model, Loaded) or (is_retried and not handover.is_strict):
                continue
            if self._names.has_own_loading:
                yield from self._sizes(need, checkpoint, handover)
            elif not handover.state.is_state_dict:
                yield from self._no_state_dict(checkpoint.path, handover)
            elif handover.tensors:
                yield from self._prefix(checkpoint.path, handover)
                yield from self._parts(checkpoint.path, handover)
                yield from self._sizes(need, checkpoint, handover)

    def _no_state_dict(self, path: str, handover: Handover) -> Iterator[LoadFact]:
        state, is_model = handover.state, _is_model(handover.model)
        project = self._project
        # An object of another kind may well take the whole checkpoint.
        others = any(project.method(each, "load_state_dict") for each in project.classes())
        if not is_model and (others or not _NAMES_A_MODEL.fullmatch(handover.model_name)):
            return
        inside = state.keys_of_weights()
        if state.kind == "model" or inside:
            severity = _severity(handover.is_sure and is_model)
            yield NoStateDict(
                path, handover.spot, _form(state), inside, handover.is_strict, severity=severity
            )

    def _prefix(self, path: str, handover: Handover) -> Iterator[LoadFact]:
        model, names = handover.model, tuple(handover.tensors)
        firsts = {name.partition(".")[0] for name in names}
        if isinstance(model, Wrapped) and "module" not in firsts:
            prefix, is_in_file = "module", False
        elif isinstance(model, Instance) and model.is_model and len(firsts) == 1 and self._project.is_whole:
            prefix, is_in_file = firsts.pop(), True
            if prefix not in _PREFIXES or prefix in self._names.assigned or self._may_add(prefix):
                return
        else:
            return
        yield PrefixDiffers(
            path,
            handover.spot,
            f"{prefix}.",
            is_in_file,
            handover.model_name,
            handover.is_strict,
            keys=names,
            severity=_severity(handover.is_sure),
        )

    def _may_add(self, name: str) -> bool:
        calls = (c for p in self._project.programs for n in ("add_module", "setattr") for c in p.calls(n))
        return any(getattr(argument, "value", None) == name for call in calls for argument in call.args)

    def _parts(self, path: str, handover: Handover) -> Iterator[LoadFact]:
        stranded, total = self._names.stranded(handover.tensors), len(handover.tensors)
        if not handover.is_strict and sum(len(each.tensors) for each in stranded) < total:
            # A decoder or a head may be left behind on purpose, unlike a part of every layer.
            stranded = [
                each
                for each in stranded
                if each.instead and _IN_A_LAYER.search(each.tensors[0].partition(f".{each.part}")[0] + ".")
            ]
        keys = tuple(name for each in stranded for name in each.tensors)
        if len(keys) >= MIN_STRANDED_SHARE * total:
            yield PartsUnknown(
                path, handover.spot, stranded, total, handover.is_strict, keys=keys, severity="warning"
            )

    def _sizes(self, need: RequiredPath, checkpoint: Checkpoint, handover: Handover) -> Iterator[LoadFact]:
        if not (handover.sizes and handover.state.is_state_dict):
            return
        built_at = (handover.model.inner if isinstance(handover.model, Wrapped) else handover.model).built_at
        adapts = adapted_sizes(self._job, need)
        if self._names.has_own_loading:
            # Such code may resize a table or a head, and hardly the whole model.
            adapts |= set(get_args(Quantity)) - {"width", "layers"}
        model = Model(built_at, settings=handover.sizes, adapts=adapts)
        match = match_tensors(conventions_of(replace(checkpoint, tensors=handover.tensors)), model, ())
        differences = compare_with_shapes(match, ()).differences
        # A lenient load fills a model of another depth as far as it can, and that may be meant.
        if any(handover.is_strict or each.quantity != "layers" for each in differences):
            keys = tuple(name for each in differences for name in each.names)
            changes = [each.change for each in differences]
            yield BuiltOtherwise(
                checkpoint.path, handover.spot, changes, built_at, keys=keys, severity="warning"
            )


def _severity(is_sure: bool) -> Severity:
    return "error" if is_sure else "warning"


def _is_model(value: object) -> bool:
    return isinstance(value, Wrapped) or (isinstance(value, Instance) and value.is_model)


def _form(loaded: Loaded) -> Form:
    if loaded.is_state_dict:
        return "state dict"
    return "dict" if loaded.kind == "other" else loaded.kind


def _misread(checkpoint: Checkpoint, load: Load) -> LoadFact:
    first = load.misreads[0]
    of, severity = first.of, _severity(first.is_sure)
    weights = [str(key) for key in of.keys_of_weights()]
    if first.how == "method":
        return TakenForModel(
            checkpoint.path, first.spot, first.name, next(iter(weights), None), severity=severity
        )
    wanted = list(dict.fromkeys(each.name for each in load.misreads if each.of is of and each.how == "key"))
    held = [str(key) for key in of.stored]
    unread = [] if of.is_state_dict else [str(key) for key in of.stored if key not in of.entries]
    return EntriesAbsent(
        checkpoint.path,
        first.spot,
        wanted,
        [str(key) for key in of.keys],
        _form(of),
        held,
        dict(_meant(wanted, unread, weights)),
        any(handover.state.is_state_dict for handover in load.handovers),
        None if of.keys else _sibling_with(checkpoint, wanted),
        severity=severity,
    )


def _meant(wanted: Sequence[str], unread: Sequence[str], weights: Sequence[str]) -> Iterator[tuple[str, str]]:
    wanted_weights = [key for key in wanted if not is_of_the_run(key)]
    for key in wanted:
        alike = [other for other in unread if is_of_the_run(other) == is_of_the_run(key)]
        if wanted_weights == [key]:
            alike = [other for other in alike if other in weights]
        close = [other for other in alike if key in other or other in key] or get_close_matches(key, alike, 1)
        if close := close or (alike if wanted_weights == [key] else []):
            yield key, close[0]


def _sibling_with(checkpoint: Checkpoint, wanted: Sequence[str]) -> str | None:
    """A lock should not come to describe files that were only looked at for a suggestion."""
    folder, own = os.path.split(os.path.abspath(checkpoint.path))
    suffix = os.path.splitext(own)[1]
    names = [name for name in names_in(folder) if name != own and os.path.splitext(name)[1] == suffix]
    for name in [] if current_lock() else reversed(names[-MAX_SIBLINGS:]):
        source = Source(shown(os.path.join(folder, name)))
        try:
            other = as_loaded(read_file(source), source.path) if source.is_file() else None
        except (Fault, CannotCheck, OSError):
            continue
        if other and set(wanted) <= set(map(str, other.stored)):
            return source.path
    return None
