"""Read a command's output on a thread, so that a stderr which nobody reads cannot delay the time limit."""

from __future__ import annotations

import codecs
import os
import sys
import threading
import time
from contextlib import suppress

KEPT_BYTES = 8192
DRAIN_SECONDS = 1


class OutputReader(threading.Thread):
    """Keeps the end of what comes through a pipe. With `relay`, all of it goes to stderr too."""

    def __init__(self, pipe: int, relay: bool) -> None:
        super().__init__(daemon=True)
        self._pipe, self._relay = pipe, relay
        self._kept = b""
        self._is_showing = False

    def run(self) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with open(self._pipe, "rb", buffering=0) as stream:
            while chunk := stream.read(2**16):
                self._kept = (self._kept + chunk)[-KEPT_BYTES:]
                self._show(decoder.decode(chunk))
        if self._kept and not self._kept.endswith(b"\n"):
            self._show("\n")

    def tail(self, deadline: float) -> str:
        """Once the command has ended. A slow reader of stderr is waited for until the deadline."""
        self.join(DRAIN_SECONDS)
        while self._is_showing and time.monotonic() < deadline:
            self.join(DRAIN_SECONDS)
        return self._kept.decode(errors="replace")

    def _show(self, text: str) -> None:
        if not self._relay:
            return
        self._is_showing = True
        with suppress(OSError, ValueError):
            if sys.stderr is sys.__stderr__:
                # Stuck inside sys.stderr, this thread would hold a lock that Python needs to exit.
                os.write(2, text.encode())
            else:
                print(text, end="", file=sys.stderr, flush=True)
        self._is_showing = False
