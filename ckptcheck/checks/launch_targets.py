"""What a command says about its model, as targets for `diff`. None of them imports a framework."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ckptcheck.checks.diff import compare
from ckptcheck.launch.disk import shown
from ckptcheck.launch.job import Job, Need
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Log
from ckptcheck.records.source import Source
from ckptcheck.records.target import DiffOptions
from ckptcheck.targets import vocabulary
from ckptcheck.targets.request import Request

Comparison = Callable[[Log], object]


def comparisons(
    job: Job,
    need: Need,
    checkpoint: Checkpoint,
    present: Sequence[Need],
    options: DiffOptions,
    opened: Callable[[Need], Checkpoint | None],
) -> Iterator[Comparison]:
    roles = ("vocab", "data") if job.trainer.encoded_data else ("vocab",)
    options = replace(options, resume=need.role == "resume")
    for other in [other for other in present if other.role in roles][:1]:

        def run(log: Log, other: Need = other) -> None:
            if target := vocabulary.load(Request(Source(shown(other.found.path)), checkpoint, options)):
                compare(checkpoint, target, options, log)

        yield run
