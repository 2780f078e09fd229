"""The action, the hook and the recipes in docs/ci.md, run as they are written."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ckptcheck.commands.gate.config import read_entries
from ckptcheck.commands.gate.entries import COMMANDS, keys_of
from ckptcheck.records.options import JUDGING
from tests.shell.files import weights, write
from tests.support import ROOT, invoke

PAGE = (ROOT / "docs/ci.md").read_text(encoding="utf-8")

needs_bash = pytest.mark.skipif(not shutil.which("bash") or os.name != "posix", reason="needs bash")


@pytest.fixture
def bash(tmp_path):
    """Runs bash with ckptcheck installed where the action puts it."""
    tool = tmp_path / "temp/ckptcheck/bin/ckptcheck"
    write(tool, f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m ckptcheck "$@"\n')
    tool.chmod(0o755)
    outer = {**os.environ, "PATH": f"{tool.parent}:{os.environ['PATH']}", "RUNNER_TEMP": f"{tmp_path}/temp"}

    def run(*words, **variables):
        return subprocess.run(
            ["bash", *words], env=outer | variables, capture_output=True, text=True, check=False
        )

    return run


@needs_bash
def test_the_action_annotates_summarises_and_fails(bash):
    write("my train.sh", 'python train.py --resume "$1"')
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    inputs = {"ARGS": "launch 'my train.sh' -- '$(touch ran).pt'", "SARIF_FILE": "a.sarif"}
    done = bash("-eo", "pipefail", "-c", step, GITHUB_STEP_SUMMARY="summary.md", **inputs)
    assert done.returncode == 1
    assert done.stdout.startswith("::error title=ckptcheck missing-file,file=my train.sh,line=1::")
    assert "$(touch ran).pt" in Path("summary.md").read_text()
    assert Path("a.sarif").exists() and not Path("ran").exists()


@needs_bash
def test_the_slurm_recipe_stops_the_job_only_when_it_should(bash):
    top = re.search(r"```sh\n(#!/bin/bash\n.*?)```", PAGE, re.DOTALL)[1]
    write("spool/slurm_script", f'{top}touch started\n./train.py --load "$1"\n')
    bash("spool/slurm_script", "a.pt")
    assert not Path("started").exists()
    weights("a.pt")
    bash("spool/slurm_script", "a.pt")
    assert Path("started").exists()


def test_the_hook_runs_the_gate():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    write("ckptcheck.toml", '[[inspect]]\ncheckpoint = "gone.pt"')
    assert not hook["pass_filenames"]
    assert hook["stages"] == ["pre-commit"]
    assert invoke(*shlex.split(hook["entry"])[1:]).exit_code == 1


def test_the_documented_config_is_valid():
    write("ckptcheck.toml", re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    assert [entry.command for entry in read_entries("ckptcheck.toml")] == ["launch", "diff", "vocab"]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_lists_the_keys_of_each_entry(name):
    row = re.search(rf"(?m)^\| `\[\[{name}\]\]` \|(.*)", PAGE)[1]
    assert set(re.findall(r"`(\w+)`", row)) == set(keys_of(name)) - set(JUDGING)
