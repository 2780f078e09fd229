from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ckptcheck.cli.output import write
from ckptcheck.records.findings import RULES

if TYPE_CHECKING:
    from collections.abc import Sequence


def _rule_names(_ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
    return [rule for rule in RULES if rule.startswith(start)]


@click.command("explain", short_help="Why does this finding matter, and what fixes it?")
@click.argument("rule", required=False, shell_complete=_rule_names)
def command(rule: str | None) -> None:
    """Why does this finding matter, and what fixes it?

    \b
      ckptcheck explain                     list the rules
      ckptcheck explain vocab-size
      ckptcheck explain "size mismatch"     the rules behind an error message
    """
    from ckptcheck.reports import explanations

    if rule in RULES:
        write(explanations.as_text(rule))
    elif found := explanations.mentioning(rule or ""):
        write(_listed(found))
    else:
        from ckptcheck.files.locate import nearest

        near = nearest(rule or "", RULES)
        advice = f"the nearest is {near}" if near else "ckptcheck explain lists them"
        raise click.UsageError(f"{rule!r} is not a rule; {advice}")


def _listed(rules: Sequence[str]) -> str:
    from ckptcheck.reports.explanations import summary

    width = max(map(len, rules))
    return "".join(f"{rule:{width}}  {summary(rule)}\n" for rule in rules)
