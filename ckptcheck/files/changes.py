"""An input that changes while it is read, on this machine or on a server."""

from ckptcheck.records.errors import CannotCheck


class InputChanged(CannotCheck):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} changed while it was being read; try again once nothing is writing to it")
