from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ckptcheck.cli.output import PATH, reporting

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report


@click.command("check", short_help="Run every check listed in ckptcheck.toml.")
@click.option("--config", type=PATH, help="The config to run.  [default: the nearest, here or above]")
@reporting
def command(config: str | None) -> Report:
    """Run every check listed in ckptcheck.toml, or under [tool.ckptcheck] in pyproject.toml.

    \b
      [[launch]]
      script = "scripts/train.sh"

    \b
      [[diff]]
      checkpoint = "checkpoints/stage1.pt"
      target = "model.yaml"

    ckptcheck init writes a first config.
    """
    from ckptcheck.commands.gate import check

    return check(config)
