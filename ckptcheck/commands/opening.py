"""Open the checkpoint that a command names."""

from __future__ import annotations

from ckptcheck.files.locate import locate
from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.formats.checkpoints.partial import signs_of_a_part
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.log import Log
from ckptcheck.records.wording import listing


def open_checkpoint(path: str | Checkpoint, key: str | None, log: Log, values: bool = False) -> Checkpoint:
    """The Python API passes one that it has already described."""
    checkpoint = read_checkpoint(locate(path), key) if isinstance(path, str) else path
    log.take((*checkpoint.remarks, *signs_of_a_part(checkpoint)))
    where = f", with its weights at '{checkpoint.key}'" if checkpoint.key else ""
    log.check(f"{checkpoint.path} is whole{where}")
    if checkpoint.other_keys and key is None:
        log.skip(f"the weights at {listing(checkpoint.other_keys)}", "pass --key")
    if checkpoint.shadowed:
        from ckptcheck.commands.stale import check_shadowed

        check_shadowed(checkpoint, values, log)
    return checkpoint
