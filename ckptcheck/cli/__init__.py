"""The command line. Each command is a file here with a `command`, imported only when it is used."""

from __future__ import annotations

from importlib import import_module

import click

from ckptcheck import __version__

COMMANDS = ("inspect", "diff", "vocab", "launch", "run", "fix", "reindex", "spec", "check", "init", "explain")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        found: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return found


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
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
