"""Each framework's conventions. Rules ask these objects, and never test for a framework by name."""

from __future__ import annotations

from ckptcheck.frameworks.fairseq import Fairseq
from ckptcheck.frameworks.general import Framework
from ckptcheck.frameworks.huggingface import HuggingFace
from ckptcheck.records.checkpoint import Checkpoint

# The first that recognises a checkpoint speaks for it.
FRAMEWORKS: tuple[type[Framework], ...] = (Fairseq, HuggingFace, Framework)


def framework_of(checkpoint: Checkpoint) -> Framework:
    return next(kind(checkpoint) for kind in FRAMEWORKS if kind.recognises(checkpoint))
