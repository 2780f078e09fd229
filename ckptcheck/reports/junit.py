"""JUnit XML: a test case for each finding, each check and each thing skipped."""

from __future__ import annotations

from typing import TYPE_CHECKING
from xml.etree import ElementTree

from ckptcheck.reports import terminal
from ckptcheck.reports.visible import visible

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report


def render(report: Report) -> str:
    suite = ElementTree.Element("testsuite", name="ckptcheck")

    def case(group: str, name: str) -> ElementTree.Element:
        return ElementTree.SubElement(suite, "testcase", classname=f"ckptcheck.{group}", name=visible(name))

    for finding in report.findings:
        entry, message = case(finding.rule, finding.message), visible(finding.message)
        if finding.path:
            entry.set("file", visible(finding.path))
        if finding.severity == "error" or (finding.severity == "warning" and report.fail_on != "error"):
            body = ElementTree.SubElement(entry, "failure", message=message, type=finding.rule)
        else:
            body = ElementTree.SubElement(entry, "system-out")
        body.text = "\n".join([f"{finding.severity}[{finding.rule}]: {message}", *terminal.details(finding)])
    for what in report.checked:
        case("checked", what)
    for skip in report.skipped:
        fails = skip.matters and (report.fail_on == "incomplete" or report.has_failed_part)
        entry = case("incomplete" if skip.matters else "skipped", skip.what)
        ElementTree.SubElement(entry, "failure" if fails else "skipped", message=visible(skip.why))
    if report.reason is not None:
        ElementTree.SubElement(
            case("unknown", "the check could be made"), "error", message=visible(report.reason)
        )

    totals = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    counts = {name: str(len(suite.findall(path))) for name, path in totals.items()}
    suite.attrib.update(counts)
    root = ElementTree.Element("testsuites", counts, name="ckptcheck")
    root.append(suite)
    ElementTree.indent(root)
    # Character references keep the document true to its header on a console of any encoding.
    body_text = ElementTree.tostring(root, encoding="us-ascii").decode("ascii")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body_text}\n'
