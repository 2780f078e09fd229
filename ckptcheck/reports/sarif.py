"""SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ckptcheck import __version__
from ckptcheck.files.locate import without_secrets
from ckptcheck.reports import explanations, terminal
from ckptcheck.reports.github_paths import from_root, repository_root, stand_in
from ckptcheck.reports.visible import visible

if TYPE_CHECKING:
    from ckptcheck.records.findings import Finding
    from ckptcheck.reports.report import Report

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def render(report: Report) -> str:
    rules = list(dict.fromkeys(finding.rule for finding in report.findings))
    notices = [("warning", f"incomplete: {terminal.gap_text(gap)}") for gap in report.gaps]
    notices += [
        ("note", f"skipped: {terminal.gap_text(skip)}") for skip in report.skipped if not skip.matters
    ]
    notices += [] if report.reason is None else [("error", report.reason)]
    invocation = {
        "executionSuccessful": report.reason is None,
        "exitCode": report.exit_status,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in notices
        ],
    }
    root = repository_root()
    run = {
        "tool": {"driver": {"name": "ckptcheck", "version": __version__, "rules": [*map(_rule, rules)]}},
        "invocations": [invocation],
        "results": [_result(finding, rules.index(finding.rule), root) for finding in report.findings],
        "properties": {
            "verdict": report.verdict,
            "complete": report.complete,
            "checked": list(report.checked),
        },
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _rule(rule: str) -> dict[str, Any]:
    return {
        "id": rule,
        "shortDescription": {"text": explanations.summary(rule)},
        "help": {"text": explanations.as_text(rule), "markdown": explanations.as_markdown(rule)},
    }


def _result(finding: Finding, rule_index: int, root: Path) -> dict[str, Any]:
    """GitHub refuses the entire upload if one result has no location, or has a URL for one."""
    lines = [finding.message, *terminal.details(finding)]
    path, line = from_root(finding.path, root), finding.line
    if path is None:
        path, line = stand_in(root), None
        if finding.path and not any(finding.path in text for text in lines):
            lines.append(f"in {without_secrets(finding.path)}")
    place = {
        "artifactLocation": {"uri": quote(path, errors="backslashreplace")},
        "region": {"startLine": line or 1},
    }
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(*lines),
        "locations": [{"physicalLocation": place}],
        "properties": {"keys": list(finding.keys)},
    }


def _message(*lines: str) -> dict[str, str]:
    """In a SARIF message, braces mark placeholders and `[text](target)` is a link."""
    text = "\n".join(map(visible, lines))
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}
