"""The manual's `console` blocks run in a copy of fixtures/, and print what they show.

A line of `...` stands for any lines. Run with UPDATE_MANUAL=1 to write the present output into the blocks.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.models import copy_fixtures
from tests.support import ROOT, invoke

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
EXAMPLE = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)", re.M)
BLOCK = re.compile(r"^```console\n(?:.*\n)*?```$", re.M)


def printed(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(["bash", "-c", command], env=environment, capture_output=True, text=True)
    assert not result.stderr.strip() or result.stdout, result.stderr
    return result.stdout


def shows(shown, output):
    pattern = "".join(
        "(?:.*\n)*?" if line.strip() == "..." else re.escape(line) for line in shown.splitlines(True)
    )
    return re.fullmatch(pattern, output)


def brought_up_to_date(example):
    command, shown = example[1], example[2]
    output = printed(command)
    gap = "\n" if shown.endswith("\n\n") else ""
    return example[0] if shows(shown.removesuffix(gap), output) else f"$ {command}\n{output}{gap}"


@pytest.mark.parametrize("page", [p for p in PAGES if "```console" in p.read_text()], ids=lambda p: p.name)
def test_the_examples_print_what_they_show(page):
    copy_fixtures()
    text = page.read_text()
    fresh = BLOCK.sub(lambda block: EXAMPLE.sub(brought_up_to_date, block[0]), text)
    if os.environ.get("UPDATE_MANUAL"):
        page.write_text(fresh)
    assert fresh == text


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


@pytest.mark.parametrize(
    ("message", "rule"), re.findall(r"(?m)^\| `(.+?)`.*\[(.+)\]", (ROOT / "docs/errors.md").read_text())
)
def test_each_listed_error_message_leads_to_its_rule(message, rule):
    assert rule in invoke("explain", message).output


def test_the_picture_shows_the_present_report():
    subprocess.run([sys.executable, ROOT / "scripts/write-picture", "fresh.svg"], check=True)
    fresh, kept = (
        "".join(ElementTree.parse(path).find("{*}g[@transform][last()]").itertext()).split()
        for path in ("fresh.svg", ROOT / "docs/vocab.svg")
    )
    assert "error[id-out-of-range]:" in fresh
    assert fresh == kept, "run scripts/write-picture"
