"""Run the command line as a user would, and read its JSON report. Every report is audited."""

import json
import os
import subprocess
import sys
from functools import wraps
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

import ckptcheck
from ckptcheck.cli import main
from ckptcheck.cli.reporting import ReportingCommand
from tests.audit import audit, audit_offers

ROOT = Path(__file__).resolve().parent.parent


class Answer(dict):
    """A JSON report, with its exit status."""

    status: int

    def of(self, *severities):
        return [finding for finding in self["findings"] if finding["severity"] in severities]

    @property
    def alarms(self):
        return self.of("error", "warning")

    @property
    def rules(self):
        """The rules of the errors and warnings."""
        return [finding["rule"] for finding in self.alarms]

    def only(self, rule):
        """The one alarm, which must be of this rule."""
        assert self.rules == [rule], self
        return self.alarms[0]

    def assert_clean(self):
        assert (self.status, self.alarms) == (0, []), self

    def skips(self, text):
        return any(text in f"{skip['what']} {skip['why']}" for skip in self["skipped"])


def invoke(*words):
    reports, answer = [], ReportingCommand.answer

    def recorded(*arguments):
        reports.append(answer(*arguments))
        return reports[-1]

    with mock.patch.object(ReportingCommand, "answer", recorded):
        result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    for report in reports:
        audit(report.to_dict())
    return result


def audited(function):
    """A function of the API, whose report is audited whether it is returned or raised."""

    @wraps(function)
    def call(*arguments, **keywords):
        try:
            report = function(*arguments, **keywords)
        except ckptcheck.CheckFailed as failure:
            audit(failure.report.to_dict())
            raise
        audit(report.to_dict())
        return report

    return call


def ask(name, *words):
    result = invoke(name, "--format", "json", *words)
    answer = Answer(json.loads(result.stdout))
    answer.status = result.exit_code
    return answer


def spawn(*words, env=None, **options):
    """The same in a process of its own."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    command = [sys.executable, "-m", "ckptcheck", *map(str, words)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False, **options)
    folder = options.get("cwd", os.curdir)
    if done.stdout.startswith('{"schema"'):
        audit(json.loads(done.stdout), folder)
    else:
        audit_offers((line[4:] for line in done.stdout.splitlines() if line.startswith("    ")), folder)
    return done


def imports_of(*words):
    """Python's own listing of the modules that a passing command imports."""
    done = spawn(*words, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.returncode, "import time:" in done.stderr) == (0, True), done
    return done.stderr
