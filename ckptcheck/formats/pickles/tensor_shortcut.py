"""Take the thirty instructions that `torch.save` writes for a plain tensor in one step.

This builds exactly what the machine would, four times as fast. Anything that departs from the usual
sequence does not match, and is left to the machine.
"""

from __future__ import annotations

import re
import struct
from typing import Any

from ckptcheck.formats.pickles.graph import Call, Global, Persistent

_GET = rb"(?:h.|j....)"
_INT = rb"(?:K.|M..|J....)"
_TUPLE = rb"(%b\x85|%b{2}\x86|%b{3}\x87|\(%b{4,8}t)r(....)" % ((_INT,) * 4)
_TENSOR = re.compile(
    # The function, then the storage's id: the word "storage", its class, its key, its device and its size.
    rb"(%b\(\(%b%b)X([\x01-\x0f])\0\0\0([0-9]+)r(....)(%b%b)tr(....)Q" % (_GET, _GET, _GET, _GET, _INT)
    # Offset 0, shape, strides, requires_grad false, an empty OrderedDict of hooks, and the call.
    + rb"K\0%b%b\x89(%b)\)Rr(....)tr(....)Rr(....)" % (_TUPLE, _TUPLE, _GET),
    re.DOTALL,
)
_PIECE = re.compile(rb"%b|%b" % (_GET, _INT), re.DOTALL)
_SLOTS = struct.Struct("<7I").pack


class TensorShortcut:
    def __init__(self, memo: list[Any], routine: set[Global], persistent: list[Persistent]) -> None:
        self._memo = memo
        self._routine = routine
        self._persistent = persistent
        self._known: dict[bytes, tuple[Any, ...]] = {}

    def forget(self) -> None:
        """A slot of the memo was filled again, so the same bytes may now mean something else."""
        self._known.clear()

    def take(self, data: bytes, at: int) -> tuple[Call, int] | None:
        """The tensor that starts at `at` by fetching a routine function, and the position after it."""
        found = _TENSOR.match(data, at)
        if found is None:
            return None
        head, length, key, a, tail, b, shape, c, strides, d, hooks, e, f, g = found.groups()
        known, memo = self._known, self._memo
        pieces = head + tail + hooks
        function, word, storage_class, device, size, hooks_class = known.get(pieces) or self._values(pieces)
        is_usual = type(hooks_class) is Global and hooks_class in self._routine and len(key) == length[0]
        n, slots = len(memo), b"".join((a, b, c, d, e, f, g))
        if not is_usual or slots != _SLOTS(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6):
            return None
        name = key.decode()
        identifier = (word, storage_class, name, device, size)
        sizes = known.get(shape) or self._values(shape)
        steps = known.get(strides) or self._values(strides)
        no_hooks = Call(hooks_class, ())
        storage = Persistent(identifier)
        self._persistent.append(storage)
        arguments = (storage, 0, sizes, steps, False, no_hooks)
        tensor = Call(function, arguments)
        memo += (name, identifier, sizes, steps, no_hooks, arguments, tensor)
        return tensor, found.end()

    def _values(self, pieces: bytes) -> tuple[Any, ...]:
        values = []
        for piece in _PIECE.findall(pieces):
            number = int.from_bytes(piece[1:], "little", signed=piece[:1] == b"J")
            values.append(self._memo[number] if piece[:1] in b"hj" else number)
        self._known[pieces] = tuple(values)
        return self._known[pieces]
