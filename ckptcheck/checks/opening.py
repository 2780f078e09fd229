"""Open the checkpoint that a command names."""

from __future__ import annotations

from ckptcheck.checkpoints import read_checkpoint
from ckptcheck.files.locate import existing
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Log
from ckptcheck.records.wording import listing


def open_checkpoint(path: str, key: str | None, log: Log) -> Checkpoint:
    checkpoint = read_checkpoint(existing(path), key)
    log.take(checkpoint.remarks)
    where = f", with its weights at '{checkpoint.key}'" if checkpoint.key else ""
    log.check(f"{path} is whole{where}")
    if checkpoint.other_keys and key is None:
        log.skip(f"the weights at {listing(checkpoint.other_keys)}", "pass --key")
    return checkpoint
