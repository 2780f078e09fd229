import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.shell.files import write
from tests.support import invoke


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
