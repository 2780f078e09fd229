"""SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ckptcheck import __version__
from ckptcheck.reports import explanations, terminal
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
    run = {
        "tool": {"driver": {"name": "ckptcheck", "version": __version__, "rules": [*map(_rule, rules)]}},
        "invocations": [invocation],
        "results": [_result(finding, rules.index(finding.rule)) for finding in report.findings],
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


def _result(finding: Finding, rule_index: int) -> dict[str, Any]:
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(finding.message, *terminal.details(finding)),
        "properties": {"keys": list(finding.keys)},
    }
    if finding.path:
        place: dict[str, Any] = {"artifactLocation": {"uri": _uri(finding.path)}}
        place |= {"region": {"startLine": finding.line}} if finding.line else {}
        result["locations"] = [{"physicalLocation": place}]
    return result


def _message(*lines: str) -> dict[str, str]:
    """In a SARIF message, braces mark placeholders and `[text](target)` is a link."""
    text = "\n".join(map(visible, lines))
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}


def _uri(path: str) -> str:
    if "://" in path:
        return quote(path.partition("?")[0], safe=":/@%", errors="backslashreplace")
    if os.path.isabs(path):
        if not Path(path).is_relative_to(os.getcwd()):
            return Path(path).as_uri()
        path = os.path.relpath(path)
    return quote(Path(path).as_posix(), errors="backslashreplace")
