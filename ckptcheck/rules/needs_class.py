"""A pickle that needs more than torch's restricted loader allows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.records.facts.files import NeedsClasses
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import listing
from ckptcheck.rules.base import finding, to_finding

SHOWN_MODULES = 8

_SCRIPT = "__main__"


@to_finding.register
def _needs_classes(fact: NeedsClasses) -> Finding:
    cause = f"names {listing(fact.globals)}" if fact.globals else f"uses pickle protocol {fact.protocol}"
    message = f"{fact.path} {cause}, so torch.load needs weights_only=False from torch 2.6 on"
    if modules := [module for module in fact.modules if module != _SCRIPT]:
        message += f", and must be able to import {listing(modules, SHOWN_MODULES)}"
    return finding(fact, message, *_fixes(fact, modules), data={"globals": fact.globals})


def _fixes(fact: NeedsClasses, modules: Sequence[str]) -> Iterator[Fix]:
    if packages := dict.fromkeys(module.partition(".")[0] for module in modules):
        names = listing(packages, SHOWN_MODULES)
        yield Fix(f"Install {names}, or add the folder that holds {names} to PYTHONPATH")
    if _SCRIPT in fact.modules:
        classes = [name.partition(".")[2] for name in fact.globals if name.startswith(f"{_SCRIPT}.")]
        yield Fix(
            f"Define or import {listing(classes, SHOWN_MODULES)} at the top of the script that loads it"
        )
