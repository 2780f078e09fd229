"""How local paths stand to each other."""

import os


def is_within(path: str, folder: str) -> bool:
    """By their text alone, so both must be normalised."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def folders_up(folder: str, levels: int) -> list[str]:
    """The folder and those above it, `levels` in all."""
    return [os.path.join(folder, *[os.pardir] * level) for level in range(levels)]
