"""A LoRA file that comes with no config, against the one base model that the same command names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ckptcheck.commands.comparing import check_fit
from ckptcheck.commands.launch.reporter import LaunchReporter
from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.frameworks import frameworks
from ckptcheck.frameworks.base import Framework
from ckptcheck.jobs.common_flags import OTHER_MODELS
from ckptcheck.jobs.contents import Content
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.roles import words
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown
from ckptcheck.targets.request import Request

_MODEL_ROLES = ("weights", "resume", "adapter", "file")


class LoraChecks:
    def __init__(
        self, options: DiffOptions, reporter: LaunchReporter, content_of: Callable[[str], Content]
    ) -> None:
        self._options, self._reporter, self._content_of = options, reporter, content_of
        self._loras: dict[str, Checkpoint | None] = {}
        # Whether each pair of a LoRA and a base could be compared.
        self._compared: dict[tuple[str, str], bool] = {}

    def check(self, job: Job, present: Sequence[RequiredPath]) -> list[RequiredPath]:
        """Returns the needs of which nothing is left to check."""
        models = [need for need in job.needs if self._may_be_model(need, need in present)]
        if len(models) < 2:
            return []
        loras = [(need, lora) for need in models if need in present and (lora := self._lora(need))]
        base = _only_base([need for need in models if not self._loras.get(need.found.path)])
        if base is None or base not in present:
            return []
        done = []
        for need, lora in loras:
            pair = (lora.path, shown(base.found.path))
            if pair not in self._compared:
                self._compared[pair] = False
                what, fit = f"whether {lora.path} fits {pair[1]}", partial(self._fit, lora, pair[1])
                self._reporter.report(job, need, self._reporter.attempt("restore", what, lora.path, fit))
            # A resume has its optimizer too.
            if self._compared[pair] and need.role != "resume":
                done.append(need)
        return done

    def _may_be_model(self, need: RequiredPath, is_present: bool) -> bool:
        if need.role != "file":
            return need.role in _MODEL_ROLES
        return self._content_of(need.found.path) == "checkpoint" if is_present else bool(need.remote)

    def _lora(self, need: RequiredPath) -> Checkpoint | None:
        path = need.found.path
        if path not in self._loras:
            try:
                checkpoint = read_checkpoint(Source(shown(path)))
                self._loras[path] = checkpoint if _owner(checkpoint) else None
            except (Fault, CannotCheck, OSError):
                # The check of the file itself says what is wrong with it.
                self._loras[path] = None
        return self._loras[path]

    def _fit(self, lora: Checkpoint, base: str, log: Log) -> None:
        owner = _owner(lora)
        if model := owner and owner.model(Request(Source(base), lora, self._options)):
            log.take(lora.remarks)
            log.add(*check_fit(lora, model, self._options, log).differences)
            log.coverage.settle(lora.path)
            self._compared[lora.path, base] = True


def _owner(checkpoint: Checkpoint) -> Framework | None:
    return next((framework for framework in frameworks() if framework.is_bare_adapter(checkpoint)), None)


def _only_base(models: Sequence[RequiredPath]) -> RequiredPath | None:
    """None where several could be meant, as with a base and a refiner."""
    starts = [need for need in models if need.role == "weights"]
    candidates = starts or [need for need in models if OTHER_MODELS.isdisjoint(words(need.flag))]
    return candidates[0] if len(candidates) == 1 else None
