"""docs/extending.md, followed to the letter in a copy of the package."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.models import write
from tests.support import ROOT, spawn

PAGE = (ROOT / "docs/extending.md").read_text()


@pytest.fixture(autouse=True)
def _extended(_in_empty_folder):
    shutil.copytree(ROOT / "ckptcheck", "ckptcheck")
    for path, text in re.findall(r"Write `(\S+)`:\n\n```\w+\n(.*?)```", PAGE, re.S):
        write(path, text)
    for table, path, line in re.findall(r"dd to `(\w+)` in `(\S+)`:\n\n```text\n(.*?)```", PAGE, re.S):
        source = Path(path).read_text()
        if table == "TENSOR_STEPS":
            source = source.replace(table, f"from ckptcheck.compare.empty_tensors import *\n{table}", 1)
        write(path, re.sub(rf"(?m)^{table}\b.*\n", lambda start, line=line: start[0] + line, source))


def printed(*words):
    return spawn(*words, env={"PYTHONPATH": "."}).stdout


def test_a_new_framework_reaches_the_commands():
    torch.save({"acme_version": 1, "model": {"scale": torch.ones(3), "table": torch.ones(4, 3)}}, "old.pt")
    write("new/vocab.json", json.dumps({token: index for index, token in enumerate("abcdef")}))

    assert "saved by acme" in printed("inspect", "old.pt")
    assert "rows for 4 tokens, new/vocab.json gives 6" in printed("diff", "old.pt", "new/vocab.json")
    launched = printed("launch", "--", "srun", "-n", "1", "acme-train", "--warm", "older.pt")
    assert "acme would log one line and train from random weights" in launched


def test_a_new_format_and_a_new_rule_reach_the_commands():
    table = json.dumps({"weight": [2], "spare": [0, 3]}).encode()
    values = np.array([1, np.nan], "float32").tobytes()
    write("m.tiny", b"TINY" + len(table).to_bytes(4, "little") + table + values)

    assert "error[bad-values]" in printed("inspect", "m.tiny", "--values")
    assert "warning[empty-tensors]: spare holds no values" in printed("diff", "m.tiny", "m.tiny")
    assert "note[empty-tensors]" in printed("diff", "m.tiny", "m.tiny", "--ignore", "empty-tensors")
    assert "size 0" in printed("explain", "empty-tensors")
    assert "pass" in printed("fix", "m.tiny", "m.tiny", "-o", "m.safetensors").splitlines()[-1]
