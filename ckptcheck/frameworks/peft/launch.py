"""The LoRA adapter that a command asks for, or does not, against its base and the run that it resumes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.config.options import Option
from ckptcheck.frameworks.peft.tensors import adapted_module
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts.trainers import OtherModulesAdapted, OtherTuning, ResumeRefused
from ckptcheck.records.log import Log
from ckptcheck.records.wording import listing

_LINEAR = re.compile(r"(.*\.\d+\.(.*\.)?(\w+_proj|c_attn|c_fc|fc\d|dense\w*|query_key_value))\.weight")


class LoraChoice(NamedTuple):
    is_adapter: bool
    # As PEFT is given them, and the option that says so. Empty where the trainer picks them.
    targets: str | Sequence[str] = ()
    named_by: Option | None = None
    # Its `modules_to_save`, which are trained in full.
    kept_whole: Sequence[str] = ()

    def check_base(self, base: Checkpoint, log: Log) -> None:
        from ckptcheck.frameworks.peft import untrained

        config = {"target_modules": self.targets}
        if _is_adapter(base) or not untrained.names_modules(config):
            return
        if untrained.needs_built_names(base, config) and not untrained.targeted(config, base.tensors):
            why = f"no name in {base.path} matches, but transformers may rename its modules as it loads them"
            log.skip("restore", "the adapter's target modules", why)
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
        if not (base and modules and untrained.keeps_its_names(base)):
            return
        was = now = _last_names(modules)
        if untrained.names_modules(config):
            now = _last_names(untrained.targeted(config, base.tensors))
        elif self.targets == "all-linear":
            now = _last_names(modules | _surely_linear(base))
        # Where nothing is targeted, the base has a finding of its own.
        if now and was != now:
            log.add(OtherModulesAdapted(saved.path, was, now))
        elif lacking := _not_saved(
            untrained.targeted({"target_modules": self.kept_whole}, base.tensors), saved
        ):
            cause = f"the new run trains {listing(lacking)} in full, and {saved.path} holds no such weights"
            advice = "Keep the modules to save as the saved run had them"
            log.add(ResumeRefused(saved.path, cause, "PEFT would stop with a KeyError", (advice,)))


def _surely_linear(base: Checkpoint) -> set[str]:
    """A file does not say which class a layer has, so these go by name."""
    matrices = (name for name, tensor in base.tensors.items() if len(tensor.shape) == 2)
    return {found[1] for name in matrices if (found := _LINEAR.fullmatch(name))}


def _not_saved(modules: set[str], saved: Checkpoint) -> list[str]:
    held = {part for name in saved.tensors for part in name.split(".")}
    # Of two tied modules, the file may hold one.
    stated = str(saved.settings.get("modules_to_save"))
    return [name for name in _last_names(modules) if name not in held and name not in stated]


def _last_names(modules: set[str]) -> list[str]:
    return sorted({module.rpartition(".")[2] for module in modules})


def _is_adapter(checkpoint: Checkpoint) -> bool:
    return "adapter_config" in checkpoint.companions
