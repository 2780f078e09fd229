"""How much memory a new process can have."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

# A container's limit, in the two versions of cgroups.
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int | None:
    """In bytes; None where the system does not say."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError):
        sizes += [
            int(kb) * 1024 for kb in re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
        ]
    for file in _LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(file).read_text()))
    return min(sizes, default=None)
