import json
import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

from ckptcheck.records.findings import Excerpt, Finding, Fix, Skipped, Table
from ckptcheck.reports import FORMATS, render
from ckptcheck.reports.report import Report
from tests.shell.files import weights
from tests.support import ROOT, ask

ODD = "<b>&]]> ``` [x](http://x) @all {0} 100%0A\n::error::a ##[error]b \x1b[2J \x00 \u202e \udc80 \uffff 語"


def odd_report(**changes):
    error = Finding(
        "vocab-size",
        "error",
        f"rows of {ODD}",
        "a dir/x,y:z.sh",
        7,
        keys=(ODD,),
        fixes=(Fix(ODD, f"echo {ODD}"),),
        evidence=((ODD, ODD),),
        effect=ODD,
        excerpt=Excerpt(ODD, 0, 3),
    )
    findings = (error, Finding("data-vocab", "warning", "a guess"), Finding("needs-class", "note", "a class"))
    parts = {"checked": (ODD,), "skipped": (Skipped(ODD, ODD),), "tables": (Table(ODD, (), ((ODD,),)),)}
    return Report(findings, **parts, **changes)


@pytest.mark.parametrize("name", FORMATS)
def test_no_format_lets_a_control_character_through(name):
    text = render(odd_report(reason=ODD), name)
    assert all(character.isprintable() or character == "\n" for character in text)


@pytest.mark.parametrize("report", [odd_report(), Report(reason="nothing could be checked")])
def test_json_follows_its_published_schema(report):
    schema = json.loads((ROOT / "ckptcheck/schemas/report.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    document = json.loads(render(report, "json"))
    jsonschema.validate(document, schema)
    assert set(document) <= set(schema["properties"])
    assert all(set(f) == set(schema["$defs"]["finding"]["properties"]) for f in document["findings"])


@pytest.mark.parametrize("path", ["out", "out/checkpoint-1"])
def test_the_schema_describes_what_inspect_adds(path):
    weights("out/checkpoint-1/model.safetensors", "out/checkpoint-2/model.safetensors")
    schema = json.loads((ROOT / "ckptcheck/schemas/report.schema.json").read_text())
    document = dict(ask("inspect", path))
    jsonschema.validate(document, {**schema, "additionalProperties": False})
    assert set(document.get("checkpoint", ())) <= set(schema["properties"]["checkpoint"]["properties"])
    assert ("run" in document) == (path == "out")


def test_sarif_places_each_result_and_describes_its_rule():
    (run,) = json.loads(render(odd_report(), "sarif"))["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert [(rules[r["ruleIndex"]]["id"], r["level"]) for r in run["results"]] == [
        ("vocab-size", "error"),
        ("data-vocab", "warning"),
        ("needs-class", "note"),
    ]
    place = run["results"][0]["locations"][0]["physicalLocation"]
    assert re.fullmatch(r"[\w%/.]+", place["artifactLocation"]["uri"])
    assert (unquote(place["artifactLocation"]["uri"]), place["region"]) == (
        "a dir/x,y:z.sh",
        {"startLine": 7},
    )
    assert "[x\\](http://x) @all {{0}}" in run["results"][0]["message"]["text"]
    assert "size mismatch" in rules[0]["help"]["text"]


def test_sarif_says_when_nothing_could_be_checked():
    (invocation,) = json.loads(render(Report(reason="no such file"), "sarif"))["runs"][0]["invocations"]
    assert not invocation["executionSuccessful"]
    assert invocation["toolExecutionNotifications"] == [
        {"level": "error", "message": {"text": "no such file"}}
    ]


def test_sarif_paths_below_the_current_folder_are_relative():
    report = Report((Finding("broken-file", "error", "cut", str(Path("a/b.pt").absolute())),))
    assert '"uri": "a/b.pt"' in render(report, "sarif")


@pytest.mark.parametrize(
    ("changes", "failures", "errors"), [({}, 1, 0), ({"fail_on": "warning"}, 2, 0), ({"reason": ODD}, 1, 1)]
)
def test_junit_fails_where_the_exit_status_does(changes, failures, errors):
    root = ElementTree.fromstring(render(odd_report(**changes), "junit").encode("ascii"))
    assert (root.get("failures"), root.get("errors"), root.get("skipped")) == (
        str(failures),
        str(errors),
        "1",
    )
    assert len(root.findall(".//failure")) == failures
    assert root.find(".//failure").get("message").startswith("rows of <b>&]]>")


def test_github_gives_one_command_for_each_finding_and_gap_and_no_other():
    text = render(odd_report(), "github")
    commands = [line for line in text.splitlines() if line.lstrip().startswith("::")]
    assert [line.split()[0] for line in commands] == ["::error", "::warning", "::notice", "::warning"]
    assert commands[0].startswith("::error title=ckptcheck vocab-size,file=a dir/x%2Cy%3Az.sh,line=7::rows")
    assert "100%250A" in commands[0] and "##[" not in text


def test_github_paths_start_at_the_workspace(monkeypatch, tmp_path):
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir("sub")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    assert "file=sub/a.sh" in render(Report((Finding("broken-file", "error", "cut", "a.sh"),)), "github")


def test_markdown_keeps_users_text_in_code():
    html = MarkdownIt("commonmark").render(render(odd_report(reason=ODD), "markdown"))
    outside = re.sub(r"(?s)<code[^>]*>.*?</code>", "", html)
    assert "@all" in html
    assert not re.search(r"@all|<b>|http|語", outside)


def test_markdown_fits_a_comment_and_counts_what_it_leaves_out():
    findings = tuple(Finding("missing-keys", "error", f"{number} " + "x" * 200) for number in range(2000))
    text = render(Report(findings, checked=("x" * 100,) * 2000), "markdown")
    assert len(text) < 65536
    assert re.search(r"And \d+ more findings", text)
