from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ckptcheck.cli.options import key_option, values_option
from ckptcheck.cli.output import PATH, reporting

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report


@click.command("inspect", short_help="Show what a checkpoint holds, and whether it is whole.")
@click.argument("checkpoint", metavar="CKPT", type=PATH)
@key_option
@values_option
@reporting
def command(checkpoint: str, key: str | None, values: bool) -> Report:
    """Show what is in CKPT, and whether it is whole. Nothing in the file is executed.

    CKPT is a file, a model folder, a distributed save, or a run's folder of many checkpoints.
    """
    from ckptcheck.commands.inspect import inspect

    return inspect(checkpoint, key, values)
