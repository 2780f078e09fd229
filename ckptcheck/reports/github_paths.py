"""Paths as GitHub takes them: from the top of the repository, whichever folder the command runs in."""

from __future__ import annotations

import os
from pathlib import Path

# The gate's config first, since that is what asked for the check.
_STAND_INS = ("ckptcheck.toml", "pyproject.toml", "README.md")


def repository_root() -> Path:
    here = Path.cwd()
    checkouts = [folder for folder in (here, *here.parents) if os.path.exists(folder / ".git")]
    stated = os.environ.get("GITHUB_WORKSPACE")
    if stated and here.is_relative_to(workspace := Path(stated).resolve()):
        # The checkout may lie below the workspace, and the step may run in one of its submodules.
        inside = [folder for folder in checkouts if folder.is_relative_to(workspace)]
        return inside[-1] if inside else workspace
    return checkouts[0] if checkouts else here


def from_root(path: str | None, root: Path) -> str | None:
    """None for what cannot be a file of the repository: a URL, a path outside it, or its top folder."""
    if not path or "://" in path or "\0" in path:
        return None
    folder, name = os.path.split(os.path.abspath(path))
    # The repository itself may be reached through a link.
    for place in (Path(folder, name), Path(os.path.realpath(folder), name)):
        if root in place.parents:
            return place.relative_to(root).as_posix()
    return None


def stand_in(root: Path) -> str:
    """A file of the repository, for a finding that is about none."""
    here = Path.cwd()
    folders = [folder for folder in (here, *here.parents) if folder.is_relative_to(root)]
    usual = [folder / name for name in _STAND_INS for folder in folders]
    for file in [*usual, *sorted(root.glob("[!.]*"))]:
        if os.path.isfile(file):
            return file.relative_to(root).as_posix()
    return _STAND_INS[0]
