"""The manual's `console` blocks run in a copy of fixtures/, and print what they show.

A line of `...` stands for any lines, and a block after "Save this as `NAME`:" is written to that file first.
Run with UPDATE_MANUAL=1 to write the present output into the blocks.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import click
import pytest

from ckptcheck.cli import main
from ckptcheck.frameworks import FRAMEWORKS
from tests.models import copy_fixtures
from tests.support import ROOT, invoke

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
EXAMPLE = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)", re.M)
BLOCK = re.compile(r"^```console\n(?:.*\n)*?```$", re.M)
SAVED_FILE = re.compile(r"Save\s+this\s+as\s+`(\S+)`:\n\n```\w+\n(.*?)```", re.S)


def printed(command):
    if folder := re.fullmatch(r"cd (\S+)", command):
        os.chdir(folder[1])
        return ""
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
    for name, content in SAVED_FILE.findall(text):
        Path(name).write_text(content)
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


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_the_commands_in_the_text_have_those_options(page):
    for name, words in re.findall(r"(?m)(?:^|`)ckptcheck (\w+)([^`|\n]*)", page.read_text()):
        if name in main.commands:
            parameters = main.commands[name].get_params(click.Context(main))
            own_words = words.partition(" -- ")[0]
            known = {flag for parameter in parameters for flag in parameter.opts}
            assert set(re.findall(r"(?<= )--?[a-z][\w-]*", own_words)) <= known, name + words


def test_the_readme_has_a_row_for_each_framework():
    section = (ROOT / "README.md").read_text().partition("## Frameworks")[2].partition("\n## ")[0]
    listed = re.sub(r"[^a-z ]", "", " ".join(re.findall(r"(?m)^\| (.*?) \|", section)).lower())
    names = {"huggingface": "transformers"}
    assert [each for each in FRAMEWORKS if names.get(each, each).replace("_", "") not in listed] == []


def test_the_help_opens_with_the_readmes_three_uses():
    section = (ROOT / "README.md").read_text().partition("## Three uses")[2].partition("\n## ")[0]
    listed = re.findall(r"(?m)^  (\w+)  ", invoke("--help").stdout.partition("Commands:")[2])
    assert set(listed[:3]) == set(re.findall(r"(?m)^\$ ckptcheck (\w+)", section))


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
