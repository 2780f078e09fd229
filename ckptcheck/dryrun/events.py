"""Read the log that the fake GPU wrote: one JSON object on each line."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ckptcheck.records.causes import absent_entry_of, rebuild_of
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.run import (
    Absence,
    BadLoss,
    Batch,
    Crash,
    DeviceFault,
    IdFault,
    Raised,
    Restore,
    Site,
)
from ckptcheck.records.scripts import DryRun

Event = Mapping[str, Any]

_MILESTONES = ("python", "torch", "cuda", "forward", "lookup", "loss", "validation")


def read(lines: Iterable[str], trace: DryRun) -> None:
    for line in lines:
        try:
            event = json.loads(line)
        except ValueError:
            # The writer was killed in the middle of it.
            continue
        _take_progress(event, trace)
        _take_fault(event, trace)


def shown(path: str) -> str:
    """Relative where the path is in or near the current folder."""
    if not os.path.isabs(path):
        return path
    relative = os.path.relpath(path)
    return relative if len(relative) < len(path) and not relative.startswith("../../") else path


def _take_progress(event: Event, trace: DryRun) -> None:
    match event["event"]:
        case name if name in _MILESTONES:
            trace.reached.add(name)
        case "step":
            trace.steps = max(trace.steps, event["number"])
        case "cut":
            trace.cuts.add(event["kind"])
        case "stop":
            trace.stopped = trace.stopped or event["why"]
        case "unable":
            trace.unable = trace.unable or event["reason"]
        case "read":
            trace.read.append(shown(event["path"]))
        case "start":
            trace.starts[shown(event["path"])] = event["by"]
        case "opened":
            trace.opened.add(shown(event["path"]))
        case "trains":
            trace.trained.setdefault(_model(event), set()).update(event["names"])


def _take_fault(event: Event, trace: DryRun) -> None:
    site = _site(event.get("site") or {})
    match event["event"]:
        case "device":
            cpu, cuda = (one and _tensor(one["shape"], one["dtype"]) for one in (event["cpu"], event["cuda"]))
            trace.device_faults.append(DeviceFault(site, event["operation"], event["cause"], cpu, cuda))
        case "forgiven":
            trace.device_faults = [fault for fault in trace.device_faults if fault.site != site]
        case "ids":
            trace.id_faults.append(IdFault(site, *(event[name] for name in IdFault._fields[1:])))
        case "batch":
            trace.batches.append(Batch(site, *(event[name] for name in Batch._fields[1:])))
        case "bad-loss":
            trace.bad_losses.append(BadLoss(site, event["value"], event["step"]))
        case "absent":
            path = shown(event["path"])
            trace.absences.append(Absence(site, path, event["flag"], event["named"], event["checkpoint"]))
        case "restore":
            trace.restores.append(_restore(site, event))
            trace.rebuilds[_model(event), site] = rebuild_of(event.get("causes"), shown)
        case "groups":
            trace.refused_groups = (event["saved"], event["new"])
        case "crash":
            causes = tuple(Raised(**cause) for cause in event["causes"])
            frames = tuple(Site(shown(path), line, text or "") for path, line, text in event["frames"])
            crash = Crash(site, causes, frames, event["aside"], event["ours"])
            trace.crashes.append(crash)
            trace.absent_entries[crash] = absent_entry_of(event["absent_entry"], shown)
            trace.absent_files[crash] = tuple(map(shown, event["absent_files"]))


def _model(event: Event) -> str:
    return f"{event['pid']}:{event['model']}"


def _site(fields: Event) -> Site:
    if "path" not in fields:
        return Site()
    library = fields.get("library")
    return Site(shown(fields["path"]), fields["line"], fields["text"], _site(library) if library else None)


def _tensor(shape: Iterable[int] | None, dtype: str) -> Tensor:
    return Tensor((), dtype, layout="lazy") if shape is None else Tensor(tuple(shape), dtype)


def _tensors(described: Event) -> dict[str, Tensor]:
    return {name: _tensor(shape, dtype) for name, (shape, dtype) in described.items()}


def _restore(site: Site, event: Event) -> Restore:
    return Restore(
        site=site,
        model=_model(event),
        kind=event["kind"],
        path=event["path"] and shown(event["path"]),
        given=_tensors(event["given"]),
        expected=_tensors(event["expected"]),
        returned=frozenset(event["returned"]),
        in_file=event["in_file"] and _tensors(event["in_file"]),
        ties=tuple(map(tuple, event["ties"])),
        strict=event["strict"],
        by_library=event["by_library"],
        missing=tuple(event.get("missing", ())),
        unexpected=tuple(event.get("unexpected", ())),
        error=event.get("error"),
        loader=event.get("loader", "load_state_dict"),
        fresh=frozenset(event.get("fresh", ())),
    )
