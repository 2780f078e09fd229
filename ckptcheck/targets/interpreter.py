"""Have a model built in the user's interpreter, where nothing that it does can reach our report."""

from __future__ import annotations

import json
import os
import re
import signal
import struct
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck, install_command
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.wording import shortened

TIME_LIMIT_VARIABLE = "CKPTCHECK_BUILD_SECONDS"
DEFAULT_SECONDS = 120
MAX_REASON_CHARACTERS = 300

_START = Path(__file__).parent.parent / "probe" / "start.py"
_NUMBER_FORMATS = {"float16": "e", "float32": "f", "float64": "d", "int32": "i", "int64": "q"}
_FRAME = re.compile(r'File "(?!.*(?:-packages|/lib/python|probe/\w+\.py"|<frozen))(.*)", line (\d+)')


class Unavailable(Exception):
    """The model was not built, through no fault of its own. The message says what would unlock it."""


def require(package: str, options: DiffOptions) -> None:
    if not options.build:
        raise Unavailable(f"pass --python to have {package} build it")
    if options.python is None and find_spec(package) is None:
        # fairseq needs an old environment of its own.
        or_install = f", or run: {install_command('torch transformers')}" if package == "transformers" else ""
        raise Unavailable(f"{package} is not installed; name its interpreter with --python{or_install}")


def ask(
    builder: str, question: dict[str, Any], what: str, checkpoint: Checkpoint | None, options: DiffOptions
) -> dict[str, Any]:
    """The answer of `probe/BUILDER.py`. `what` names the model in a message."""
    import tempfile

    seconds = _time_limit()
    with tempfile.TemporaryDirectory(prefix="ckptcheck-") as scratch:
        folder = Path(scratch)
        whole = {**question, **stored(checkpoint), "builder": builder, "seconds": seconds, "scratch": scratch}
        (folder / "question.json").write_text(json.dumps(whole, default=str), "utf-8")
        status = _run(options.python or sys.executable, folder, seconds, builder)
        try:
            answer: dict[str, Any] = json.loads((folder / "answer.json").read_text("utf-8"))
        except (OSError, ValueError):
            raise CannotCheck(f"{what} could not be built: {_ending(folder, status, seconds)}") from None
    if "error" not in answer:
        return answer
    reason = one_line(answer["error"])
    if answer["absent"] and not answer["place"]:
        python = options.python or "ckptcheck's interpreter"
        raise Unavailable(f"{python} says: {reason}; install that, or name another with --python")
    if answer["unsupported"]:
        raise Unavailable(reason)
    place = f" at {_near(answer['place'])}" if answer["place"] else ""
    hint = "; if another interpreter has it, pass --python" if answer["absent"] else ""
    raise CannotCheck(f"{what} could not be built: {reason}{place}{hint}")


def stored(checkpoint: Checkpoint | None) -> dict[str, Any]:
    if checkpoint is None:
        return {"stored": None, "versions": None}
    tensors = {name: [t.shape, t.dtype, _single_value(t)] for name, t in checkpoint.tensors.items()}
    return {"stored": tensors, "versions": None if checkpoint.versions is None else dict(checkpoint.versions)}


def one_line(text: str) -> str:
    return shortened(" ".join(text.split()), MAX_REASON_CHARACTERS)


def _single_value(tensor: Tensor) -> float | None:
    letter, storage = _NUMBER_FORMATS.get(tensor.dtype), tensor.storage
    if tensor.elements != 1 or letter is None or storage is None or not storage.source.is_local:
        return None
    number = struct.Struct((">" if storage.big_endian else "<") + letter)
    raw = storage.read(tensor.offset * number.size, number.size)
    return number.unpack(raw)[0] if len(raw) == number.size else None


def _time_limit() -> int:
    text = os.environ.get(TIME_LIMIT_VARIABLE) or str(DEFAULT_SECONDS)
    if not re.fullmatch(r"[1-9]\d{0,5}", text):
        raise CannotCheck(f"{TIME_LIMIT_VARIABLE} must be a whole number of seconds, not '{text}'")
    return int(text)


def _run(python: str, folder: Path, seconds: int, builder: str) -> int | None:
    """The exit status, or None where the process had to be stopped."""
    import subprocess

    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "PYTORCH_JIT": "0"}
    if builder == "transformers_model":
        environment["HF_HUB_OFFLINE"] = "1"
    with open(folder / "errors.txt", "wb") as errors:
        try:
            process = subprocess.Popen(
                [python, str(_START), str(folder)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise CannotCheck(f"--python {python} cannot be started: {str(error.strerror).lower()}") from None
    try:
        # The probe stops itself on time; this is for one that never got so far.
        return process.wait(seconds + 5)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _ending(folder: Path, status: int | None, seconds: int) -> str:
    stack = _tail(folder / "stack.txt")
    if status is None or stack:
        frame = _FRAME.search(stack)
        place = f", at {_near(frame[1])}:{frame[2]}" if frame else ""
        return f"it was still running after {seconds} s{place}; set {TIME_LIMIT_VARIABLE} to wait longer"
    last = _tail(folder / "errors.txt").strip().rpartition("\n")[2]
    ending = f"died of signal {-status}" if status < 0 else f"ended with status {status}"
    return f"the interpreter {ending}" + (f" ({one_line(last)})" if last else "")


def _tail(file: Path) -> str:
    if not file.exists():
        return ""
    with open(file, "rb") as stream:
        stream.seek(max(file.stat().st_size - (1 << 16), 0))
        return stream.read().decode("utf-8", "replace")


def _near(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
