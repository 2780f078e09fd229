from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from ckptcheck.cli.options import diff_options, values_option
from ckptcheck.cli.output import PATH, reporting

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report

_ADAPTER = "adapter_config.json"


@click.command("diff", short_help="Will a checkpoint load into a model, and mean the same there?")
@click.argument("checkpoint", metavar="CKPT", type=PATH)
@click.argument("target", type=PATH, required=False)
@diff_options
@values_option
@reporting
def command(checkpoint: str, target: str | None, **options: Any) -> Report:
    """Will CKPT load into TARGET, and mean the same there?

    \b
    TARGET is one of:
      another checkpoint          ckptcheck diff old.pt new.safetensors
      a dictionary or data-bin    ckptcheck diff old.pt data-bin/
      a model spec                ckptcheck diff old.pt model.yaml
      a training config           ckptcheck diff old.pt train.yaml
      a folder of these           ckptcheck diff old.pt new-config
      a Hugging Face config       ckptcheck diff old/ new/ --class AutoModelForCausalLM
      an adapter's base           ckptcheck diff adapter/ base/
      a Python class or function  ckptcheck diff old.pt models.py:Tagger --arg tags=71
      a data-bin and its flags    ckptcheck diff old.pt data-bin/ -- --arch transformer

    A Python target, and fairseq's --user-dir, run your code in a process of its own.
    """
    from ckptcheck.commands.diff import diff
    from ckptcheck.records.options import DiffOptions

    if target is None:
        # An adapter's own config names its base.
        target = os.path.join(
            checkpoint if os.path.isdir(checkpoint) else os.path.dirname(checkpoint), _ADAPTER
        )
        if not os.path.isfile(target):
            raise click.UsageError("Missing argument 'TARGET'. Only an adapter names its own.")
    return diff(checkpoint, target, DiffOptions(**options))
