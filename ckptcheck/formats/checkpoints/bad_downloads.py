"""Files that stand where a checkpoint, a vocabulary or data should be, and are something else."""

from __future__ import annotations

import re
from typing import NoReturn

from ckptcheck.files.suffixes import WEIGHT_SUFFIXES
from ckptcheck.records.errors import CannotCheck, broken
from ckptcheck.records.source import Source
from ckptcheck.records.wording import byte_size

_WEB_PAGE = re.compile(rb"[^<\w\0]{0,3}\s*<(!doctype html|html[ >]|head>|\?xml.*<Error>)", re.I | re.S)


def refuse_failed_download(source: Source) -> None:
    """Raises a fault for an empty file, a Git LFS pointer or a web page."""
    head = source.read(0, 1024)
    if not head:
        raise broken(source, "is empty (0 bytes)", "Copy it again; a save to a full disk leaves such a file")
    if head.startswith(b"version https://git-lfs"):
        size = re.search(rb"^size (\d{1,18})", head, re.M)
        real = f"the {byte_size(int(size[1]))} file" if size else "the file"
        raise broken(source, f"is a Git LFS pointer, not {real} itself", "Run git lfs pull in its repository")
    if _WEB_PAGE.match(head):
        advice = "Download it again from the direct link; this one gave a sign-in, preview or error page"
        raise broken(source, "is a web page", advice)


def refuse(source: Source) -> NoReturn:
    """Say what a file is that no reader recognises."""
    from ckptcheck.formats.checkpoints.foreign import refuse_foreign_file

    refuse_failed_download(source)
    head = source.read(0, 1024)
    refuse_foreign_file(source, head)
    if not head.strip(b"\0"):
        raise broken(source, "starts with nothing but zero bytes, as an unfinished download or save does")
    if source.name.endswith(WEIGHT_SUFFIXES):
        start = head[:24].decode("ascii", "backslashreplace")
        raise broken(source, f"is in no checkpoint format: its {source.size()} bytes start with '{start}'")
    raise CannotCheck(f"{source} is not a checkpoint in any format that ckptcheck reads")
