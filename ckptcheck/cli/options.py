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
values_option = click.option(
    "--values", is_flag=True, help="Read the numbers too: NaN, infinity, checksums and what has changed."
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


def named_values(
    _context: click.Context, _parameter: click.Parameter, words: tuple[str, ...]
) -> dict[str, str]:
    """The callback of an option that takes NAME=VALUE."""
    pairs = [word.partition("=") for word in words]
    for name, equals, _ in pairs:
        if not name or not equals:
            raise click.BadParameter(f"{name!r} is not of the form NAME=VALUE")
    return {name: value for name, _, value in pairs}


def _literals(context: click.Context, parameter: click.Parameter, words: tuple[str, ...]) -> dict[str, Any]:
    if not words:
        return {}
    from ckptcheck.config.flags import literal

    return {name: literal(text) for name, text in named_values(context, parameter, words).items()}


def _flags(_context: click.Context, _parameter: click.Parameter, words: tuple[str, ...]) -> tuple[str, ...]:
    if words and not words[0].startswith("-") and "=" not in words[0]:
        raise click.UsageError(f"Got unexpected extra argument ({words[0]})")
    return words


base_option = click.option(
    "--base", metavar="CKPT", type=PATH, help="The model that CKPT, an adapter, goes on top of."
)
resume_option = click.option(
    "--resume", is_flag=True, help="The optimizer's and the scheduler's state must fit as well."
)
world_size_option = click.option(
    "--world-size", metavar="N", type=click.IntRange(1), help="With --resume, the number of ranks."
)
python_option = click.option(
    "--python", type=PATH, help="The interpreter that has the model's framework.  [default: ckptcheck's own]"
)
class_option = click.option(
    "--class",
    "model_class",
    metavar="NAME",
    help="The transformers class that will load it, such as AutoModelForCausalLM.",
)
arg_option = click.option(
    "--arg",
    "arguments",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_literals,
    help="An argument of the Python class, or a setting of the config: a literal, or else text. Repeatable.",
)
flags_argument = click.argument("flags", metavar="[-- FLAGS...]", nargs=-1, callback=_flags)


def write_options(command: _Command) -> _Command:
    out = click.option("-o", "--out", metavar="OUT", type=PATH, required=True, help="The copy to write.")
    force = click.option("--force", is_flag=True, help="Replace an OUT that exists.")
    dry_run = click.option("--dry-run", is_flag=True, help="Say what would change, and write nothing.")
    return out(force(dry_run(command)))


def judging() -> dict[str, Any]:
    """`--ignore` and `--fail-on`, for a command that must know its verdict before it writes."""
    given = click.get_current_context().params
    return {name: given[name] for name in ("ignore", "fail_on")}


def target_options(command: _Command) -> _Command:
    """What says how a target is built. Put it below the command's own arguments."""
    for option in reversed((python_option, class_option, arg_option, flags_argument)):
        command = option(command)
    return command


def diff_options(command: _Command) -> _Command:
    """Each is named as its field of `DiffOptions`."""
    own = (key_option, old_vocab_option, allow_option, base_option, resume_option, world_size_option)
    for option in reversed((*own, target_options)):
        command = option(command)
    return command
