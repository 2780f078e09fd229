"""All that is wrong with the lines of one vocabulary file."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ckptcheck.records.errors import Fault
from ckptcheck.records.facts import Fact, Severity
from ckptcheck.records.facts.files import Flaw, Malformed
from ckptcheck.records.wording import shortened

MIN_IDS_PER_BAD_ONE = 3

_SPELLED_ID = re.compile(r"([0-9]{1,18})(\.0)?")


def malformed(path: str, flaws: Sequence[Flaw], severity: Severity = "error") -> tuple[Fact, ...]:
    return (Malformed(path, flaws, severity=severity),) if flaws else ()


def refuse_bad_ids(path: str, table: Mapping[str, Any]) -> None:
    """For a JSON table that numbers its tokens, though not each with an integer. Settings are let be."""
    bad = {token: value for token, value in table.items() if type(value) is not int}
    if not bad or any(isinstance(value, dict | list) for value in bad.values()):
        return
    numbers = [int(found[1]) for value in table.values() if (found := _SPELLED_ID.fullmatch(str(value)))]
    is_numbering = len(set(numbers)) == len(numbers) and max(numbers, default=0) <= len(table)
    if is_numbering and len(numbers) >= MIN_IDS_PER_BAD_ONE * max(len(table) - len(numbers), 1):
        effect, advice = "that token has no row to look up", "Give each token an integer as its id"
        shown = {token: shortened(json.dumps(value), 60) for token, value in bad.items()}
        flaws = [Flaw(None, f"gives {quoted(token)} the id {shown[token]}", effect, advice) for token in bad]
        raise Fault(Malformed(path, flaws))


def quoted(token: str) -> str:
    return f"'{shortened(token, 60)}'"
