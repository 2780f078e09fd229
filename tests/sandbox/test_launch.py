"""The sandbox by itself, with commands that need no torch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ckptcheck.sandbox import launch
from ckptcheck.sandbox.scratch import scratch_folder, written
from tests.sandbox.watching import contained, snapshot
from tests.support import ROOT


def test_the_status_the_output_and_the_files_come_back(method, tmp_path, capsys):
    with scratch_folder() as scratch:
        script = f"echo $WORD > made; cat made > {scratch}/answer; pwd; exit 3"
        run = launch.run_contained(["sh", "-c", script], scratch, 60, {"WORD": "yes"})
        assert run == (method, 3, False, f"{tmp_path}\n")
        assert (scratch / "answer").read_text() == "yes\n"
        assert list(written(scratch)) == [str(tmp_path / "made")]
    assert os.listdir() == []
    assert str(tmp_path) not in capsys.readouterr().err


@pytest.mark.parametrize("method", ["landlock-only", "partial"], indirect=True)
def test_a_gap_in_the_containment_is_told_before_the_command_runs(method, capsys):
    capsys.readouterr()
    contained("echo", "running", relay=True)
    warning, output = capsys.readouterr().err.splitlines()
    assert "your files" in warning
    assert output == "running"


def test_without_any_containment_the_command_still_runs_and_is_stopped(monkeypatch, capsys):
    monkeypatch.setattr(launch, "METHODS", ("none",))
    assert contained("sh", "-c", "echo running; sleep 300", seconds=1) == ("none", None, True, "running\n")
    assert "will reach your files" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["landlock"], indirect=True)
def test_a_method_that_fails_halfway_gives_way_to_the_next(method):
    """Only one seccomp listener can watch a process, so the inner sandbox cannot have its own."""
    inner = "from tests.sandbox.watching import *; print(contained('echo', 'inner'))"
    run = contained(sys.executable, "-c", inner, variables={"PYTHONPATH": str(ROOT)})
    assert "containment='landlock-only', status=0" in run.output, run.output


@pytest.mark.parametrize("method", ["overlay", "landlock"], indirect=True)
def test_modes_owners_and_times_of_real_files_stay(method, tmp_path, monkeypatch):
    real = tmp_path / "real"
    real.write_text("mine")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir("project")
    # With -I, nothing is redirected inside Python.
    calls = """
import contextlib, os, sys
path, folder = sys.argv[1], os.open(os.path.dirname(sys.argv[1]), os.O_RDONLY)
os.symlink(path, "link")
file = os.open(path, os.O_RDONLY)
for target in (path, "../real", "link", file, f"/proc/self/fd/{file}", f"/dev/fd/{file}"):
    for call, *rest in (
        (os.chmod, 0o600), (os.chown, os.getuid(), -1), (os.utime, (1, 1)), (os.truncate, 0),
        (os.setxattr, "user.a", b"1"),
    ):
        with contextlib.suppress(OSError):
            call(target, *rest)
with contextlib.suppress(OSError):
    os.utime("real", dir_fd=folder, follow_symlinks=False)
"""
    before = snapshot(tmp_path)
    contained("sh", "-c", f"chmod 600 {real}; touch -d 2001-01-01 {real} ../real; chown $(id -u) {real}")
    if method == "landlock":
        assert contained(sys.executable, "-I", "-c", calls, real).status == 0
    assert snapshot(tmp_path) == before


def test_a_command_may_change_the_modes_and_times_of_its_own_files(method):
    Path("tool.sh").write_text("#!/bin/sh\necho ran\n")
    Path("link").symlink_to(sys.executable)
    code = """
import os, shutil, tempfile
with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as unnamed:
    os.fchmod(unnamed.fileno(), 0o400)
    os.utime("tool.sh", (5, 5))
    assert os.stat(shutil.copy2("tool.sh", folder)).st_mtime == 5
    shutil.copytree(".", folder + "/copy", symlinks=True)
"""
    script = 'set -e; chmod +x tool.sh; cp -a tool.sh link "$TMPDIR"; touch new; "$TMPDIR/tool.sh"; "$@"'
    run = contained("sh", "-c", script, "sh", sys.executable, "-c", code)
    assert (run.status, run.output) == (0, "ran\n")
    assert not os.access("tool.sh", os.X_OK)


def test_the_time_limit_holds_though_nobody_reads_stderr():
    command = [sys.executable, "-m", "ckptcheck", "run", "--timeout", "1", "--format", "json", "--", "yes"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env={**os.environ, "PYTHONPATH": str(ROOT)}, **pipes) as process:
        assert process.wait(60) == 2
        assert b"could be watched" in process.stdout.read()
