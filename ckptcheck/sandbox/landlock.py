"""Have the kernel refuse every change to files outside a few folders. It needs Linux 5.13."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from pathlib import Path

from ckptcheck.sandbox.linux import call, renounce_privileges

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
# Writing a file, then removing and making each kind of entry.
_CHANGES = 1 << 1 | sum(1 << bit for bit in range(4, 13))
# By the version that added them: moving between folders, and truncating.
_LATER_CHANGES = {2: 1 << 13, 3: 1 << 14}


def is_available() -> bool:
    try:
        call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return False
    return True


def allow_only(folders: Iterable[Path]) -> None:
    version = call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    changes = _CHANGES | sum(right for since, right in _LATER_CHANGES.items() if version >= since)
    ruleset = call("syscall", _CREATE_RULESET, struct.pack("Q", changes), 8, 0)
    for folder in folders:
        handle = os.open(folder, os.O_RDONLY)
        call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", changes, handle), 0)
    renounce_privileges()
    call("syscall", _RESTRICT_SELF, ruleset, 0)
