"""Small files for the tests of launch and check."""

from pathlib import Path
from textwrap import dedent

import numpy
from safetensors.numpy import save

from tests.support import ask


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(dedent(text).lstrip("\n"), encoding="utf-8")


def weights(*paths, rows=4):
    for path in paths:
        write(path)
        Path(path).write_bytes(save({"embed.weight": numpy.zeros((rows, 2), "float32")}))


def launch(text, *words):
    write("train.sh", text)
    return ask("launch", "train.sh", *words)
