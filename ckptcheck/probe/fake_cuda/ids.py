"""Check ids before an embedding or a loss is given them. The dry run and the guard share this."""

from __future__ import annotations

import functools
import sys
import traceback
from typing import Any, Callable, NamedTuple

import torch

from .stack import owner


class BadIds(NamedTuple):
    field: str
    # embedding, loss or one_hot
    use: str
    limit: int
    lowest: int
    highest: int
    number: int


class _Lookup(NamedTuple):
    """Where a kernel's arguments are, each as a position and a keyword."""

    use: str
    ids: tuple[int, str]
    table: tuple[int, str]
    ignored: tuple[int, str] | None = None


_ROWS = _Lookup("embedding", (1, "indices"), (0, "weight"))
_CLASSES = _Lookup("loss", (1, "target"), (0, "input"), (4, "ignore_index"))
# torch.nn.functional looks these up at each call, so it does not matter how the script imported it.
_KERNELS = (
    (torch, "embedding", _ROWS),
    (torch, "embedding_bag", _ROWS),
    (torch, "embedding_renorm_", _ROWS),
    (torch._C._nn, "cross_entropy_loss", _CLASSES),
    (torch._C._nn, "nll_loss_nd", _CLASSES),
    (torch.nn.functional, "one_hot", _Lookup("one_hot", (0, "tensor"), (1, "num_classes"))),
)
_DEFAULT_IGNORED = -100


def watch(react: Callable[[BadIds], None], seen: Callable[[], None] = lambda: None) -> Callable[[], None]:
    """Call `react` before a kernel gets ids that it cannot index. Returns the function that undoes this."""
    originals = [(home, name, getattr(home, name)) for home, name, _ in _KERNELS]
    for (home, name, original), (_, _, lookup) in zip(originals, _KERNELS):
        wrapper = _checked(original, lookup, react, seen)
        # TorchScript knows its operators by the identity of the function.
        for function in (original, wrapper):
            torch.jit._builtins._register_builtin(function, f"aten::{name}")
        setattr(home, name, wrapper)

    def undo() -> None:
        for home, name, original in originals:
            torch.jit._builtins._get_builtin_table().pop(id(getattr(home, name)), None)
            setattr(home, name, original)

    return undo


def _checked(
    kernel: Callable[..., Any], lookup: _Lookup, react: Callable[[BadIds], None], seen: Callable[[], None]
) -> Callable[..., Any]:
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)

    @functools.wraps(kernel)
    def checked(*args: Any, **kwargs: Any) -> Any:
        def argument(place: tuple[int, str], default: Any = None) -> Any:
            return args[place[0]] if place[0] < len(args) else kwargs.get(place[1], default)

        if not is_compiling() and not torch.jit.is_tracing():
            ids, limit = argument(lookup.ids), _limit(lookup.use, argument(lookup.table))
            if limit is not None and _has_ids(ids):
                seen()
                ignored = lookup.ignored and argument(lookup.ignored, _DEFAULT_IGNORED)
                bad = _outside(ids, limit, ignored)
                if bad is not None:
                    react(BadIds(_field(lookup.use, kernel.__name__), lookup.use, limit, *bad))
        return kernel(*args, **kwargs)

    return checked


def _limit(use: str, table: Any) -> int | None:
    if use == "one_hot":
        return table if isinstance(table, int) and table > 0 else None
    if not isinstance(table, torch.Tensor) or not table.dim():
        return None
    return int(table.shape[1 if use == "loss" and table.dim() > 1 else 0])


def _has_ids(ids: Any) -> bool:
    if not isinstance(ids, torch.Tensor) or ids.dtype not in (torch.int64, torch.int32):
        return False
    if ids.is_meta or getattr(ids, "is_nested", False):
        return False
    # A CUDA graph that is being captured may not wait for a value.
    return bool(ids.numel()) and not (ids.is_cuda and torch.cuda.is_current_stream_capturing())


def _outside(ids: Any, limit: int, ignored: int | None) -> tuple[int, int, int] | None:
    """The lowest id, the highest, and the number that are bad. A healthy batch costs one transfer."""
    used = ids if ignored is None else ids.masked_fill(ids == ignored, 0)
    try:
        lowest, highest = torch.stack(torch.aminmax(used)).tolist()
    except RuntimeError:
        # Under vmap and its kin, tensors have no values to read.
        return None
    if lowest >= 0 and highest < limit:
        return None
    return lowest, highest, int(((used < 0) | (used >= limit)).sum())


def _field(use: str, kernel: str) -> str:
    """The name of the module at work, as its outermost owner on the stack knows it."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    selves = [frame.f_locals.get("self") for frame in frames if "self" in frame.f_code.co_varnames]
    modules = [one for one in selves if isinstance(one, torch.nn.Module)]
    function = {"cross_entropy_loss": "cross_entropy", "nll_loss_nd": "nll_loss"}.get(kernel, kernel)
    if not modules:
        return function
    module = modules[0]
    names = (name for top in reversed(modules) for name, one in top.named_modules() if one is module and name)
    scripts = (frame for frame in frames if owner(frame.f_code.co_filename) != "plumbing")
    variables = (
        name for frame in scripts for name, one in frame.f_locals.items() if one is module and name != "self"
    )
    name = next(names, None) or next(variables, None) or type(module).__name__
    calls_function = use != "embedding" and not isinstance(module, torch.nn.modules.loss._Loss)
    return f"{function} in {name}" if calls_function else str(name)
