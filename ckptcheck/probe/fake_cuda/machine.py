"""Make `torch.cuda` answer as a machine with one GPU would."""

from __future__ import annotations

import warnings
from collections import defaultdict
from types import SimpleNamespace
from typing import Any

import torch

from ..patching import Function, around
from . import marks, moves, stack
from .marks import CUDA

NAME = "ckptcheck fake GPU"
MEMORY = 80 * 2**30
CAPABILITY = (8, 0)
CUDNN_VERSION, NCCL_VERSION = 8900, (2, 18, 1)

_DO_NOTHING = """init _lazy_init set_device set_device_index set_device_idx synchronize empty_cache
    ipc_collect set_stream manual_seed manual_seed_all seed seed_all set_rng_state set_rng_state_all
    reset_peak_memory_stats reset_max_memory_allocated reset_max_memory_cached
    reset_accumulated_memory_stats set_per_process_memory_fraction set_sync_debug_mode
    _record_memory_history _dump_snapshot"""
_ZERO = """current_device current_device_index current_device_idx memory_allocated max_memory_allocated
    memory_reserved max_memory_reserved memory_cached max_memory_cached utilization initial_seed"""
_TOLD_OF_THE_GPU = ("torch.distributed.run", "torch.distributed.launch")
_TENSOR_TYPES = "Float Double Half BFloat16 Long Int Short Char Byte Bool"


class _Inert:
    """A stream, an event or a device context. Work on the CPU is always in order."""

    device = moves.GPU
    cuda_stream = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> _Inert:
        return self

    def __exit__(self, *details: Any) -> None:
        pass

    def _nothing(self, *args: Any, **kwargs: Any) -> None:
        pass

    record = wait = synchronize = wait_stream = wait_event = _nothing

    def record_event(self, event: Any = None) -> _Inert:
        return _Inert()

    def query(self) -> bool:
        return True

    def elapsed_time(self, other: Any) -> float:
        return 1.0


class _TensorType(type):
    """`torch.cuda.FloatTensor` and its kin."""

    on_cpu: Any

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("device", None)
        return cls.on_cpu(*args, **kwargs).cuda()

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.on_cpu) and bool(value.is_cuda)


def install() -> None:
    _answer_questions()
    _stand_in_for_types()
    _keep_places_in_files()
    # cuDNN wants the weights in one block of GPU memory.
    around(torch.nn.RNNBase, "flatten_parameters")(lambda original, module: None)
    # A script may allow only the attention kernels of a GPU.
    around(torch._C, "_set_sdp_use_math")(lambda original, enabled: original(True))
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _answering(None))
    for text in ("CUDA is not available", "no accelerator is found", "CUDA_VISIBLE_DEVICES"):
        warnings.filterwarnings("ignore", f".*{text}")


def _answering(value: Any) -> Function:
    return lambda *args, **kwargs: value


def _unless_torch_asks(value: Any, truth: Any) -> Function:
    """torch itself is told the truth, which turns off pinning, loss scaling and CUDA's autocast."""

    def answer(*args: Any, **kwargs: Any) -> Any:
        asker = stack.caller().f_globals.get("__name__", "")
        return truth if asker.startswith("torch.") and asker not in _TOLD_OF_THE_GPU else value

    return answer


def _answer_questions() -> None:
    properties = SimpleNamespace(
        name=NAME, total_memory=MEMORY, major=CAPABILITY[0], minor=CAPABILITY[1], multi_processor_count=108
    )
    answers: dict[str, Any] = {
        **dict.fromkeys(_DO_NOTHING.split(), _answering(None)),
        **dict.fromkeys(_ZERO.split(), _answering(0)),
        **dict.fromkeys(("Stream", "Event", "stream", "device", "device_of", "device_index"), _Inert),
        **dict.fromkeys(("current_stream", "default_stream"), _Inert),
        **dict.fromkeys(("mem_get_info", "get_memory_info"), _answering((MEMORY, MEMORY))),
        **dict.fromkeys(("is_bf16_supported", "is_tf32_supported"), _answering(True)),
        "is_available": _unless_torch_asks(True, False),
        "device_count": _unless_torch_asks(1, 0),
        "current_accelerator": _unless_torch_asks(torch.device("cuda"), None),
        "is_current_stream_capturing": _answering(False),
        "get_device_name": _answering(NAME),
        "get_device_capability": _answering(CAPABILITY),
        "get_device_properties": _answering(properties),
        "memory_summary": _answering(""),
        "memory_stats": lambda *args, **kwargs: defaultdict(int),
        "get_rng_state": lambda *args, **kwargs: torch.zeros(16, dtype=torch.uint8, device="cpu"),
        "get_rng_state_all": lambda: [torch.zeros(16, dtype=torch.uint8, device="cpu")],
    }
    for module in (torch.cuda, torch.cuda.random, torch.cuda.memory, getattr(torch, "accelerator", None)):
        for name, answer in answers.items():
            if hasattr(module, name):
                setattr(module, name, _own_copy(answer, name))
    torch.version.cuda = torch.version.cuda or "12.0"
    torch.cuda.nccl.version = _answering(NCCL_VERSION)
    for module, name, answer, truth in (
        (torch.backends.cuda, "is_built", True, torch.backends.cuda.is_built()),
        (torch.backends.cudnn, "is_available", True, False),
        (torch.backends.cudnn, "version", CUDNN_VERSION, None),
    ):
        setattr(module, name, _unless_torch_asks(answer, truth))


def _own_copy(answer: Function, name: str) -> Function:
    """torch's compiler keeps tables of these by identity, and refuses one object under two names."""
    if isinstance(answer, type):
        return type(name, (answer,), {})
    return lambda *args, **kwargs: answer(*args, **kwargs)


def _stand_in_for_types() -> None:
    for kind in _TENSOR_TYPES.split():
        on_cpu = getattr(torch, f"{kind}Tensor")
        members = {"on_cpu": on_cpu, "dtype": on_cpu.dtype, "is_cuda": True, "__module__": "torch.cuda"}
        setattr(torch.cuda, f"{kind}Tensor", _TensorType(f"{kind}Tensor", (), members))

    @around(torch, "set_default_tensor_type")
    def set_default_type(original: Function, kind: Any) -> None:
        on_cuda = ".cuda." in kind if isinstance(kind, str) else hasattr(kind, "on_cpu")
        moves.set_default_type(on_cuda)
        original(kind.replace(".cuda.", ".") if isinstance(kind, str) else getattr(kind, "on_cpu", kind))


def _keep_places_in_files() -> None:
    """`torch.save` tags each storage with its device, and `torch.load` puts it back there."""

    def tag(storage: Any) -> str | None:
        return "cuda:0" if marks.storage_place(storage) == CUDA else None

    def restore(storage: Any, location: str) -> Any:
        if not str(location).startswith("cuda"):
            return None
        marks.mark_storage(storage, CUDA)
        return storage

    torch.serialization.register_package(0, tag, restore)
    around(torch.jit, "load")(_load_script)
    # For `map_location=lambda storage, location: storage.cuda()`.
    marks.Storage.cuda = lambda storage, *args, **kwargs: restore(storage.clone(), "cuda")


def _load_script(original: Function, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    """TorchScript's files are read in C++, which knows that there is no GPU."""
    module = original(f, "cpu", *args, **kwargs)
    with marks.unwatched():
        for tensor in (*module.parameters(), *module.buffers()):
            marks.mark(tensor, moves.destination(map_location) or marks.UNKNOWN)
    return module
