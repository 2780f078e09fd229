"""A fact in a clone, which lacks what git ignores."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.locks import IgnoredByGit
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.rules.base import in_view_of


@in_view_of.register
def _ignored_by_git(_ignored: IgnoredByGit, _fact: Fact, told: Finding) -> Finding:
    advice = (
        "git ignores this path. If it exists on another machine, run ckptcheck lock there and commit the lock"
    )
    return replace(told, fixes=(*told.fixes, Fix(advice)))
