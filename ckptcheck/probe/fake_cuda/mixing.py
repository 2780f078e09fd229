"""CUDA's rules for an operation whose tensors are on different devices.

The general rule is TensorIterator's, which `_find_common_device` in torch's fake_tensor.py repeats: all
tensors share a device, but a 0-dim CPU tensor may be an input. Where a rule is in doubt, the mix passes.
"""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

import torch

from .marks import CPU, CUDA, UNKNOWN, place, tensors_in


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These copy across devices, or read only the other tensor's shape. The result follows the first tensor.
_CROSSING = _names(
    """copy_ _foreach_copy_ view_as reshape_as expand_as resize_as resize_as_ is_same_size is_set_to set_
    _has_compatible_shallow_copy_type result_type broadcast_tensors atleast_1d atleast_2d atleast_3d
    new new_tensor new_full new_zeros new_ones new_empty full_like tensor_split split split_with_sizes
    ctc_loss pad_sequence sparse_coo_tensor module_load __deepcopy__ __setstate__
    __reduce_ex__ __set__ _make_subclass"""
)
# Their other arguments are lists of sizes, where a tensor of one element may stand for a number.
_SIZED = _names("view reshape expand repeat tile unflatten broadcast_to roll resize_ pad interpolate")
CONVERTERS = _names("tensor as_tensor asarray")
# These take a 0-dim tensor as a plain number, wherever it is.
FACTORIES = CONVERTERS | _names(
    """arange range linspace logspace zeros ones empty empty_strided full eye rand randn randint randperm
    tril_indices triu_indices hann_window hamming_window scalar_tensor"""
)
# These take a 0-dim CUDA tensor as an operand, so it cannot join a CPU tensor that has dimensions.
_ARITHMETIC = _names(
    """add sub rsub mul div truediv rdiv rtruediv true_divide floordiv floor_divide mod remainder pow
    radd rmul iadd isub imul idiv itruediv eq ne lt le gt ge and or xor maximum minimum where"""
)
# Their wrapper, in adaption.h, checks the device of every tensor, even of an empty one.
_JOINING = _names("cat concat concatenate stack hstack vstack dstack column_stack")
# These allow no CPU tensor beside a CUDA one, even with no dimensions.
_STRICT = _JOINING | _names("equal embedding")
# A packed sequence keeps its `batch_sizes`, the second argument, on the CPU.
_RECURRENT = _names("lstm gru rnn_tanh rnn_relu")
_INDEXING = _names("__getitem__ __setitem__ index_put index_put_")
# torch 1.12 moved CUDA indices to a CPU tensor without complaint.
_CUDA_MAY_INDEX_CPU = torch.__version__.startswith("1.12")


class Mismatch(NamedTuple):
    """`cause` is mixed, destination, index, lengths, numpy, pin, fork or counter."""

    cause: str
    on_cpu: Any
    on_cuda: Any


def judge(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | Mismatch:
    """The place of the result, or what CUDA would refuse."""
    if name in _RECURRENT and isinstance(args[1], torch.Tensor) and args[1].dtype == torch.int64:
        args = (args[0], *args[2:])
    tensors = list(tensors_in((args, kwargs) if kwargs else args))
    places = [place(tensor) for tensor in tensors]
    if name in FACTORIES:
        copies_tensor = name in CONVERTERS and args and isinstance(args[0], torch.Tensor)
        return places[0] if copies_tensor else CPU
    if CUDA not in places:
        return UNKNOWN if UNKNOWN in places else CPU
    if CPU not in places:
        return CUDA
    if name in _CROSSING or name in _SIZED:
        return places[0]
    if name in _INDEXING:
        return _indexing(name, args)
    if name.startswith("_foreach_"):
        return _each(name, args)
    return _mixed(name, tensors, kwargs.get("out"))


def _mixed(name: str, tensors: Sequence[Any], out: Any = None) -> str | Mismatch:
    on_cpu = [one for one in tensors if place(one) == CPU and not one.is_meta]
    if name not in _JOINING:
        # Callers pass empty tensors for arguments that go unused.
        on_cpu = [one for one in on_cpu if one.numel()]
    on_cuda = [one for one in tensors if place(one) == CUDA]
    if not on_cpu or not on_cuda:
        return CUDA if on_cuda else UNKNOWN
    if name in _STRICT:
        return Mismatch("mixed", on_cpu[0], on_cuda[0])
    sized_cpu = [one for one in on_cpu if one.dim()]
    sized_cuda = [one for one in on_cuda if one.dim()]
    if not sized_cuda and name.strip("_") not in _ARITHMETIC:
        return CPU if sized_cpu else UNKNOWN
    if sized_cpu:
        return Mismatch("mixed", sized_cpu[0], (sized_cuda or on_cuda)[0])
    in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    destination = tensors[0] if in_place else out
    if any(one is destination for one in on_cpu):
        return Mismatch("destination", destination, on_cuda[0])
    return CUDA


def _each(name: str, args: Sequence[Any]) -> str | Mismatch:
    """A foreach operation is judged position by position: its lists may span devices."""
    lists = [one for one in args if isinstance(one, (list, tuple))]
    for row in zip(*lists):
        verdict = _mixed(name[len("_foreach_") :], list(tensors_in(row)))
        if isinstance(verdict, Mismatch):
            return verdict
    return UNKNOWN


def _indexing(name: str, args: Sequence[Any]) -> str | Mismatch:
    subject, index = args[0], args[1]
    parts = index if isinstance(index, tuple) else (index,)
    # A 0-dim index is read as a number, and selects a view.
    advanced = [part for part in parts if isinstance(part, torch.Tensor) and part.dim()]
    home = place(subject)
    remote = [part for part in advanced if place(part) == CUDA]
    if home == CPU and remote and not _CUDA_MAY_INDEX_CPU:
        return Mismatch("index", subject, remote[0])
    value = args[2] if name != "__getitem__" and len(args) > 2 else None
    # Assigning to a view is a copy, which may cross. Scattering may not.
    scatters = advanced or any(isinstance(part, list) and set(map(type, part)) == {int} for part in parts)
    if scatters and isinstance(value, torch.Tensor) and value.numel() > 1:
        if (home, place(value)) == (CUDA, CPU):
            return Mismatch("mixed", value, subject)
        if (home, place(value)) == (CPU, CUDA):
            return Mismatch("mixed", subject, value)
    return home
