"""What each `load_state_dict` of a dry run left out, as two sides for `diff` to compare."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ckptcheck.compare.differences import Absent, Converted, LeftOver, NothingLoads, Renamed
from ckptcheck.compare.names import modules
from ckptcheck.compare.run.facts import AtSite, InRestore
from ckptcheck.conventions.general import ADAPTER_TENSOR
from ckptcheck.records.causes import Rebuild
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.facts import Fact, Severity
from ckptcheck.records.model import Loader, Model
from ckptcheck.records.run import Restore
from ckptcheck.records.scripts import ScriptModel
from ckptcheck.records.source import Source

# A library's loader gives only the names of what it left behind, so only these can be told of it.
BY_NAME = (NothingLoads, Renamed, Absent, LeftOver)


def decisive(restores: Sequence[Restore]) -> Iterator[tuple[Restore, frozenset[str]]]:
    """The calls that count, each with what all the calls on its model filled."""
    by_model: dict[str, list[Restore]] = {}
    for restore in restores:
        if restore.path or restore.error or restore.missing:
            by_model.setdefault(restore.model, []).append(restore)
    for calls in by_model.values():
        total = frozenset().union(*map(filled, calls))
        for number, call in enumerate(calls):
            # A script may try one way, and then another with the same file.
            retried = any(filled(later) and later.path in (call.path, None) for later in calls[number + 1 :])
            if filled(call) or not retried:
                yield call, total


def filled(restore: Restore) -> frozenset[str]:
    if restore.error:
        return frozenset()
    names = restore.expected.keys() - restore.missing - restore.returned
    if restore.missing:
        # Batch norm supplies an absent counter, and does not call it missing.
        names -= {name for name in names if name.endswith("num_batches_tracked")} - restore.given.keys()
    return frozenset(names).union(*(tie for tie in restore.ties if not names.isdisjoint(tie)))


def is_whole(restore: Restore) -> bool:
    return not restore.unexpected and filled(restore) >= restore.expected.keys()


def base_of_adapter(restore: Restore) -> frozenset[str]:
    """Where the call loads an adapter, the tensors below it, which it is not meant to fill."""
    base = frozenset(name for name in restore.expected if not ADAPTER_TENSOR.search(name))
    # It may bring a head or an embedding along.
    is_adapter = any(map(ADAPTER_TENSOR.search, restore.given)) and 2 * len(base & filled(restore)) < len(
        base
    )
    return base if is_adapter else frozenset()


def sides(
    restore: Restore, filled_in_all: frozenset[str], rebuild: Rebuild | None
) -> tuple[Checkpoint, Model]:
    offered = {name: tensor for name, tensor in restore.given.items() if name not in restore.returned}
    target = ScriptModel(
        restore.kind, restore.expected, ties=restore.ties, has_run_settings=True, rebuild=rebuild
    )
    if _is_lenient(restore):
        target = replace(target, loader=Loader(restore.loader, False, False))
    if not restore.error:
        # The model's own hooks have had their say: what it took, it took.
        taken = {name: restore.expected[name] for name in filled(restore)}
        refused = {name: offered[name] for name in restore.unexpected if name in offered}
        offered = {**_filtered_out(restore, offered), **refused, **taken}
        unfilled = {*restore.missing, *restore.returned} - filled_in_all - restore.fresh
        target = replace(target, optional=frozenset(restore.expected.keys() - unfilled))
    return Checkpoint(
        Source(restore.path or "the state dict"), "state dict", _ordered(offered, restore)
    ), target


def _filtered_out(restore: Restore, offered: dict[str, Tensor]) -> dict[str, Tensor]:
    """What the script dropped for having no place, where it kept the file's names."""
    in_file = restore.in_file or {}
    if not offered.keys() <= in_file.keys():
        return {}
    return {name: tensor for name, tensor in in_file.items() if name not in restore.expected}


def _ordered(tensors: dict[str, Tensor], restore: Restore) -> dict[str, Tensor]:
    names = (*(restore.in_file or ()), *restore.given, *restore.expected)
    return {name: tensors[name] for name in names if name in tensors}


def _is_lenient(restore: Restore) -> bool:
    return not (restore.error and restore.strict)


def as_it_happened(fact: Fact, restore: Restore, from_pretrained: bool) -> Fact:
    """A difference at the script's line, graded by what the script chose to let through."""
    is_by_name = isinstance(fact, BY_NAME) or (isinstance(fact, Converted) and not restore.error)
    is_silent = fact.is_error and is_by_name and _is_lenient(restore)
    severity = fact.severity
    if is_silent and isinstance(fact, LeftOver):
        severity = "note"
    elif is_silent and isinstance(fact, Absent):
        severity = _missing_severity(fact.keys, restore, from_pretrained)
    return fact.given(InRestore(restore, is_silent), severity).given(AtSite(restore.site))


def _missing_severity(missing: Sequence[str], restore: Restore, from_pretrained: bool) -> Severity:
    """`strict=False` is how a script asks for a new head or an adapter. It also hides a lost layer."""
    if all(map(ADAPTER_TENSOR.search, missing)) or all(map(ADAPTER_TENSOR.search, restore.given)):
        return "note"
    parts = [glob.removesuffix(".*").split(".") for glob in modules(missing, restore.expected)]
    is_last = len(parts) == 1 and next(reversed(list(restore.expected))) in missing
    is_layer = len(parts[0]) > 1 and parts[0][-1].isdigit()
    if is_last and not is_layer and 2 * len(missing) <= len(restore.expected):
        return "note"
    whole_parts = all(len(part) == 1 for part in parts)
    return "warning" if whole_parts or restore.by_library or from_pretrained else "error"
