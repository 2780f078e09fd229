"""Data parallelism on the one fake GPU."""

from __future__ import annotations

import copy
import os
from typing import Any

import torch

from ..patching import Function, around
from .marks import unwatched
from .session import give_up

# Freeing a gloo group waits for its threads while holding the GIL, which they may need. So none is freed.
_groups: list[Any] = []


def install() -> None:
    if "RANK" in os.environ:
        _require_one(os.environ.get("WORLD_SIZE", "1"))
    around(torch.nn.DataParallel, "__init__")(_init_data_parallel)
    around(torch.nn.DataParallel, "forward")(_forward_data_parallel)
    around(torch.nn.parallel, "data_parallel")(_data_parallel)
    if not torch.distributed.is_available():
        return
    around(torch.distributed, "init_process_group")(_init_process_group)
    around(torch.distributed, "new_group")(_new_group)
    around(torch.distributed, "barrier")(lambda original, *args, **kwargs: None)
    torch.distributed.is_nccl_available = lambda: True
    around(torch.nn.parallel.DistributedDataParallel, "__init__")(_init_distributed)
    around(torch.nn.parallel.DistributedDataParallel, "forward")(_forward_distributed)
    # With one rank, batch norm has nothing to synchronize, but it insists on a real GPU.
    torch.nn.parallel.DistributedDataParallel._passing_sync_batchnorm_handle = lambda *args: None
    torch.nn.SyncBatchNorm.forward = torch.nn.modules.batchnorm._BatchNorm.forward


def _require_one(ranks: Any) -> None:
    if str(ranks).isdigit() and int(ranks) > 1:
        give_up(f"the command starts {ranks} ranks, and a dry run has one; try it with one process")


def _on_gpu(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.cuda()
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return value.to("cuda")
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(_on_gpu, value))
    if type(value) in (list, tuple):
        return type(value)(map(_on_gpu, value))
    if isinstance(value, dict):
        moved = copy.copy(value)
        for key, item in value.items():
            moved[key] = _on_gpu(item)
        return moved
    return value


def _init_data_parallel(original: Function, self: Any, module: Any, *args: Any, **kwargs: Any) -> None:
    original(self, module.cuda(), *args, **kwargs)
    self.device_ids, self.output_device, self.src_device_obj = [0], 0, torch.device("cuda", 0)


def _forward_data_parallel(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    if type(self).scatter is not torch.nn.DataParallel.scatter:
        # A subclass unpacks batches of its own kind there.
        return original(self, *args, **kwargs)
    return self.module(*_on_gpu(args), **_on_gpu(kwargs))


def _data_parallel(original: Function, module: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    keywords = args[3] if len(args) > 3 else kwargs.get("module_kwargs")
    return module(*_on_gpu(inputs if isinstance(inputs, tuple) else (inputs,)), **_on_gpu(keywords or {}))


def _init_process_group(original: Function, backend: Any = None, *args: Any, **kwargs: Any) -> None:
    ranks = args[2] if len(args) > 2 else kwargs.get("world_size", -1)
    _require_one(os.environ.get("WORLD_SIZE") if ranks in (-1, None) else ranks)
    # One rank has nobody to meet, so it needs neither the script's address nor its port.
    original("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    _groups.append(torch.distributed.group.WORLD)


def _new_group(original: Function, ranks: Any = None, *args: Any, **kwargs: Any) -> Any:
    group = original(ranks, backend="gloo")
    _groups.append(group)
    return group


def _init_distributed(
    original: Function, self: Any, module: Any, device_ids: Any = None, *args: Any, **kwargs: Any
) -> None:
    kwargs.pop("output_device", None)
    with unwatched():
        original(self, module, None, None, *args[1:], **kwargs)
    self._ckptcheck_moves_inputs = bool(device_ids)


def _forward_distributed(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    if getattr(self, "_ckptcheck_moves_inputs", False):
        args, kwargs = _on_gpu(args), _on_gpu(kwargs)
    return original(self, *args, **kwargs)
