"""One folder for each framework, with all that is known of it. Other code asks through this registry."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module

from ckptcheck.conventions.general import Conventions
from ckptcheck.frameworks.base import Framework
from ckptcheck.records.checkpoint import Checkpoint

# Each folder has a `FRAMEWORK`. Where several apply, the first speaks.
FRAMEWORKS = (
    "peft",
    "diffusers",
    "nemo",
    "megatron",
    "verl",
    "opennmt",
    "fairseq",
    "llama_factory",
    "axolotl",
    "trl",
    "torchtune",
    "timm",
    "huggingface",
    "lightning",
    "image_captioning",
)


def frameworks() -> Iterator[Framework]:
    for folder in FRAMEWORKS:
        yield import_module(f"{__name__}.{folder}").FRAMEWORK


def conventions_of(checkpoint: Checkpoint) -> Conventions:
    for framework in frameworks():
        if conventions := framework.conventions(checkpoint):
            return conventions
    return Conventions(checkpoint)
