"""What a dry run met in the tensors themselves: devices, ids and losses."""

from __future__ import annotations

from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.run import BadLoss, DeviceFault, IdFault
from ckptcheck.records.wording import count, shape_text
from ckptcheck.rules.run_site import at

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
}
_TABLES = {"embedding": ("row", "rows"), "loss": ("class", "classes"), "one_hot": ("class", "classes")}


def device_mismatch(fault: DeviceFault) -> Finding:
    message, effect, advice = _DEVICE_CAUSES[fault.cause]
    sides = (("cpu", fault.cpu), ("cuda:0", fault.cuda))
    operation = "assignment" if fault.operation == "__setitem__" else fault.operation.replace("__", "")
    finding = Finding(
        "device-mismatch",
        "error",
        message.format(operation=operation),
        data={"operation": fault.operation},
        evidence=tuple((device, _described(tensor)) for device, tensor in sides if tensor),
        effect=effect,
        fixes=(Fix(advice),),
    )
    return at(fault.site, finding)


def _described(tensor: Tensor) -> str:
    return f"{tensor.dtype} {shape_text(tensor.shape)}"


def id_out_of_range(fault: IdFault) -> Finding:
    too_high = fault.highest >= fault.limit
    size, noun = count(fault.limit, *_TABLES[fault.use]), "id" if fault.use == "embedding" else "label"
    if not too_high:
        advice = "Set ignore_index to it" if fault.use == "loss" else "Pad with an id that has a row"
        advice += f", if {fault.lowest} is padding"
    elif fault.use == "embedding":
        advice = (
            f"Size it by the largest id plus one, here at least {fault.highest + 1}, or re-encode the data"
        )
    else:
        advice = f"Number the labels from 0, or allow for at least {fault.highest + 1} classes"
    # A child of nn.Sequential has only a number for a name.
    module = f"module {fault.field}" if fault.field[:1].isdigit() else fault.field
    finding = Finding(
        "id-out-of-range",
        "error",
        f"{module} has {size}, and is given the {noun} {fault.highest if too_high else fault.lowest}",
        data={
            "field": fault.field,
            "limit": fault.limit,
            "max": fault.highest,
            "min": fault.lowest,
            "count": fault.number,
        },
        evidence=((f"{count(fault.number, noun)} of this batch outside 0 to {fault.limit - 1}", ""),),
        effect="on a GPU this is a device-side assert, which names no module and no id",
        fixes=(Fix(advice),),
    )
    return at(fault.site, finding)


def bad_loss(loss: BadLoss) -> Finding:
    if loss.step == 1:
        advice = "Look for NaN in the inputs or weights, a log of zero, or a batch with every label ignored"
    else:
        advice = "Lower the learning rate or clip the gradients, and look for NaN in this batch"
    finding = Finding(
        "bad-values",
        "error",
        f"the loss is {loss.value} at step {loss.step}",
        data={"step": loss.step},
        effect="its gradients would spoil the weights, and the run would go on without learning",
        fixes=(Fix(advice),),
    )
    return at(loss.site, finding)
