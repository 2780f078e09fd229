"""A script that does not get as far as restoring its weights."""

from __future__ import annotations

from ckptcheck.records.facts.starts import EntryAbsent, NeverLoaded
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _never_loaded(fact: NeverLoaded) -> Finding:
    return finding(
        fact,
        f"{fact.named_by} names {fact.path}, and the script begins to train without having opened it",
        Fix("Find where the script overwrites or ignores that setting; or remove it, if no start is meant"),
        data={"file": fact.path},
        effect="training would start from scratch, silently",
    )


@to_finding.register
def _entry_absent(fact: EntryAbsent) -> Finding:
    entry = fact.entry
    holds = ", ".join(map(repr, entry.entries)) or "nothing"
    if entry.total > len(entry.entries):
        holds += f" and {entry.total - len(entry.entries)} more"
    advice = "Or, if one of those entries is meant, have the script take that"
    if entry.is_bare:
        holds = f"a bare state dict of {count(entry.total, 'tensor')}"
        advice = "Or, to start from these weights alone, pass the whole file to load_state_dict"
    return finding(
        fact,
        f"the script needs the entry '{entry.key}' of {entry.path}, which holds {holds}",
        Fix(f"Use a file that was saved with '{entry.key}'"),
        Fix(advice),
        data={"exception": "KeyError", "missing": entry.key},
        effect=f"the script stops with KeyError at {entry.place}",
    )
