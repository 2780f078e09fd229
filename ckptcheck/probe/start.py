"""Describe one model: `python start.py FOLDER` reads question.json and writes answer.json."""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import sys
import traceback
import types
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
PACKAGE = "_ckptcheck_probe"


def main(folder: str) -> None:
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != os.path.realpath(HERE)]
    with open(os.path.join(folder, "question.json"), encoding="utf-8") as stream:
        question = json.load(stream)
    sys.modules.setdefault(PACKAGE, types.ModuleType(PACKAGE)).__path__ = [HERE]
    # Already done, unless a wrapper around this interpreter has dropped PYTHONPATH.
    importlib.import_module(f"{PACKAGE}.contained.start").install()
    with open(os.path.join(folder, "stack.txt"), "w") as stack:
        # Says where a model hangs, and ends this process even if ckptcheck was killed.
        faulthandler.dump_traceback_later(question["seconds"], file=stack, exit=True)
        try:
            answer = importlib.import_module(f"{PACKAGE}.{question['builder']}").answer(question)
        except BaseException as error:
            answer = failure(error)
    with open(os.path.join(folder, "answer.json"), "w", encoding="utf-8") as stream:
        json.dump(answer, stream)
    # Threads and exit handlers of the model's code must not keep the answer waiting.
    os._exit(0)


def failure(error: BaseException) -> dict[str, Any]:
    libraries = (HERE, os.path.dirname(os.__file__), "<")
    places = [
        f"{frame.filename}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(libraries) and "-packages" not in frame.filename
    ]
    is_worded = type(error).__module__.startswith(PACKAGE)
    return {
        "error": str(error) if is_worded else f"{type(error).__name__}: {error}",
        "place": places[-1] if places else None,
        "absent": isinstance(error, ImportError),
        "unsupported": type(error).__name__ == "Unsupported",
    }


if __name__ == "__main__":
    main(sys.argv[1])
