"""The LoRA adapter that a command asks for, or does not, against its base and the run that it resumes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.config.options import Option
from ckptcheck.frameworks.peft.tensors import adapted_module
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts.trainers import OtherModulesAdapted, OtherTuning
from ckptcheck.records.log import Log


class LoraChoice(NamedTuple):
    is_adapter: bool
    # As PEFT is given them, and the option that says so. Empty where the trainer picks them.
    targets: str | Sequence[str] = ()
    named_by: Option | None = None

    def check_base(self, base: Checkpoint, log: Log) -> None:
        from ckptcheck.frameworks.peft import untrained

        config = {"target_modules": self.targets}
        if _is_adapter(base) or not untrained.names_modules(config):
            return
        if refusal := untrained.refusal_by_files(base, config):
            log.add(refusal)
        log.check(f"the adapter's target modules against the names in {base.path}")

    def check_resumed(self, saved: Checkpoint, base: Checkpoint | None, log: Log) -> None:
        """The optimizer holds only what is trained, so its groups differ where that does."""
        from ckptcheck.frameworks.peft import untrained

        if base and _is_adapter(base):
            return
        # A distributed save of an adapter need not have its config.
        modules = {module for name in saved.tensors if (module := adapted_module(name))}
        if (_is_adapter(saved) or bool(modules)) != self.is_adapter:
            log.add(OtherTuning(saved.path, self.is_adapter))
            return
        config = {"target_modules": self.targets}
        if not (base and modules and untrained.names_modules(config) and untrained.keeps_its_names(base)):
            return
        was, now = _last_names(modules), _last_names(untrained.targeted(config, base.tensors))
        # Where nothing is targeted, the base has a finding of its own.
        if now and was != now:
            log.add(OtherModulesAdapted(saved.path, was, now))


def _last_names(modules: set[str]) -> list[str]:
    return sorted({module.rpartition(".")[2] for module in modules})


def _is_adapter(checkpoint: Checkpoint) -> bool:
    return "adapter_config" in checkpoint.companions
