"""Wrap other people's functions, now or when their module is imported."""

from __future__ import annotations

import atexit
import functools
import sys
import threading
from typing import Any, Callable, Sequence

Function = Callable[..., Any]


def around(owner: Any, name: str) -> Callable[[Function], Function]:
    """Route calls of `owner.name`, where it exists, to a function that takes the original first."""

    def install(advice: Function) -> Function:
        original = getattr(owner, name, None)
        if original is None:
            return advice

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return advice(original, *args, **kwargs)

        setattr(owner, name, wrapper)
        return advice

    return install


def around_builtin(owner: Any, name: str, advice: Function) -> None:
    """The same for a function of `os` or `io`, which classes store without it becoming a method."""
    original = getattr(owner, name, None)
    if original is None:
        return
    wrapper = functools.update_wrapper(functools.partial(advice, original), original)
    setattr(owner, name, wrapper)
    for abilities in ("supports_dir_fd", "supports_fd", "supports_follow_symlinks"):
        if original in getattr(owner, abilities, ()):
            getattr(owner, abilities).add(wrapper)
    # Before Python 3.11, pathlib keeps references of its own.
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
    if accessor is not None and vars(accessor).get(name) is original:
        setattr(accessor, name, wrapper)


def after_import(name: str, action: Callable[[Any], object]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
        return
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.actions.setdefault(name, []).append(action)


class _Finder:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[Any], object]]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> Any:
        if name not in self.actions:
            return None
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec: Any = finder.find_spec(name, path, target)
                if spec is not None:
                    spec.loader = spec.loader and _HookedLoader(spec.loader)
                    return spec
        return None


class _HookedLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for action in _finder.actions.pop(module.__spec__.name, ()):
            action(module)


_finder = _Finder()


def enter_in_every_thread(context: Callable[[], Any]) -> None:
    """In this one from now on, and in each that starts later. A mode of torch holds for one thread only."""
    own = context()
    own.__enter__()
    if threading.current_thread() is threading.main_thread():
        atexit.register(own.__exit__, None, None, None)

    @around(threading.Thread, "_bootstrap_inner")
    def in_thread(original: Function, thread: Any) -> None:
        with context():
            original(thread)
