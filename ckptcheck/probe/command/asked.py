"""What the host has asked, and the way back to it."""

from __future__ import annotations

import json
import os
import signal
import time
from contextlib import suppress
from typing import Any, NoReturn

from ..contained.start import sandbox

VARIABLE = "CKPTCHECK_BUILD"
GRACE_SECONDS = 30

question: dict[str, Any] = {}
if sandbox.get("hook") == "command.start":
    with open(os.path.join(os.environ[VARIABLE], "question.json"), encoding="utf-8") as _stream:
        question.update(json.load(_stream))


def is_checkpoint(path: Any) -> bool:
    """Whether it is one of the checkpoint's files, by whatever link or mirror it is reached."""
    return isinstance(path, (str, os.PathLike)) and real_path(path) in question["files"]


def real_path(path: Any) -> str:
    real: str = os.path.realpath(path)
    if sandbox["mirror"] and real.startswith(sandbox["mirror"]):
        real = real[len(sandbox["mirror"]) :]
    return real


def reply(answer: dict[str, Any]) -> None:
    """Each process has a file of its own. A later answer replaces its earlier one."""
    path = os.path.join(question["scratch"], f"answer-{os.getpid()}.json")
    with open(path, "w", encoding="utf-8") as stream:
        json.dump(answer, stream)


def stop() -> NoReturn:
    """Have all of the command ended. An exception, or even an exit, would run its save-on-exit code."""
    with suppress(OSError):
        os.kill(sandbox["pid"], signal.SIGUSR1)
        time.sleep(GRACE_SECONDS)
    os._exit(0)
