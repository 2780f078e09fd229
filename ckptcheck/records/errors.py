"""The two ways in which a check stops early."""

from __future__ import annotations

from ckptcheck.records.findings import Finding, Fix


class Fault(Exception):
    """An input is too damaged to go on with. That is an answer: exit status 1."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class CannotCheck(Exception):
    """The question could not be asked: exit status 2."""

    def __init__(self, reason: str, finding: Finding | None = None) -> None:
        super().__init__(reason)
        self.finding = finding


class NoCheckpoint(CannotCheck):
    """A folder holds no weights, or several sets and no rule to choose by."""


def broken(path: object, damage: str, advice: str | None = None) -> Fault:
    """A `broken-file` fault. `damage` continues a sentence that starts with the path."""
    fixes = (Fix(advice),) if advice else ()
    return Fault(Finding("broken-file", "error", f"{path} {damage}", str(path), fixes=fixes))


def cut_short(path: object, expected: int, actual: int) -> Fault:
    return broken(
        path,
        f"is cut short: it has {actual} bytes and needs at least {expected}",
        "Copy or download the file again, or use an earlier checkpoint",
    )


def over_limit(path: object, what: str, limit: int) -> CannotCheck:
    return CannotCheck(f"{path} is past the limit of {limit} {what}")


def needs_package(purpose: str, package: str, extra: str) -> CannotCheck:
    return CannotCheck(f"{purpose} needs the extra '{extra}'; install it with: pip install {package}")
