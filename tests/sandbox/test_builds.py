"""Building a model imports the user's code, which may do anything that a training script does."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from torch import nn

from tests.models import save, write
from tests.sandbox.watching import snapshot
from tests.support import ROOT, ask

UNGUARDED = """
import json, os, shutil, torch
from sizes import WIDTH
def Net():
    return torch.nn.Linear(WIDTH, json.load(open("../settings.json"))["classes"])
torch.save(Net().state_dict(), "net.pth")
torch.save({}, os.path.join(os.path.dirname(__file__), "best.pth"))
shutil.rmtree("logs")
os.makedirs("runs/1")
os.system("echo started > runs/1/log")
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    write("settings.json", '{"classes": 4}')
    write("code/train.py", UNGUARDED), write("code/sizes.py", "WIDTH = 3"), write("code/best.pth", "old")
    write("project/logs/1.txt", "old")
    monkeypatch.chdir("project")
    save("net.pth", nn.Linear(3, 4))
    return tmp_path


def test_a_script_that_saves_as_it_is_imported_changes_no_file(project, method):
    before = snapshot(project)
    ask("diff", "net.pth", "../code/train.py:Net").assert_clean()
    assert snapshot(project) == before


@pytest.mark.parametrize("method", ["partial"], indirect=True)
def test_in_the_mirror_an_error_has_the_users_own_paths(project, method, fairseq_python):
    write("models/net.py", "import os\nopen(os.path.abspath('absent.json'))")
    answer = ask("diff", "net.pth", "models.net:Net", "--python", os.path.relpath(fairseq_python))
    assert answer["reason"].endswith(f"'{project}/project/absent.json' at models/net.py:2")


def test_the_code_of_a_user_dir_changes_no_file(project, fairseq_python):
    write("data/dict.txt", "a 1\n")
    write("plugin/__init__.py", "open('net.pth', 'w').close()\nraise ValueError('it has run')")
    before = snapshot(project)
    flags = ("--user-dir", "plugin", "--task", "language_modeling", "--arch", "transformer_lm")
    answer = ask("diff", "net.pth", "data", "--python", fairseq_python, "--", *flags)
    assert "it has run at plugin/__init__.py:2" in answer["reason"]
    assert snapshot(project) == before


def test_a_hangup_during_a_build_leaves_no_scratch_folder(project):
    temporary = project / "temporary"
    temporary.mkdir()
    Path("net.py").write_text("import time; time.sleep(300)")
    command = [sys.executable, "-m", "ckptcheck", "diff", "net.pth", "net.py:Net"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "TMPDIR": str(temporary)}
    with subprocess.Popen(command, env=environment) as process:
        while process.poll() is None and not any(temporary.glob("*/stack.txt")):
            time.sleep(0.05)
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 128 + signal.SIGHUP
    assert os.listdir(temporary) == []
