import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ckptcheck.reports import FORMATS
from tests.shell.files import write
from tests.support import invoke, spawn


@pytest.fixture(autouse=True)
def _script(_in_empty_folder):
    write("train.sh", "python train.py --resume gone.pt")


def test_reports_go_to_files_while_the_terminal_shows_text():
    result = invoke("launch", "train.sh", "--report", "sarif=out/a.sarif", "--report", "junit=a.xml")
    assert result.exit_code == 1 and result.stdout.startswith("error[missing-file]")
    assert json.loads(Path("out/a.sarif").read_text())["runs"][0]["results"][0]["ruleId"] == "missing-file"
    assert ElementTree.parse("a.xml").getroot().get("failures") == "1"


@pytest.mark.parametrize("value", ["a.xml", "xml=a.xml", "json=train.sh", "json=train.sh/a.json"])
def test_a_report_that_cannot_be_written_is_exit_2(value):
    assert invoke("launch", "train.sh", "--report", value).exit_code == 2
    assert Path("train.sh").read_text() == "python train.py --resume gone.pt"


@pytest.mark.parametrize("path", ["train.sh", "ckptcheck.toml", "link"])
def test_no_report_replaces_what_the_gate_reads(path):
    write("ckptcheck.toml", '[[launch]]\nscript = "train.sh"')
    Path("link").symlink_to("train.sh")
    before = Path(path).read_text()
    result = invoke("check", "--report", f"json={path}")
    assert (result.exit_code, Path(path).read_text()) == (2, before)
    assert "would replace the input" in result.stderr


def test_no_report_replaces_a_checkpoint_that_a_broken_gate_never_reached():
    write("ckptcheck.toml", '[[inspect]]\ncheckpoint = "old.pt"\nunknown = 1')
    Path("old.pt").write_bytes(b"PK\3\4\0\0")
    assert "is not text" in invoke("check", "--report", "json=old.pt").stderr
    assert Path("old.pt").read_bytes() == b"PK\3\4\0\0"


@pytest.mark.parametrize("path", ["data/dict.en.txt", "data/notes.md"])
def test_no_report_replaces_a_file_in_a_folder_argument(path):
    write("data/dict.en.txt", "a 1\nb 1\n")
    write("data/notes.md", "a 1\nb 1\n")
    assert invoke("vocab", "data", "--report", f"text={path}").exit_code == 2
    assert Path(path).read_text() == "a 1\nb 1\n"


@pytest.mark.parametrize("form", FORMATS)
def test_a_report_in_a_folder_argument_is_written_and_then_replaced(form):
    write("dict.en.txt", "a 1\nb 1\n")
    invoke("launch", "train.sh", "--report", f"{form}=report.out")
    assert "gone.pt" in Path("report.out").read_text()
    assert invoke("vocab", ".", "--report", f"{form}=report.out", "--report", f"{form}=new").stderr == ""
    assert Path("report.out").read_text() == Path("new").read_text()


def test_a_report_goes_through_a_link():
    write("kept/report.json", "anything")
    Path("latest").symlink_to("kept/report.json")
    invoke("launch", "train.sh", "--report", "json=latest")
    assert json.loads(Path("kept/report.json").read_text())["verdict"] == "fail"


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev")
def test_a_report_can_go_to_a_device():
    done = spawn("launch", "train.sh", "--report", "json=/dev/stderr", "--report", "text=/dev/null")
    assert (done.returncode, json.loads(done.stderr)["verdict"]) == (1, "fail")
