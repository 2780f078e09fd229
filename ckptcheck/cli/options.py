"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from ckptcheck.cli.output import PATH

_Command = TypeVar("_Command", bound=Callable[..., Any])

key_option = click.option(
    "--key", metavar="PATH", help="Which weights to take where the file holds several sets, such as ema."
)
old_vocab_option = click.option(
    "--old-vocab",
    type=PATH,
    help="The dictionary, tokenizer or data-bin that the checkpoint was trained with, if it is not found.",
)
allow_option = click.option(
    "--allow",
    metavar="GLOB",
    multiple=True,
    help="Tensors that are meant to differ, such as a new head. Repeatable.",
)


def diff_options(command: _Command) -> _Command:
    """Each is named as its field of `DiffOptions`."""
    for option in reversed((key_option, old_vocab_option, allow_option)):
        command = option(command)
    return command


def named_values(
    _context: click.Context, _parameter: click.Parameter, words: tuple[str, ...]
) -> dict[str, str]:
    """The callback of an option that takes NAME=VALUE."""
    pairs = [word.partition("=") for word in words]
    for name, equals, _ in pairs:
        if not name or not equals:
            raise click.BadParameter(f"{name!r} is not of the form NAME=VALUE")
    return {name: value for name, _, value in pairs}
