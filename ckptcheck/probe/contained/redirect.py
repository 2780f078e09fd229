"""Send the interpreter's file operations to the mirror."""

from __future__ import annotations

import builtins
import functools
import io
import os
from typing import Any, Callable

from ..patching import Function, after_import, around, around_builtin
from .mirror import Mirror

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
Router = Callable[[str], str]


def install(root: str) -> None:
    mirror = Mirror(root)
    read, write, remove = mirror.for_reading, mirror.for_writing, mirror.for_removing
    read_link = functools.partial(read, follow=False)
    create = functools.partial(write, follow=False)
    overwrite = functools.partial(write, keep=False)

    def rename_from(path: str) -> str:
        return _detached_tree(mirror, create(path))

    routes: dict[str, tuple[Router | None, ...]] = {
        **dict.fromkeys(("stat", "access", "listdir", "scandir", "listxattr", "getxattr"), (read,)),
        **dict.fromkeys(("lstat", "readlink"), (read_link,)),
        **dict.fromkeys(("chmod", "chown", "utime", "truncate", "setxattr", "chdir"), (write,)),
        **dict.fromkeys(("remove", "unlink", "mkdir", "mkfifo"), (remove,)),
        **dict.fromkeys(("rename", "replace"), (rename_from, remove)),
        "rmdir": (create,),
        "link": (write, remove),
        "symlink": (None, remove),
    }
    for name, routers in routes.items():
        around_builtin(os, name, _routing(routers))

    def open_file(original: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        router = overwrite if "w" in mode else write if set(mode) & set("ax+") else read
        return original(_routed(file, router), mode, *args, **kwargs)

    def open_descriptor(original: Function, path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        router = overwrite if flags & os.O_TRUNC else write if flags & _WRITING_FLAGS else read
        return original(_routed(path, router, kwargs.get("dir_fd")), flags, *args, **kwargs)

    around_builtin(builtins, "open", open_file)
    around_builtin(io, "open", open_file)
    around_builtin(os, "open", open_descriptor)
    # Its safer way walks by descriptors, which the mirror cannot follow.
    after_import("shutil", _remove_trees_by_path)
    _wrap_native_files(read, write, overwrite)


def _remove_trees_by_path(shutil: Any) -> None:
    shutil._use_fd_functions = False
    shutil._rmtree_impl = getattr(shutil, "_rmtree_unsafe", None)


def _wrap_native_files(read: Router, write: Router, overwrite: Router) -> None:
    """These libraries open their files from C++ or Rust."""

    def wrap(owner: Any, name: str, position: int, keyword: str, router: Router) -> None:
        @around(owner, name)
        def routed(original: Function, *args: Any, **kwargs: Any) -> Any:
            if keyword in kwargs:
                kwargs[keyword] = _routed(kwargs[keyword], router)
            changed = [_routed(one, router) if at == position else one for at, one in enumerate(args)]
            return original(*changed, **kwargs)

    def in_torch(torch: Any) -> None:
        wrap(torch, "save", 1, "f", overwrite)
        wrap(torch.jit, "save", 1, "f", overwrite)
        wrap(torch.jit, "load", 0, "f", read)
        wrap(torch.jit.RecursiveScriptModule, "save", 1, "f", overwrite)

    def in_safetensors(safetensors: Any) -> None:
        wrap(safetensors, "serialize_file", 1, "filename", overwrite)
        wrap(safetensors, "safe_open", 0, "filename", read)

    def in_h5py(h5py: Any) -> None:
        @around(h5py.File, "__init__")
        def routed(
            original: Function, self: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any
        ) -> None:
            router = {"r": read, "w": overwrite}.get(mode, write)
            original(self, _routed(name, router), mode, *args, **kwargs)

    after_import("torch", in_torch)
    after_import("safetensors", in_safetensors)
    after_import("h5py", in_h5py)


def _routing(routers: tuple[Router | None, ...]) -> Function:
    keywords = ("src", "dst") if len(routers) == 2 else ("path",)

    def routed(original: Function, *args: Any, **kwargs: Any) -> Any:
        changed = list(args)
        for position, (router, keyword) in enumerate(zip(routers, keywords)):
            folder = kwargs.get("dir_fd", kwargs.get(f"{keyword}_dir_fd"))
            if router is not None and position < len(args):
                changed[position] = _routed(args[position], router, folder)
            elif router is not None and keyword in kwargs:
                kwargs[keyword] = _routed(kwargs[keyword], router, folder)
        return original(*changed, **kwargs)

    return routed


def _routed(path: Any, router: Router, folder: int | None = None) -> Any:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return path
    text = os.fsdecode(path)
    if folder is not None and not os.path.isabs(text):
        return path
    where = router(text)
    if where == text:
        return path
    return os.fsencode(where) if isinstance(path, bytes) else where


def _detached_tree(mirror: Mirror, where: str) -> str:
    """A link that is moved would no longer be known as a stand-in, so a folder is copied before it moves."""
    for entry in mirror.entries(where):
        if mirror.is_untouched(entry):
            mirror.detach(entry)
        _detached_tree(mirror, entry)
    return where
