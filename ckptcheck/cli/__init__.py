"""The command line: it parses, calls a command and prints its report."""

from __future__ import annotations

import click

from ckptcheck import __version__
from ckptcheck.cli.commands import COMMANDS


class _OrderedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_OrderedGroup,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="ckptcheck")
def main() -> None:
    """The pre-flight check for a training run: do the checkpoint, the vocabulary and the data fit?

    \b
      ckptcheck launch train.sh                    is this job ready to start?
      ckptcheck diff model/ config.json            will this checkpoint load?
      ckptcheck vocab data/ --checkpoint model/    does the data fit the model?

    Exit status: 0 no error, 1 at least one error, 2 the check could not be made.
    """
