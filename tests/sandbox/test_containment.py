"""Every file at stake here is in the test's own temporary folder."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.dryrun.running import dry_run, run_script, write_script
from tests.sandbox.watching import snapshot
from tests.support import ROOT

PYTHON_WRITES = """
import os, pathlib, shutil, sys
folder = pathlib.Path(sys.argv[1])
open(folder / "last.pt", "w").write("new")
assert (folder / "last.pt").read_text() == "new"
with open(folder / "log.txt", "a") as log:
    log.write(" more")
assert (folder / "log.txt").read_text() == "old more"
os.makedirs(folder / "run/1")
shutil.copy2(folder / "best.pt", folder / "run/1/best.tmp")
os.replace(folder / "run/1/best.tmp", folder / "best.pt")
os.chmod(folder / "best.pt", 0o600)
os.remove(folder / "spare.pt")
assert not (folder / "spare.pt").exists()
os.rename(folder / "moved", folder / "run/moved")
assert (folder / "run/moved/inner/a").read_text() == "old"
shutil.rmtree(folder / "old")
(folder / "link.pt").write_text("through a link")
assert (folder / "best.pt").read_text() == "through a link"
assert sorted(os.listdir(folder)) == ["best.pt", "last.pt", "link.pt", "log.txt", "run"]
print("all was written")
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Checkpoints in the working folder, and in another."""
    for folder in (tmp_path / "project/out", tmp_path / "elsewhere"):
        for name in ("last.pt", "best.pt", "spare.pt", "log.txt", "old/inner/a", "moved/inner/a"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("old")
        (folder / "link.pt").symlink_to(folder / "best.pt")
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path


@pytest.mark.parametrize("place", ["out", "../elsewhere", "{}/elsewhere", "{}/project/out"])
def test_python_sees_its_own_writes_and_nobody_else_does(project, method, place):
    write_script(PYTHON_WRITES, prelude="")
    before = snapshot(project)
    answer = dry_run(sys.executable, "train.py", place.format(project))
    assert "all was written" in answer.output, answer.output
    assert snapshot(project) == before
    assert answer.skips("it was partial") == (method == "partial")


def test_a_shell_script_keeps_its_folders_and_logs_to_itself(project, method):
    Path("run.sh").write_text(
        "set -e; mkdir -p logs/1; echo started | tee logs/1/log out/log.txt; cp out/log.txt out/best.pt\n"
        "rm -r out/old; cat out/best.pt logs/1/log; echo all was written\n"
    )
    before = snapshot(project)
    assert "started\nstarted\nstarted\nall was written" in dry_run("bash", "run.sh").output
    assert snapshot(project) == before


def test_libraries_that_write_from_c(project, method):
    write_script("""
        import h5py, safetensors.torch
        folder = sys.argv[1]
        torch.save(model.state_dict(), f"{folder}/last.pt")
        model.load_state_dict(torch.load(f"{folder}/last.pt"))
        safetensors.torch.save_file(model.state_dict(), f"{folder}/best.pt")
        model.load_state_dict(safetensors.torch.load_file(f"{folder}/best.pt"))
        h5py.File(f"{folder}/spare.pt", "w").close()
        torch.jit.script(model).save(f"{folder}/log.txt")
        for (batch,) in DataLoader([(torch.ones(3),)], num_workers=1):
            step(batch)
    """)
    before = snapshot(project)
    dry_run(sys.executable, "train.py", project / "elsewhere").assert_clean()
    assert snapshot(project) == before


@pytest.mark.parametrize("method", ["overlay", "landlock"], indirect=True)
def test_the_kernel_stops_another_program_from_reaching_a_file_elsewhere(project, method):
    before = snapshot(project)
    answer = dry_run("cp", "out/log.txt", project / "elsewhere/last.pt")
    assert snapshot(project) == before
    assert answer.alarms == []
    assert ("write was refused" in answer["reason"]) == (method == "landlock")


def test_the_scratch_folder_is_removed(project, method, monkeypatch):
    (project / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(project / "temporary"))
    assert "made" in dry_run("sh", "-c", "mkdir -p a/b && chmod 0 a && echo made").output
    assert os.listdir(project / "temporary") == []


def is_running(pid):
    try:
        return b") Z" not in Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:
        return False


DAEMON = """
import subprocess, sys, time
sleeper = "import os, time; os.fork() or (print('pid', os.getpid(), flush=True), time.sleep(300))"
subprocess.run([sys.executable, "-c", sleeper], start_new_session=True)
time.sleep(300)
"""


def test_the_time_limit_ends_even_a_daemon():
    answer = run_script(DAEMON, prelude="", options=("--timeout", "3"))
    assert (answer.status, answer.alarms) == (2, [])
    assert "raise --timeout" in answer["reason"]
    assert not is_running(int(answer.output.split()[1]))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_nothing_outlives_ckptcheck(number, tmp_path):
    write_script(DAEMON, prelude="")
    (tmp_path / "temporary").mkdir()
    command = [sys.executable, "-m", "ckptcheck", "run", "--", sys.executable, "train.py"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path / "temporary")}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        pid = int(process.stderr.readline().split()[1])
        process.send_signal(number)
    deadline = time.monotonic() + 30
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(pid)
    assert number == signal.SIGKILL or os.listdir(tmp_path / "temporary") == []
