from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from ckptcheck.cli.options import key_option, named_values, old_vocab_option
from ckptcheck.cli.output import PATH, reporting
from ckptcheck.records.id_types import DEFAULT_DTYPE, ID_DTYPES

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report


@click.command("vocab", short_help="Do vocabularies, encoded data and embeddings agree?")
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option("--checkpoint", metavar="CKPT", type=PATH, help="Also set them against its embeddings.")
@key_option
@old_vocab_option
@click.option(
    "--field",
    "fields",
    metavar="NAME=LIMIT",
    multiple=True,
    callback=named_values,
    help="The ids in that column or file index LIMIT: a number, a vocabulary or a tensor. Repeatable.",
)
@click.option(
    "--dtype",
    type=click.Choice(ID_DTYPES),
    metavar="DTYPE",
    help=f"The type of the ids in a .bin that has no header.  [default: {DEFAULT_DTYPE}]",
)
@click.option("--histogram", is_flag=True, help="Show how the ids of each field spread over their range.")
@click.option("--scheduler", metavar="ADDRESS", help="Have the workers of this Dask cluster read the data.")
@reporting
def command(paths: tuple[str, ...], **options: Any) -> Report:
    """Check vocabularies and encoded data, or folders of them. Every id is read, never a sample.

    \b
      ckptcheck vocab data-bin/
      ckptcheck vocab data-bin/ --checkpoint old.pt
      ckptcheck vocab encoded/ --checkpoint my-model/
      ckptcheck vocab old-tokenizer/ new-tokenizer/
      ckptcheck vocab tags.npy --field tags.npy=tag_vocab.pkl
    """
    # numpy would start a spinning thread on each core, for matrix products that a scan does not need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from ckptcheck.commands.vocab import vocab
    from ckptcheck.records.options import VocabOptions

    return vocab(paths, VocabOptions(**options))
