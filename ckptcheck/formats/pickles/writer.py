"""Write a graph back as a pickle that loads to an equal object."""

from __future__ import annotations

import io
import pickle
import struct
from typing import Any

from ckptcheck.formats.pickles.graph import NO_STATE, Call, Global, OldText, Persistent

# The pure-Python pickler, which alone lets a subclass write instructions of its own.
_Pickler: Any = pickle._Pickler


def dump(root: Any, protocol: int, references: list[Persistent] | None = None) -> bytes:
    """Adds to `references` each one that it writes.

    Raises RecursionError for a graph nested deeper than Python's own pickler could write.
    """
    stream = io.BytesIO()
    writer = _Writer(stream, max(protocol, 2))
    writer.references = [] if references is None else references
    writer.dump(root)
    return stream.getvalue()


class _Writer(_Pickler):  # type: ignore[misc]
    references: list[Persistent]

    def _global(self, node: Global) -> None:
        if self.proto >= 4:
            self.save(node.module)
            self.save(node.name)
            self.write(pickle.STACK_GLOBAL)
        else:
            self.write(pickle.GLOBAL + f"{node.module}\n{node.name}\n".encode())
        self.memoize(node)

    def _persistent(self, node: Persistent) -> None:
        self.references.append(node)
        self.save(node.id)
        self.write(pickle.BINPERSID)

    def _old_text(self, node: OldText) -> None:
        if len(node.raw) < 256:
            self.write(pickle.SHORT_BINSTRING + bytes([len(node.raw)]) + node.raw)
        else:
            self.write(pickle.BINSTRING + struct.pack("<i", len(node.raw)) + node.raw)
        self.memoize(node)

    def _call(self, node: Call) -> None:
        self.save(node.function)
        self.save(node.args)
        if node.keywords is not None:
            self.save(node.keywords)
            self.write(pickle.NEWOBJ_EX)
        else:
            self.write(pickle.NEWOBJ if node.creates else pickle.REDUCE)
        if id(node) in self.memo:
            # Its own arguments led back to it, so it is already written and filled.
            self.write(pickle.POP + self.get(self.memo[id(node)][0]))
            return
        self.memoize(node)
        if node.items:
            self._batch(node.items, pickle.APPENDS)
        if node.entries:
            self._batch([part for entry in node.entries.items() for part in entry], pickle.SETITEMS)
        if node.state is not NO_STATE:
            self.save(node.state)
            self.write(pickle.BUILD)

    def _batch(self, parts: list[Any], instruction: bytes) -> None:
        self.write(pickle.MARK)
        for part in parts:
            self.save(part)
        self.write(instruction)

    dispatch = {  # noqa: RUF012
        **_Pickler.dispatch,
        Global: _global,
        Persistent: _persistent,
        OldText: _old_text,
        Call: _call,
    }
