"""What checks establish, as typed values with no words. `rules` gives each its finding, last of all."""

from __future__ import annotations

from dataclasses import KW_ONLY, replace
from typing import ClassVar, Literal, TypeVar

from ckptcheck.records.frozen import Frozen

Severity = Literal["error", "warning", "note"]
_Self = TypeVar("_Self", bound="Fact")


class Circumstance(Frozen):
    """What a command knows beyond the fact itself, such as the script's line that leads to it."""

    # The file of `rules` that has the words for it.
    topic: ClassVar[str]


class Fact(Frozen):
    """One cause. A subclass sets `rule`, and adds the values that tell it from others of its kind."""

    path: str | None
    _: KW_ONLY
    severity: Severity = "error"
    # The tensors that it touches, by their names in the checkpoint.
    keys: tuple[str, ...] = ()
    circumstances: tuple[Circumstance, ...] = ()

    @property
    def rule(self) -> str:
        """The name under which it is reported, and by which `--ignore` excuses it."""
        raise NotImplementedError

    @property
    def topic(self) -> str:
        """The file of `rules` that has the words for it."""
        return self.rule.replace("-", "_")

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    def given(self: _Self, circumstance: Circumstance, severity: Severity | None = None) -> _Self:
        known = (*self.circumstances, circumstance)
        return replace(self, circumstances=known, severity=severity or self.severity)
