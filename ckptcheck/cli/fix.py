from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import click

from ckptcheck.cli.options import diff_options, judging, named_values, write_options
from ckptcheck.cli.output import PATH, reporting

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report


def _bytes(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGT])(I)?)?B?", text.upper())
    unit = (1024 if found[3] else 1000) ** (" KMGT".index(found[2] or " ")) if found else 0
    if not found or float(found[1]) * unit < 1:
        raise click.BadParameter(f"{text!r} is not a size such as 500MB or 5GB")
    return int(float(found[1]) * unit)


@click.command("fix", short_help="Write a copy of a checkpoint that fits a model.")
@click.argument("checkpoint", metavar="CKPT", type=PATH)
@click.argument("target", type=PATH)
@write_options
@click.option(
    "--rename",
    "renames",
    metavar="OLD=NEW",
    multiple=True,
    callback=named_values,
    help="Rename tensors first: OLD is whole parts of a name, or a whole name with *. Repeatable.",
)
@click.option(
    "--init",
    type=click.Choice(["mean", "pieces"]),
    default="mean",
    help="A new token starts from all old rows, or from those of the pieces that spell it.  [default: mean]",
)
@click.option(
    "--by-position",
    is_flag=True,
    help="Without the old vocabulary, cut or extend the rows at their end. That proves nothing about tokens.",
)
@click.option(
    "--field",
    "fields",
    metavar="NAME=TENSOR",
    multiple=True,
    callback=named_values,
    help="TARGET is encoded data: grow TENSOR until each id of that field has a row. Repeatable.",
)
@click.option(
    "--shard-size", metavar="SIZE", callback=_bytes, help="Write a folder of safetensors shards, as in 5GB."
)
@diff_options
@reporting
def command(checkpoint: str, target: str, out: str, **options: Any) -> Report:
    """Write a copy of CKPT that fits TARGET, which is any target of diff. CKPT is never changed.

    \b
      ckptcheck fix old.pt data-bin/ -o fitted.pt
      ckptcheck fix model/ new-tokenizer/ -o model-fitted
      ckptcheck fix old.pt models.py:Tagger --allow 'classifier.*' -o fitted.safetensors

    OUT appears only after the copy has been read back and has passed diff.
    """
    from ckptcheck.commands.fix import fix
    from ckptcheck.records.options import DiffOptions, FixOptions

    own = {name: options.pop(name) for name in FixOptions.__dataclass_fields__ if name in options}
    return fix(checkpoint, target, out, DiffOptions(**options), FixOptions(**own, **judging()))
