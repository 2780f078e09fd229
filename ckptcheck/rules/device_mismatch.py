"""Tensors of the CPU and of the GPU in one operation."""

from __future__ import annotations

from ckptcheck.compare.run.facts import DeviceMismatch
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import shape_text
from ckptcheck.rules.base import finding, to_finding

_MIXED = "on a GPU this raises RuntimeError: Expected all tensors to be on the same device"
# For each cause: the message, what would happen, and the fix.
_DEVICE_CAUSES = {
    "mixed": (
        "{operation} is given a tensor on the CPU and one on cuda:0",
        _MIXED,
        "Make the CPU tensor with device=other.device, or move it with .to(other.device); "
        "one that a module keeps needs register_buffer, and its layers nn.ModuleList",
    ),
    "destination": (
        "{operation} writes a result from cuda:0 into a tensor on the CPU",
        _MIXED,
        "Make the destination on the same device, or accumulate plain numbers with .item()",
    ),
    "index": (
        "a tensor on the CPU is indexed with one on cuda:0",
        "on a GPU this raises RuntimeError: indices should be either on cpu or on the same device",
        "Index with index.cpu(), or move the indexed tensor to the GPU",
    ),
    "lengths": (
        "pack_padded_sequence is given its lengths on cuda:0, and needs them on the CPU",
        "on a GPU this raises RuntimeError: 'lengths' argument should be a 1D CPU int64 tensor",
        "Pass lengths.cpu()",
    ),
    "numpy": (
        "a tensor on cuda:0 is handed to numpy",
        "on a GPU this raises TypeError: can't convert cuda:0 device type tensor to numpy",
        "Call .item() on a single number, or .detach().cpu() on any other tensor, where it is computed",
    ),
    "pin": (
        "a tensor on cuda:0 is to be pinned, as a data loader with pin_memory=True does",
        "on a GPU this raises RuntimeError: only dense CPU tensors can be pinned",
        "Pass pin_memory=False, or keep the data set on the CPU",
    ),
    "fork": (
        "a forked process, such as a data loader's worker, uses a tensor on cuda:0",
        "on a GPU this raises RuntimeError: Cannot re-initialize CUDA in forked subprocess",
        "Keep the data set on the CPU, and move each batch in the training loop",
    ),
    "counter": (
        "{operation} finds its step counters on the CPU, and needs them on cuda:0",
        "on a GPU the optimizer's step would stop with an error",
        "Move each state['step'] to its parameter's device, or leave capturable and fused off",
    ),
    "cpu generator": (
        "random numbers are drawn on cuda:0 from a generator of the CPU",
        "on a GPU this raises RuntimeError: Expected a 'cuda' device type for generator",
        "Make it with torch.Generator(device='cuda'), or draw on the CPU and move the result",
    ),
    "cuda generator": (
        "random numbers are drawn on the CPU from a generator of cuda:0",
        "on a GPU this raises RuntimeError: Expected a 'cpu' device type for generator",
        "Draw with device=generator.device, or use a plain torch.Generator(), as a data loader needs",
    ),
    "random state": (
        "set_rng_state is given a state on cuda:0, and needs it on the CPU",
        "on a GPU this raises TypeError: RNG state must be a torch.ByteTensor",
        "Pass state.cpu(), or load the checkpoint with map_location='cpu'",
    ),
    "autocast": (
        "binary_cross_entropy or BCELoss is called under CUDA's autocast",
        "on a GPU this raises RuntimeError: binary_cross_entropy and BCELoss are unsafe to autocast",
        "Drop the sigmoid and use BCEWithLogitsLoss, or compute the loss in float32 outside autocast",
    ),
    "scaler": (
        "GradScaler is to unscale the gradients of float16 weights",
        "on a GPU this raises ValueError: Attempting to unscale FP16 gradients",
        "Keep the trained weights in float32, and let autocast lower the precision",
    ),
}


@to_finding.register
def _mismatch(fact: DeviceMismatch) -> Finding:
    fault = fact.fault
    message, effect, advice = _DEVICE_CAUSES[fault.cause]
    sides = (("cpu", fault.cpu), ("cuda:0", fault.cuda))
    operation = "assignment" if fault.operation == "__setitem__" else fault.operation.replace("__", "")
    return finding(
        fact,
        message.format(operation=operation),
        Fix(advice),
        data={"operation": fault.operation},
        evidence=tuple(
            (device, f"{tensor.dtype} {shape_text(tensor.shape)}") for device, tensor in sides if tensor
        ),
        effect=effect,
    )
