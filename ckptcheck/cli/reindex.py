from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ckptcheck.cli.options import judging, write_options
from ckptcheck.cli.output import PATH, reporting

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report


@click.command("reindex", short_help="Write a copy of encoded data that uses an existing vocabulary.")
@click.argument("data", type=PATH)
@click.option(
    "--to", metavar="VOCAB", type=PATH, required=True, help="The vocabulary to reuse, or its folder."
)
@click.option(
    "--from",
    "present",
    metavar="VOCAB",
    type=PATH,
    help="The data's present vocabulary, if it is not beside it.",
)
@click.option(
    "--field",
    "fields",
    metavar="NAME",
    multiple=True,
    help="Change only this dataset, file or language.  [default: those that the vocabulary indexes]",
)
@write_options
@reporting
def command(data: str, to: str, out: str, **options: Any) -> Report:
    """Give each token of DATA the id that it has in VOCAB, without the raw text. DATA is never changed.

    \b
      ckptcheck reindex data-bin --to old-bin -o data-bin.reused
      ckptcheck reindex train.h5 --from new.pkl --to old.pkl --field inputs -o reused.h5

    DATA is a data-bin, a .npy or HDF5 file, or a folder of these. Tokens that VOCAB lacks become unknown.
    """
    from ckptcheck.commands.reindex import reindex
    from ckptcheck.records.options import ReindexOptions

    return reindex(data, to, out, ReindexOptions(**options, **judging()))
