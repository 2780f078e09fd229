"""Have a model built in the user's interpreter, where nothing that it does can reach a file or our report."""

from __future__ import annotations

import json
import os
import re
import struct
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck, install_command
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.wording import shortened
from ckptcheck.targets.model_answer import ModelAnswer

if TYPE_CHECKING:
    from ckptcheck.sandbox.launch import ContainedRun

TIME_LIMIT_VARIABLE = "CKPTCHECK_BUILD_SECONDS"
DEFAULT_SECONDS = 120
MAX_REASON_CHARACTERS = 300

_START = Path(__file__).parent.parent / "probe" / "start.py"
_PACKAGES = {"transformers_model": "transformers", "fairseq_model": "fairseq"}
_PYTHONS = ("bin/python", "Scripts/python.exe", "python.exe")
# Nothing is computed, so nothing need be compiled or fetched for it.
NO_KERNELS = {"PYTORCH_JIT": "0", "TORCH_COMPILE_DISABLE": "1", "USE_HUB_KERNELS": "NO"}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_NUMBER_FORMATS = {"float16": "e", "float32": "f", "float64": "d", "int32": "i", "int64": "q"}
_FRAME = re.compile(r'File "(?!.*(?:-packages|/lib/python|ckptcheck/probe/|<frozen))(.*)", line (\d+)')


class Unavailable(Exception):
    """The model was not built, through no fault of its own. The message says what would unlock it."""


def require(package: str, options: DiffOptions) -> None:
    if not options.may_start_framework:
        raise Unavailable(f"pass --python to have {package} build it")
    if options.python is None and find_spec(package) is None and _active_python() is None:
        # fairseq needs an old environment of its own.
        or_install = f", or run: {install_command('torch transformers')}" if package == "transformers" else ""
        raise Unavailable(f"{package} is not installed; name its interpreter with --python{or_install}")


def python_for(package: str, options: DiffOptions) -> str:
    """The one that was named; ours if it has the package; or else that of the active environment."""
    if options.python:
        # A command may start in a mirror of this folder, where a virtual environment would not be itself.
        return (
            os.path.join(os.getcwd(), options.python) if os.path.dirname(options.python) else options.python
        )
    has_both = find_spec(package) is not None and find_spec("torch") is not None
    return sys.executable if has_both else _active_python() or sys.executable


def _active_python() -> str | None:
    homes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    others = (home for home in homes if os.path.realpath(home) != os.path.realpath(sys.prefix))
    paths = (os.path.join(home, name) for home in others for name in _PYTHONS)
    return next(filter(os.path.isfile, paths), None)


def ask(
    builder: str,
    question: dict[str, Any],
    what: str,
    checkpoint: Checkpoint | None,
    options: DiffOptions,
    package: str | None = None,
) -> dict[str, Any]:
    """The answer of `probe/BUILDER.py`. `what` names the model in a message, and `package` is needed."""
    from ckptcheck.sandbox.scratch import real_paths, scratch_folder

    seconds, python = time_limit(), python_for(package or _PACKAGES.get(builder, "torch"), options)
    with scratch_folder() as folder:
        given = {"builder": builder, "seconds": seconds, "scratch": str(folder)}
        text = json.dumps({**question, **stored(checkpoint), **given}, default=str, skipkeys=True)
        (folder / "question.json").write_text(text, "utf-8")
        run = _run(python, options.python or python, folder, seconds, builder)
        try:
            answer: dict[str, Any] = json.loads(real_paths(_text(folder / "answer.json"), folder))
        except ValueError:
            stack = real_paths(_text(folder / "stack.txt"), folder)
            raise CannotCheck(f"{what} could not be built: {_ending(run, stack, seconds)}") from None
    if "error" not in answer:
        return answer
    reason = one_line(answer["error"])
    if answer["absent"] and not answer["place"]:
        who = options.python or ("ckptcheck's interpreter" if python == sys.executable else python)
        raise Unavailable(f"{who} says: {reason}; install that, or name another with --python")
    if answer["unsupported"]:
        raise Unavailable(reason)
    place = f" at {near(answer['place'])}" if answer["place"] else ""
    hint = "; if another interpreter has it, pass --python" if answer["absent"] else ""
    raise CannotCheck(f"{what} could not be built: {reason}{place}{hint}")


def ask_for_model(
    builder: str,
    question: dict[str, Any],
    what: str,
    checkpoint: Checkpoint | None,
    options: DiffOptions,
    package: str | None = None,
) -> ModelAnswer:
    return cast(ModelAnswer, ask(builder, question, what, checkpoint, options, package))


def stored(checkpoint: Checkpoint | None) -> dict[str, Any]:
    if checkpoint is None:
        return {"stored": None, "versions": None}
    tensors = {name: [t.shape, t.dtype, _single_value(t)] for name, t in checkpoint.tensors.items()}
    return {
        "stored": tensors,
        "versions": None if checkpoint.versions is None else dict(checkpoint.versions),
        "is_adapter": "adapter_config" in checkpoint.companions,
        "is_model_folder": "config" in checkpoint.companions and "model_type" in checkpoint.settings,
        "saved_classes": checkpoint.settings.get("architectures"),
    }


def one_line(text: str) -> str:
    return shortened(" ".join(_COLOUR.sub("", text).split()), MAX_REASON_CHARACTERS)


def _single_value(tensor: Tensor) -> float | None:
    letter, storage = _NUMBER_FORMATS.get(tensor.dtype), tensor.storage
    if tensor.elements != 1 or letter is None or storage is None or not storage.source.is_local:
        return None
    number = struct.Struct((">" if storage.big_endian else "<") + letter)
    raw = storage.read(tensor.offset * number.size, number.size)
    return number.unpack(raw)[0] if len(raw) == number.size else None


def time_limit() -> int:
    text = os.environ.get(TIME_LIMIT_VARIABLE) or str(DEFAULT_SECONDS)
    if not re.fullmatch(r"[1-9]\d{0,5}", text):
        raise CannotCheck(f"{TIME_LIMIT_VARIABLE} must be a whole number of seconds, not '{text}'")
    return int(text)


def _run(python: str, shown: str, folder: Path, seconds: int, builder: str) -> ContainedRun:
    from ckptcheck.sandbox.launch import NotStarted, run_contained, run_uncontained

    command = [python, str(_START), str(folder)]
    variables = {"CUDA_VISIBLE_DEVICES": "", **NO_KERNELS}
    # The probe stops itself on time; this is for one that never got so far.
    limit = seconds + 5
    try:
        if builder == "transformers_model":
            return run_uncontained(command, limit, {**variables, "HF_HUB_OFFLINE": "1"})
        return run_contained(command, folder, limit, variables, copy_ahead=False)
    except NotStarted as reason:
        raise CannotCheck(f"--python {shown} cannot be started: {reason}") from None


def _ending(run: ContainedRun, stack: str, seconds: int) -> str:
    if run.timed_out or stack:
        frame = _FRAME.search(stack)
        place = f", at {near(frame[1])}:{frame[2]}" if frame else ""
        return f"it was still running after {seconds} s{place}; set {TIME_LIMIT_VARIABLE} to wait longer"
    if run.status is None:
        return "the interpreter was ended from outside"
    last = run.output.strip().rpartition("\n")[2]
    ending = f"died of signal {-run.status}" if run.status < 0 else f"ended with status {run.status}"
    return f"the interpreter {ending}" + (f" ({one_line(last)})" if last else "")


def _text(file: Path) -> str:
    return file.read_text("utf-8", "replace") if file.exists() else ""


def near(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
