"""A chat template that is absent, does not parse, or does not render the rows as they were meant."""

from __future__ import annotations

from ckptcheck.compare.chats.facts import (
    DroppedParts,
    ForeignRoles,
    NoGenerationBlocks,
    NoTemplate,
    RefusedRows,
    TemplateSyntax,
)
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count
from ckptcheck.rules.base import finding, to_finding
from ckptcheck.rules.raw_text import about_rows, share_of_rows


@to_finding.register
def _absent(fact: NoTemplate) -> Finding:
    return finding(
        fact,
        f"{fact.path} has no chat template, and {fact.data} holds {count(fact.count, 'chat')}",
        Fix("Start from the model's instruct version, or save a template there as chat_template.jinja"),
        data={"count": fact.count},
        effect="apply_chat_template would raise a ValueError",
    )


@to_finding.register
def _syntax(fact: TemplateSyntax) -> Finding:
    return finding(
        fact,
        f"the chat template in {fact.path} does not parse: {fact.error}",
        Fix("Correct it, or copy it again from the model that it was made for"),
        data={"count": fact.count},
        effect="the trainer would stop at the first chat",
    )


@to_finding.register
def _no_blocks(fact: NoGenerationBlocks) -> Finding:
    return finding(
        fact,
        f"assistant_only_loss needs generation blocks, and the chat template in {fact.path} has none",
        Fix("Put {% generation %} and {% endgeneration %} around each answer and its end token"),
        data={"count": fact.count},
        effect="TRL would raise an error, unless this is one of the templates that it keeps a marked copy of",
    )


@to_finding.register
def _refused(fact: RefusedRows) -> Finding:
    return about_rows(
        fact,
        f"the chat template refuses {share_of_rows(fact)}",
        Fix("Give those rows the roles and the order that it asks for, or filter them out"),
        effect="the trainer would stop at the first of them",
    )


@to_finding.register
def _dropped(fact: DroppedParts) -> Finding:
    return about_rows(
        fact,
        f"the chat template leaves {fact.rows.first[0].remark} out of {share_of_rows(fact)}",
        Fix("Move that text into a role that the template renders, or use a template that has this one"),
        effect="it is dropped silently, so the model never sees it",
    )


@to_finding.register
def _foreign(fact: ForeignRoles) -> Finding:
    return about_rows(
        fact,
        f"the chat template gets the role {fact.rows.first[0].remark!r} in {share_of_rows(fact)}",
        Fix("Rename the roles to system, user and assistant in the data"),
        effect="the model would train on roles that it never sees in use",
    )
