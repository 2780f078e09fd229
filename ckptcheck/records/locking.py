"""Where a lock meets the readers: it is offered every question that one of them answers about a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

if TYPE_CHECKING:
    from ckptcheck.records.log import Log
    from ckptcheck.records.source import Source

_Reader = TypeVar("_Reader", bound=Callable[..., Any])


class Lock(Protocol):
    """One that is being written, or one that answers for absent files."""

    def answer(self, kind: str, source: Source, arguments: tuple[Any, ...], read: Callable[[], Any]) -> Any:
        """What `read` gives, or would give."""

    def opening(self, source: Source) -> None:
        """Called before more than the start of a file is read."""

    def hub_snapshot(self, name: str, revision: str, cached: str | None) -> str | None: ...

    def remote(self, url: str, connect: Callable[[], Source]) -> Source: ...

    def review(self, log: Log) -> bool:
        """Called with what one question has found. True says that any stop was for a gap."""


_current: ContextVar[Lock | None] = ContextVar("lock", default=None)
current_lock = _current.get


@contextmanager
def with_lock(lock: Lock | None) -> Iterator[None]:
    token = _current.set(lock)
    try:
        yield
    finally:
        _current.reset(token)


def lockable(kind: str) -> Callable[[_Reader], _Reader]:
    """For a reader that takes a source, then plain values. `kind` is the question's name in a lock file."""

    def decorate(read: _Reader) -> _Reader:
        @wraps(read)
        def read_or_recall(source: Source, *arguments: Any) -> Any:
            lock = _current.get()
            if lock is None:
                return read(source, *arguments)
            return lock.answer(kind, source, arguments, lambda: read(source, *arguments))

        return cast(_Reader, read_or_recall)

    return decorate
