"""What holds for every report that the tests make: it follows the schema, and its offers can be pasted.

An offer whose target starts a framework is tried only with CHECK_ALL_OFFERS=1, since that takes seconds.
"""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest import mock

import jsonschema
from click.testing import CliRunner

import ckptcheck
from ckptcheck.cli import main

# Raised when the test ends, so that it is told apart from the test's own result.
faults = []

_OFFER = re.compile(r"(\(cd .+ && )?ckptcheck (fix|reindex) ")
_SAMPLED_ITEMS = 25
_tried = set()


class _StartsProcess(BaseException):
    pass


def audit(document, folder=os.curdir):
    """Call it as soon as the report is made, while the files are as it saw them."""
    for error in _validator().iter_errors(_sample(document)):
        faults.append(f"the report breaks its schema at {error.json_path}: {error.message}")
    fixes = (fix for one in document["findings"] for fix in one["fixes"])
    audit_offers((fix["command"] or "" for fix in fixes if "where the files are" not in fix["title"]), folder)


def audit_offers(lines, folder=os.curdir):
    folder = os.path.abspath(folder)
    for line in lines:
        if _OFFER.match(line) and (folder, line) not in _tried and shutil.which("bash"):
            _tried.add((folder, line))
            if refusal := _refusal(line, folder):
                faults.append(f"this offer fails when it is pasted:\n  {line}\n{refusal}")


@cache
def _validator():
    schema = Path(ckptcheck.__file__).with_name("schemas") / "report.schema.json"
    return jsonschema.Draft202012Validator(json.loads(schema.read_text()))


def _sample(value):
    """Long lists by their two ends, since a checkpoint can have 100,000 tensors."""
    if isinstance(value, dict):
        return {name: _sample(item) for name, item in value.items()}
    if isinstance(value, list):
        ends = value[:_SAMPLED_ITEMS] + value[_SAMPLED_ITEMS:][-_SAMPLED_ITEMS:]
        return [_sample(item) for item in ends]
    return value


def _refusal(line, folder):
    # A real shell takes the line apart, and says where it would run.
    script = f'ckptcheck() {{ printf "%s\\0" "$PWD" "$@"; }}; {line}'
    pasted = subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, check=False)
    if pasted.returncode:
        return os.fsdecode(pasted.stderr) or f"the shell gave status {pasted.returncode}"
    place, name, *words = os.fsdecode(pasted.stdout).split("\0")[:-1]
    with ExitStack() as stack:
        stack.callback(os.chdir, os.getcwd())
        os.chdir(place)
        if not os.environ.get("CHECK_ALL_OFFERS"):
            stack.enter_context(
                mock.patch.object(subprocess.Popen, "_execute_child", side_effect=_StartsProcess)
            )
        try:
            result = CliRunner().invoke(main, [name, "--dry-run", *words])
        except _StartsProcess:
            return None
    return f"{result.output}{result.exception!r}" if result.exit_code else None
