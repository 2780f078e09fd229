from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ckptcheck.cli.output import reporting

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report


@click.command("init", short_help="Look through this project and write a first ckptcheck.toml.")
@click.option("--force", is_flag=True, help="Replace a ckptcheck.toml that exists.")
@reporting
def command(force: bool) -> Report:
    """List the training scripts, encoded data and checkpoints below this folder in ckptcheck.toml."""
    from ckptcheck.commands.init import init

    return init(force)
