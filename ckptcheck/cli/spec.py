from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ckptcheck.cli.options import target_options
from ckptcheck.cli.output import PATH, reporting

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report


@click.command("spec", short_help="Freeze a target as a model spec, so that CI needs no framework.")
@click.argument("target", type=PATH)
@click.option(
    "-o", "--out", "output", metavar="FILE", type=PATH, required=True, help="The spec: .yaml or .json."
)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@target_options
@reporting
def command(target: str, output: str, force: bool, **options: Any) -> Report:
    """Write TARGET down as a short spec that `diff` takes in its place, with no framework installed.

    TARGET is anything that `diff` takes. A Python class or function is run to build the model.

    \b
      ckptcheck spec models.py:Tagger --arg tags=71 -o model.yaml
      ckptcheck diff old.pt model.yaml
    """
    from ckptcheck.commands.spec import spec
    from ckptcheck.records.options import DiffOptions

    return spec(target, output, DiffOptions(**options), force)
