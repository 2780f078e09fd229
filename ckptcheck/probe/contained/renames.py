"""An overlay in a user namespace cannot rename a folder that was there before the run, so it is copied."""

from __future__ import annotations

import errno
import os
from typing import Any

from ..patching import Function, around_builtin


def install() -> None:
    for name in ("rename", "replace"):
        around_builtin(os, name, _rename)


def _rename(original: Function, src: Any, dst: Any, **options: Any) -> None:
    try:
        original(src, dst, **options)
    except OSError as error:
        if error.errno != errno.EXDEV or options or not _is_folder_on_one_device(src, dst):
            raise
        import shutil
        import tempfile

        copy = tempfile.mkdtemp(dir=os.path.dirname(os.path.abspath(dst)))
        shutil.copytree(src, copy, symlinks=True, dirs_exist_ok=True)
        original(copy, dst)
        shutil.rmtree(src)


def _is_folder_on_one_device(src: Any, dst: Any) -> bool:
    return os.path.isdir(src) and os.stat(src).st_dev == os.stat(os.path.dirname(os.path.abspath(dst))).st_dev
