"""A command that failed: through a fault of its own, or through something that a dry run cannot do."""

from __future__ import annotations

import re
import signal

from ckptcheck.records.findings import Finding
from ckptcheck.records.run import Crash, Raised, Trace
from ckptcheck.records.wording import shortened
from ckptcheck.rules.run_site import at, place

SHOWN_LINES = 6
MAX_MESSAGE = 300

_REAL_GPU = "it needs a real GPU, as custom CUDA kernels do"
_GPU_PACKAGES = "triton|flash_attn|bitsandbytes|apex|xformers|cupy|pynvml|deepspeed|transformer_engine"
# What the text of a failure shows about the dry run's limits. The first that matches is taken.
_LIMITS = (
    (r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|not linked with support for cuda", _REAL_GPU),
    (r"Cannot access accelerator|Cannot initialize CUDA|dummy base class|attribute '_cuda_", _REAL_GPU),
    (r"CUDA_HOME|\bnvcc\b|libcud\w+\.so|libnvidia|nvidia-smi|NVML|\d+ active drivers|CUDA driver", _REAL_GPU),
    (r"(?i)must be (a )?CUDA|must be on (a )?(CUDA|GPU)|is_cuda\(\)|not implemented on the CPU", _REAL_GPU),
    (r"with arguments from the 'CPU' backend|cannot be accessed from Triton|needs a non-CPU", _REAL_GPU),
    (r"No backend type associated with device|ProcessGroupNCCL|have NCCL built in", _REAL_GPU),
    (rf"No module named '({_GPU_PACKAGES})\b", "it imports a package for GPUs that is not installed here"),
    (r"not implemented for '(Half|BFloat16)'", "the CPU has no half-precision kernel for it"),
    (r"But your machine only has|(?i:invalid device (ordinal|id))", "it asks for several GPUs, and has one"),
    (r"DefaultCPUAllocator: (can't allocate|not enough)|\bMemoryError", "this machine ran out of memory"),
)
# The parts of torch that speak to the driver, or spread work over devices.
_GPU_CODE = re.compile(
    r"/torch/(cuda/|distributed/fsdp/|nn/parallel/(comm|replicate|_functions|parallel_apply)\.py)"
)
_REFUSED_WRITE = "it writes to a place that cannot be redirected here, so the write was refused"
_REFUSALS = {
    "overlay": r"Read-only file system|Invalid cross-device link|Value too large for defined data type",
    "landlock": r"Permission denied|Invalid cross-device link",
}


def limit_met(trace: Trace) -> str | None:
    """Why the failure is the dry run's and not the user's, where it is."""
    if trace.status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return "the command was killed, as happens when this machine runs out of memory"
    crash = trace.crash
    if crash and crash.ours:
        return _cannot_follow(crash, "its pretence of a GPU failed", summary(crash))
    if crash and crash.frames and _GPU_CODE.search(crash.frames[-1].path or ""):
        return _cannot_follow(crash, _REAL_GPU, summary(crash))
    lines = [_line(cause) for cause in crash.causes] if crash else trace.last_output[-2:]
    refusal = [(_REFUSALS[trace.containment], _REFUSED_WRITE)] if trace.containment in _REFUSALS else []
    for pattern, why in (*_LIMITS, *refusal):
        for line in lines:
            if re.search(pattern, line):
                return _cannot_follow(crash, why, _brief(line))
    return None


def _cannot_follow(crash: Crash | None, why: str, failure: str) -> str:
    where = f" at {place(crash.site)}" if crash and crash.site.path else ""
    return f"the dry run cannot follow the command{where}: {why} ({failure})"


def run_failed(trace: Trace) -> Finding:
    if trace.crash is not None:
        return crashed(trace.crash, trace.steps)
    status = trace.status or 0
    how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
    return Finding(
        "run-failed",
        "error",
        f"the command {how} {_when(trace.steps)}",
        data={"status": status},
        evidence=tuple((line[:MAX_MESSAGE], "") for line in trace.last_output[-SHOWN_LINES:]),
    )


def crashed(crash: Crash, steps: int) -> Finding:
    raised = crash.causes[0]
    rest = raised.message.strip().splitlines()[1:][-SHOWN_LINES:]
    frames = [(place(frame), frame.text) for frame in crash.frames]
    finding = Finding(
        "run-failed",
        "error",
        f"the command stopped {_when(steps)} with {summary(crash)}",
        data={"exception": raised.kind},
        evidence=(*(frames if len(frames) > 1 else ()), *((line[:MAX_MESSAGE], "") for line in rest)),
    )
    return at(crash.site._replace(library=None), finding)


def summary(crash: Crash) -> str:
    return _brief(_line(crash.causes[0]))


def _line(raised: Raised) -> str:
    return f"{raised.kind}: {raised.message.strip()}".removesuffix(": ")


def _brief(text: str) -> str:
    return shortened(text.strip().partition("\n")[0], MAX_MESSAGE)


def _when(steps: int) -> str:
    return f"after step {steps}" if steps else "before its first step"
