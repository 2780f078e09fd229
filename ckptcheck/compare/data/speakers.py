"""The table that a speech model's speaker ids index."""

from __future__ import annotations

import re

from ckptcheck.conventions.class_head import ClassHead
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.dataset import Limit

_TABLE = re.compile(r"(^|\.)(emb_g|(spk|speaker)s?_?emb(ed|edding)?s?|embed_speaker)\.weight$")


def speaker_table(checkpoint: Checkpoint) -> ClassHead | None:
    tables = {
        tensor.shape[0]: name
        for name, tensor in checkpoint.tensors.items()
        if _TABLE.search(name) and len(tensor.shape) == 2
    }
    return ClassHead(Limit(*tables.popitem()), None) if len(tables) == 1 else None
