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
      ckptcheck diff old.pt data-bin/     will this checkpoint load there, and mean the same?
      ckptcheck vocab data-bin/           does every id have a row?
      ckptcheck check                     run every check in ckptcheck.toml

    Exit status: 0 no error, 1 at least one error, 2 the question could not be asked.
    """
