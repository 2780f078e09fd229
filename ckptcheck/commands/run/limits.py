"""Failures that are the dry run's own: how torch and its neighbours fail on a machine that has no GPU."""

from __future__ import annotations

import re
import signal

from ckptcheck.records.run import Crash, Trace
from ckptcheck.records.run_wording import crash_line, exception_text, first_line, site_text

REAL_GPU = "it needs a real GPU, as custom CUDA kernels do"
_GPU_PACKAGES = "triton|flash_attn|bitsandbytes|apex|xformers|cupy|pynvml|deepspeed|transformer_engine"
# What the text of a failure shows about the dry run's limits. The first that matches is taken.
CPU_LIMITS = (
    (r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|not linked with support for cuda", REAL_GPU),
    (r"Cannot access accelerator|Cannot initialize CUDA|dummy base class|attribute '_cuda_", REAL_GPU),
    (r"CUDA_HOME|\bnvcc\b|libcud\w+\.so|libnvidia|nvidia-smi|NVML|\d+ active drivers|CUDA driver", REAL_GPU),
    (r"(?i)must be (a )?CUDA|must be on (a )?(CUDA|GPU)|is_cuda\(\)|not implemented on the CPU", REAL_GPU),
    (r"with arguments from the 'CPU' backend|cannot be accessed from Triton|needs a non-CPU", REAL_GPU),
    (r"No backend type associated with device|ProcessGroupNCCL|have NCCL built in", REAL_GPU),
    (rf"No module named '({_GPU_PACKAGES})\b", "it imports a package for GPUs that is not installed here"),
    (r"not implemented for '(Half|BFloat16)'", "the CPU has no half-precision kernel for it"),
    (r"But your machine only has|(?i:invalid device (ordinal|id))", "it asks for several GPUs, and has one"),
    (r"DefaultCPUAllocator: (can't allocate|not enough)|\bMemoryError", "this machine ran out of memory"),
)
# The parts of torch that speak to the driver, or spread work over devices.
GPU_CODE = re.compile(
    r"/torch/(cuda/|distributed/fsdp/|nn/parallel/(comm|replicate|_functions|parallel_apply)\.py)"
)


_REFUSED_WRITE = "it writes to a place that cannot be redirected here, so the write was refused"
_REFUSALS = {
    "overlay": r"Read-only file system|Invalid cross-device link|Value too large for defined data type",
    **dict.fromkeys(("landlock", "landlock-only"), r"Permission denied|Invalid cross-device link"),
}


def limit_met(trace: Trace) -> str | None:
    """Why the failure is the dry run's and not the user's, where it is."""
    if trace.status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return "the command was killed, as happens when this machine runs out of memory"
    crash = trace.crash
    if crash and crash.ours:
        return _cannot_follow(crash, "its fake GPU failed", crash_line(crash))
    if crash and crash.frames and GPU_CODE.search(crash.frames[-1].path or ""):
        return _cannot_follow(crash, REAL_GPU, crash_line(crash))
    lines = [exception_text(cause) for cause in crash.causes] if crash else trace.last_output[-2:]
    refusal = [(_REFUSALS[trace.containment], _REFUSED_WRITE)] if trace.containment in _REFUSALS else []
    for pattern, why in (*CPU_LIMITS, *refusal):
        for line in lines:
            if re.search(pattern, line):
                return _cannot_follow(crash, why, first_line(line))
    return None


def _cannot_follow(crash: Crash | None, why: str, failure: str) -> str:
    where = f" at {site_text(crash.site)}" if crash and crash.site.path else ""
    return f"the dry run cannot follow the command{where}: {why} ({failure})"
