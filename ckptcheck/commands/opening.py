"""Open the checkpoint that a command names."""

from __future__ import annotations

from ckptcheck.files.locate import locate
from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.formats.checkpoints.partial import signs_of_a_part
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts.files import NeedsClasses
from ckptcheck.records.log import Log
from ckptcheck.records.wording import listing


def open_checkpoint(
    path: str | Checkpoint, key: str | None, log: Log, values: bool = False, is_for_torch: bool = True
) -> Checkpoint:
    """The Python API passes one that it has already described.

    `is_for_torch` says that a plain `torch.load` will read it, which needs the classes that it names.
    """
    checkpoint = read_checkpoint(locate(path), key) if isinstance(path, str) else path
    log.take(remark for remark in checkpoint.remarks if is_for_torch or not isinstance(remark, NeedsClasses))
    log.add(*signs_of_a_part(checkpoint))
    where = f", with its weights at '{checkpoint.key}'" if checkpoint.key else ""
    log.check_routine(f"{checkpoint.path} is intact{where}", *checkpoint.paths)
    if checkpoint.other_keys and key is None:
        log.skip("tensors", f"the weights at {listing(checkpoint.other_keys)}", "pass --key", matters=False)
    if checkpoint.shadowed:
        from ckptcheck.commands.stale import check_shadowed

        check_shadowed(checkpoint, values, log)
    return checkpoint
