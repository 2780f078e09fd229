from __future__ import annotations

import signal
from typing import TYPE_CHECKING

import click

from ckptcheck.cli.output import reporting

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report

MAX_SECONDS = 7 * 24 * 3600


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--steps", type=click.IntRange(min=1), default=20, show_default=True, help="Stop after this many steps."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, MAX_SECONDS, min_open=True),
    metavar="SECONDS",
    default=120,
    show_default=True,
    help="Stop after this long.",
)
@click.option(
    "--allow", metavar="GLOB", multiple=True, help="Tensors that a restore is meant to leave out. Repeatable."
)
@reporting
def command(words: tuple[str, ...], steps: int, timeout: float, allow: tuple[str, ...]) -> Report:
    """What happens in the first steps of this training command?

    It is executed on the CPU, and told that there is a GPU. What it writes goes to a scratch folder.

    \b
      ckptcheck run -- python train.py --pretrained stage1/model.pth
      ckptcheck run --steps 4 -- bash scripts/train.sh
    """
    from ckptcheck.commands.run import run

    # A cancelled job is treated as Ctrl-C is, so that the scratch folder is still removed.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run(words, steps, timeout, allow)
    finally:
        signal.signal(signal.SIGTERM, before)
