"""An input that changes while it is read, on this machine or on a server."""

from ckptcheck.records.errors import CannotCheck


class InputChanged(CannotCheck):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} changed while it was being read; try again once nothing is writing to it")


class Versions:
    """What a server first said of each of its files."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}
        self._tags: dict[tuple[str, str], str] = {}

    def require_same(self, path: str, size: int, tag: str | None, issuer: str = "") -> None:
        """Each mirror of a file may be the `issuer` of an ETag of its own."""
        if self._sizes.setdefault(path, size) != size:
            raise InputChanged(path)
        bare = (tag or "").removeprefix("W/").strip('"')
        if bare and self._tags.setdefault((path, issuer), bare) != bare:
            raise InputChanged(path)
