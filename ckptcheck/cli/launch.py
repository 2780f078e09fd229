from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ckptcheck.cli.options import allow_option, key_option, old_vocab_option, values_option
from ckptcheck.cli.output import PATH, reporting

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report

_AFTER_DASHES = "ckptcheck.launch.after_dashes"


class _Launch(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click drops the `--`, which is what tells a command from a script.
        ctx.meta[_AFTER_DASHES] = len(args) - args.index("--") - 1 if "--" in args else None
        return super().parse_args(ctx, args)


@click.command("launch", cls=_Launch, short_help="Will this training command find and fit what it restores?")
@click.argument("words", metavar="SCRIPT [ARGUMENT]... | -- COMMAND...", nargs=-1, type=PATH)
@click.option("--cwd", type=PATH, help="The folder that it is started from.")
@key_option
@old_vocab_option
@allow_option
@values_option
@click.option(
    "--world-size",
    metavar="N",
    type=click.IntRange(1),
    help="The number of ranks, if the launcher does not say.",
)
@reporting
def command(words: tuple[str, ...], **given: Any) -> Report:
    """Will this training command find and fit what it restores? It is read, never executed.

    \b
      ckptcheck launch train.sh
      ckptcheck launch train.sh -- base --epochs 3     with the script's own arguments
      ckptcheck launch train.yaml
      ckptcheck launch -- fairseq-train data-bin --restore-file old.pt
    """
    from ckptcheck.commands.launch import launch
    from ckptcheck.records.options import LaunchOptions

    if not words:
        raise click.UsageError("name a script or a config, or give a command after --")
    options = LaunchOptions(**given)
    if click.get_current_context().meta[_AFTER_DASHES] == len(words):
        return launch(None, words, options)
    return launch(words[0], words[1:], options)
