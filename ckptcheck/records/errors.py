"""The two ways in which a check stops early."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Broken, Missing
from ckptcheck.records.findings import Skipped
from ckptcheck.records.wording import command, listing, path_word

COPY_AGAIN = "Copy or download the file again, or use an earlier checkpoint"


class Fault(Exception):
    """An input is too damaged to go on with. That is an answer: exit status 1."""

    def __init__(self, fact: Fact) -> None:
        super().__init__(fact.damage if isinstance(fact, Broken) else f"{fact.path}: {fact.rule}")
        self.fact = fact


class CannotCheck(Exception):
    """The question could not be asked: exit status 2."""


class NotFound(CannotCheck):
    """A path that was given leads nowhere."""

    def __init__(self, fact: Missing) -> None:
        state = f"is a link to {fact.link_to}, which does not exist" if fact.link_to else "does not exist"
        if fact.is_remote:
            state += ": the server has nothing there (HTTP 404)"
        super().__init__(f"{fact.path} {state}")
        self.fact = fact


class NotDescribed(CannotCheck):
    """A file is absent, and the lock does not hold what is asked about it."""

    def __init__(self, path: str, what: str) -> None:
        why = (
            "it is not here, and the lock does not record that; if an entry is new, run ckptcheck lock again"
        )
        super().__init__(f"the {what} of {path} could not be checked: {why}")
        self.gap = Skipped(f"the {what} of {path}", why, "file")


class NoCheckpoint(CannotCheck):
    """A folder holds no weights, or several sets and no rule to choose by."""


class SeveralCheckpoints(NoCheckpoint):
    def __init__(self, folder: object, names: Sequence[str]) -> None:
        self.choice = f"{folder} holds {listing(names)}; name one of them"
        newest = command("ckptcheck", "inspect", path_word(str(folder)))
        super().__init__(f"{self.choice}; {newest} finds the newest")


def broken(path: object, damage: str, advice: str | None = None) -> Fault:
    """A `broken-file` fault. `damage` continues a sentence that starts with the path."""
    return Fault(Broken(str(path), f"{path} {damage}", advice))


def cut_short(path: object, expected: int, actual: int) -> Fault:
    return broken(
        path,
        f"is cut short: it has {actual} bytes and needs at least {expected}",
        COPY_AGAIN,
    )


def dead_link(path: object) -> Fault:
    return broken(path, "is a link to a file that is not there", "Download or copy the folder again")


def cause_of(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def over_limit(path: object, what: str, limit: int) -> CannotCheck:
    return CannotCheck(f"{path} is past the limit of {limit} {what}")


def needs_package(purpose: str, package: str, extra: str) -> CannotCheck:
    return CannotCheck(f"{purpose} needs the extra '{extra}'; install it with: {install_command(package)}")


def install_command(packages: str) -> str:
    """For ckptcheck's own environment, which a bare `pip` may not reach."""
    from importlib.util import find_spec

    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        return f"pipx inject {command(os.path.basename(sys.prefix))} {packages}"
    if find_spec("pip") is None:
        return f"uv pip install --python {command(sys.executable)} {packages}"
    return f"{command(sys.executable)} -m pip install {packages}"
