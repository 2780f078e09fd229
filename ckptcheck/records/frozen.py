"""A frozen dataclass that costs nothing until it is used.

Making a dataclass takes half a millisecond, and a check imports dozens that it never uses.
"""

from __future__ import annotations

from _thread import RLock
from dataclasses import Field, dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:
    # Only type checkers read it, and Python 3.10 lacks it.
    def dataclass_transform(**_):
        return lambda cls: cls


# The threads of a scan may each meet the same kind of damage first.
_MAKING = RLock()


class _FieldsOnFirstUse:
    """Stands where `dataclasses` keeps the fields of a class, until they are asked for."""

    def __get__(self, instance: object, owner: type) -> Any:
        with _MAKING:
            if vars(owner)["__dataclass_fields__"] is self:
                dataclass(frozen=True, eq=False, repr=False)(owner)
            return vars(owner)["__dataclass_fields__"]


@dataclass_transform(frozen_default=True)
class Frozen:
    """Each subclass is a frozen dataclass, whose instances are compared by identity."""

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        cls.__dataclass_fields__ = _FieldsOnFirstUse()  # type: ignore[assignment]

    def __new__(cls, *values: Any, **named_values: Any) -> Self:
        with _MAKING:
            fields(cls)
        return super().__new__(cls)
