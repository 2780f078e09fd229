import os
import subprocess
import sys

import pytest
import torch

import ckptcheck
from tests.models import LanguageModel, save
from tests.support import ROOT, ask, invoke, spawn


def test_version_and_help_answer():
    assert ckptcheck.__version__ in invoke("--version").stdout
    listed = invoke("--help").stdout
    for name in ("inspect", "diff", "vocab"):
        assert name in listed
        assert "--format" in invoke(name, "--help").stdout


def test_ignoring_a_rule_makes_notes_and_warnings_can_fail():
    save("old.pt", {"a.w": torch.zeros(2, dtype=torch.int8), "b.w": torch.zeros(2)})
    save("new.pt", {"a.w": torch.zeros(2)})
    assert ask("diff", "old.pt", "new.pt").status == 1
    assert ask("diff", "old.pt", "new.pt", "--ignore", "unexpected-keys").status == 0
    assert ask("diff", "old.pt", "new.pt", "--ignore", "unexpected-keys", "--fail-on", "warning").status == 1


def test_ignoring_a_broken_file_is_not_a_pass():
    open("m.pt", "w").close()
    assert ask("inspect", "m.pt", "--ignore", "broken-file").status == 2
    assert ask("diff", save("whole.pt", LanguageModel()), "m.pt", "--ignore", "broken-file").status == 2


def test_names_from_a_file_cannot_act_on_the_terminal():
    name = "[bold]a\x1b[2J\u202eb\n.w"
    save("m.pt", {name: torch.zeros(2)})
    assert r"[bold]a\x1b[2J\u202eb\n.w" in invoke("inspect", "m.pt").stdout
    assert ask("inspect", "m.pt")["checkpoint"]["tensors"][0]["name"] == name


def test_a_console_that_is_not_utf8_still_gets_the_report():
    save("модель 1.pt", {"猫.w": torch.zeros(2)})
    done = spawn("inspect", "модель 1.pt", env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert r"\u732b.w" in done.stdout


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(
    ("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_is_for_terminals_that_want_it(env, coloured):
    reader, terminal = os.openpty()
    environment = {"PYTHONPATH": str(ROOT), "TERM": "xterm", **env}
    subprocess.run(
        [sys.executable, "-m", "ckptcheck", "inspect", "gone.pt"], stdout=terminal, env=environment
    )
    assert (b"\x1b[" in os.read(reader, 4096)) == coloured


def test_a_closed_pipe_ends_quietly():
    save("m.pt", LanguageModel())
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "ckptcheck", "inspect", "m.pt"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env={"PYTHONPATH": str(ROOT)})
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("redirection", "outcome"),
    [(">&-", (0, "")), (">/dev/full", (2, "the output could not be written: no space left on device\n"))],
)
def test_a_stdout_that_takes_nothing_gives_no_traceback(redirection, outcome):
    save("m.pt", LanguageModel())
    command = ["/bin/sh", "-c", f'"$0" -m ckptcheck inspect m.pt {redirection}', sys.executable]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, env={"PYTHONPATH": str(ROOT)})
    assert (done.returncode, done.stderr) == outcome


def test_comparing_two_checkpoints_imports_nothing_heavy():
    save("old.pt", LanguageModel())
    save("new.pt", LanguageModel(dim=12, stack="blocks"))
    imported = spawn("diff", "old.pt", "new.pt", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "ckptcheck.compare.renaming" in modules
    assert modules.isdisjoint({"torch", "numpy", "rich", "yaml", "rapidfuzz"})
