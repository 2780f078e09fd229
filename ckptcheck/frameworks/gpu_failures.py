"""How torch and its neighbours fail on a machine that has no GPU."""

import re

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
