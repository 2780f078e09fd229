"""Ask the user's own Hydra, in a process of its own: see probe/hydra_config.py."""

from __future__ import annotations

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from ckptcheck.records.errors import CannotCheck, cause_of, install_command

MAX_HYDRA_SECONDS = 30

_PROBE = Path(__file__).parent.parent / "probe" / "hydra_config.py"


class HydraProcess:
    """One serves all the configs of a check, which then share its time."""

    def __init__(self, python: str | None = None) -> None:
        self._python = python
        self._seconds_left: float = MAX_HYDRA_SECONDS
        self._interpreters: list[str] | None = None

    @property
    def obstacle(self) -> str:
        """Why there was no answer, and what would give one."""
        if self._seconds_left <= 0:
            return f"Hydra is past the limit of {MAX_HYDRA_SECONDS} s for one check"
        install = install_command("hydra-core")
        return f"that needs Hydra; activate the environment that has it, or run: {install}"

    def ask(self, question: dict[str, Any]) -> dict[str, Any] | None:
        import subprocess

        if self._interpreters is None:
            self._interpreters = interpreters(self._python)
        while self._interpreters and self._seconds_left > 0:
            python, start = self._interpreters[0], time.monotonic()
            try:
                # -E keeps the repository off the path where PYTHONPATH has it, and -B writes no caches.
                result = subprocess.run(
                    [python, "-E", "-B", str(_PROBE)],
                    input=json.dumps(question, default=str).encode(),
                    capture_output=True,
                    timeout=self._seconds_left,
                )
                answer: dict[str, Any] = json.loads(result.stdout.splitlines()[-1])
                return answer
            except OSError as error:
                if python == self._python:
                    raise CannotCheck(f"--python {python} cannot be started: {cause_of(error)}") from None
            except (subprocess.TimeoutExpired, IndexError, ValueError):
                pass
            finally:
                self._seconds_left -= time.monotonic() - start
            self._interpreters.pop(0)
        return None


def interpreters(python: str | None) -> list[str]:
    """Those that may have Hydra: the one that was named, ours, and the active environment's."""
    from importlib.util import find_spec

    found = [python] if python else []
    if find_spec("hydra") or find_spec("omegaconf"):
        found.append(sys.executable)
    for home in filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))):
        if os.path.realpath(home) != os.path.realpath(sys.prefix):
            paths = (os.path.join(home, name) for name in ("bin/python", "Scripts/python.exe", "python.exe"))
            found += filter(os.path.isfile, paths)
    return found
