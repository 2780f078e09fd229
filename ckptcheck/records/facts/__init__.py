"""What checks establish, as typed values with no words. `rules` gives each its finding, last of all."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Literal, TypeVar

Severity = Literal["error", "warning", "note"]
_Self = TypeVar("_Self", bound="Fact")


if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:
    # Only type checkers read it, and Python 3.10 lacks it.
    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(frozen_default=True)
class _Frozen:
    """Each subclass is a frozen dataclass, without the methods that would only slow start-up."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)


class Circumstance(_Frozen):
    """What a command knows beyond the fact itself, such as the script's line that leads to it."""

    # The file of `rules` that has the words for it.
    topic: ClassVar[str]


class Fact(_Frozen):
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
