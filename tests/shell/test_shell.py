"""The words that a script would pass to its program, compared with what bash really passes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ckptcheck.shell import nested
from ckptcheck.shell.evaluator import Shell
from ckptcheck.shell.scope import Scope
from ckptcheck.shell.statements import statement
from ckptcheck.shell.words import spelled

SCRIPTS = Path(__file__).with_name("scripts.txt").read_text(encoding="utf-8")

SHOW = """import json, os, sys
open(os.environ["SHOWN"], "a").write(json.dumps([os.getcwd(), *sys.argv[1:]]) + "\\n")
"""


class Recorder:
    training_programs = "trl"

    def __init__(self):
        self.shown, self.skipped = [], []

    def program(self, command, _disk):
        if command.words[0].text == "show":
            self.shown.append([command.folder, *(word.text for word in command.words[1:])])

    def skip(self, what, why):
        self.skipped.append((what, why))

    def needs(self, *_):
        pass

    landmark = stray = needs


def followed(text, environment=None):
    Path("script.sh").write_text(text, encoding="utf-8")
    recorder, script = Recorder(), nested.read_script(os.path.abspath("script.sh"))
    shell = Shell(script, Scope(os.getcwd(), {}, set()), recorder, statement)
    nested.run(shell, script, [os.path.abspath("script.sh"), "one", "two 2"], os.getcwd(), environment or {})
    return recorder


@pytest.mark.skipif(not shutil.which("bash") or os.name != "posix", reason="needs bash")
@pytest.mark.parametrize("text", SCRIPTS.split("\n---\n"), ids=lambda text: text.strip()[:30])
def test_a_program_gets_the_words_that_bash_gives_it(text, tmp_path):
    Path("sub").mkdir()
    Path("here.pt").write_text("x")
    Path("sub/vars.sh").write_text('FROM_FILE=f\nSOURCED=$(basename "${BASH_SOURCE[0]}")\n')
    Path("sub/inner.sh").write_text('show "$E" "${L:-unexported}" "$@"\n')
    Path("sub/show").write_text(f"#!{sys.executable} -S\n{SHOW}")
    Path("sub/show").chmod(0o755)
    environment = {
        "PATH": f"{tmp_path}/sub:{os.environ['PATH']}",
        "HOME": "/home/x",
        "SHOWN": f"{tmp_path}/shown",
    }

    recorder = followed(text, environment)

    subprocess.run(["bash", os.path.abspath("script.sh"), "one", "two 2"], env=environment, check=False)
    assert recorder.shown == [json.loads(line) for line in Path("shown").read_text().splitlines()]
    assert recorder.skipped == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("show runs/$(date +%s)/a.pt", "runs/$(date +%s)/a.pt"),
        ("show $NOT_SET/a.pt", "$NOT_SET/a.pt"),
        ("show ${SLURM_JOB_ID:-0}", "$SLURM_JOB_ID"),
        ("x=a; if grep -q a b; then x=b; fi; show $x", "$x"),
        ("x=a; grep -q a b && x=b; show $x", "$x"),
        ("x=a; read x; show $x", "$x"),
        ("x=a; while read line; do x=b; done < list; show $x", "$x"),
        ("x=a; case $(hostname) in big*) x=b;; esac; show $x", "$x"),
        ("show $(ls -t runs | head -1)", "$(ls -t runs | head -1)"),
        ("show $(echo a | tr a b)", "$(echo a | tr a b)"),
        ("show $(< latest)", "$(< latest)"),
    ],
)
def test_what_only_running_could_tell_stays_unknown(text, expected):
    ((_, word),) = followed(text).shown
    assert word != expected
    assert spelled(word) == expected


def test_branches_that_agree_leave_a_value_known():
    text = "if grep -q a b; then x=same; else x=same; fi; command -v tool || exit 1; show $x"
    assert followed(text).shown[0][1] == "same"
