"""The endings under which people save weights. A name only says where to look; content tells the format."""

from __future__ import annotations

# What `torch.save` writes.
TORCH_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".pth.tar", ".pt.tar")
# These promise a format that ckptcheck reads, so a file in no such format is damaged.
WEIGHT_SUFFIXES = (*TORCH_SUFFIXES, ".safetensors", ".gguf")
# With those that may hold something else, or a format that ckptcheck only names.
CHECKPOINT_SUFFIXES = (*WEIGHT_SUFFIXES, ".npz", ".nemo")


def holds_weights(name: str) -> bool:
    """Whether a file of a model folder is named as weights are, and not as the state for resuming."""
    is_state = name.startswith(("training_args", "rng_state", "optim", "sched", "scaler"))
    return name == "model_index.json" or (name.endswith(WEIGHT_SUFFIXES) and not is_state)
