"""The JSON report. Fields may be added; none is renamed or removed."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ckptcheck.records.findings import Finding
    from ckptcheck.reports.report import Report

SCHEMA_VERSION = 1


def render(report: Report) -> str:
    document = as_dict(report)
    try:
        return json.dumps(document, allow_nan=False, default=str) + "\n"
    except ValueError:
        # JSON has no NaN or infinity, which saved settings do have; they become text.
        return json.dumps(json.loads(json.dumps(document, default=str), parse_constant=str)) + "\n"


def as_dict(report: Report) -> dict[str, Any]:
    return {
        "schema": SCHEMA_VERSION,
        "verdict": report.verdict,
        "complete": report.complete,
        "reason": report.reason,
        "findings": [_finding(finding) for finding in report.findings],
        "checked": list(report.checked),
        "skipped": [
            {
                "what": skip.what,
                "why": skip.why,
                "code": skip.code,
                "matters": skip.matters,
                "command": skip.command,
            }
            for skip in report.skipped
        ],
        **report.extra,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        "path": finding.path,
        "line": finding.line,
        "keys": list(finding.keys),
        "data": dict(finding.data),
        "evidence": [f"{what}  {remark}".rstrip() for what, remark in finding.evidence],
        "effect": finding.effect,
        "fixes": [{"title": fix.title, "lossy": fix.lossy, "command": fix.command} for fix in finding.fixes],
    }
