"""How local paths stand to each other."""

import os
from pathlib import Path


def is_within(path: str, folder: str) -> bool:
    """By their text alone, so both must be normalised."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def folders_up(folder: str, levels: int) -> list[str]:
    """The folder and those above it, `levels` in all."""
    return [os.path.join(folder, *[os.pardir] * level) for level in range(levels)]


def is_same(one: str, other: str) -> bool:
    """Whether both lead to one file: through a link, another mount or names that differ in case."""
    try:
        return os.path.samefile(one, other)
    except (OSError, ValueError):
        return False


def lies_in(path: str, folder: str) -> bool:
    """Whether the path is the folder or lies below it. A link lies both where it is and where it leads."""
    above, name = os.path.split(path)
    places = {Path(os.path.realpath(path))}
    if os.path.islink(path):
        places.add(Path(os.path.realpath(above), name))
    return any(is_same(str(step), folder) for place in places for step in (place, *place.parents))
