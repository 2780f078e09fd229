"""Each command's arguments and help. The options that commands share are in `records/options.py`.

A command imports its work when it runs, so that `--help` and completion import none of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ckptcheck.cli.reporting import PATH, ReportingCommand, chosen, write

if TYPE_CHECKING:
    from ckptcheck.reports.report import Report

MAX_SECONDS = 7 * 24 * 3600

_AFTER_DASHES = "ckptcheck.launch.after_dashes"
_checkpoint = click.argument("checkpoint", metavar="CKPT", type=PATH)
_out = click.option("-o", "--out", metavar="OUT", type=PATH, required=True, help="The copy to write.")


@click.command(cls=ReportingCommand, short_help="Show what a checkpoint holds, and whether it is intact.")
@_checkpoint
def inspect(checkpoint: str) -> Report:
    """Show what is in CKPT, and whether it is intact. Nothing in the file is executed.

    CKPT is a file, a model folder, a distributed save, or a run's folder of many checkpoints.
    """
    from ckptcheck.commands.inspect import inspect
    from ckptcheck.records.options import DiffOptions

    options = chosen(DiffOptions)
    return inspect(checkpoint, options.key, options.values)


class _TargetCommand(ReportingCommand):
    """With `--build` and no TARGET, the words after `--` are a command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        dashes = args.index("--") if "--" in args else 0
        rest = super().parse_args(ctx, args[:dashes]) if "--build" in args[:dashes] else []
        if ctx.params.get("build") and not ctx.params["target"]:
            ctx.params["flags"] = tuple(args[dashes + 1 :])
            return rest
        ctx.params.clear()
        if (
            "--build" not in args[:dashes]
            and args[dashes + 1 : dashes + 2] in (["python"], ["torchrun"])
            and dashes
        ):
            raise click.UsageError("a command after -- is run only with --build", ctx)
        return super().parse_args(ctx, args)


@click.command(cls=_TargetCommand, short_help="Check that a checkpoint fits a model, config or vocabulary.")
@_checkpoint
@click.argument("target", type=PATH, required=False)
def diff(checkpoint: str, target: str | None) -> Report:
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

    \b
    With --build, your own code makes the model, without weights:
      a config that names a class   ckptcheck diff old.ckpt configs/train.yaml --build -- model=big
      any training command          ckptcheck diff old.pt --build -- python train.py --depth 12

    A model folder, an adapter and a Trainer checkpoint need no TARGET.
    --build, a Python target and fairseq's --user-dir run your code in a process of its own.
    """
    from ckptcheck.commands.diff import diff
    from ckptcheck.records.options import DiffOptions

    return diff(checkpoint, target, chosen(DiffOptions))


@click.command(cls=ReportingCommand, short_help="Check token ids, chats or class labels against a model.")
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
def vocab(paths: tuple[str, ...]) -> Report:
    """Check tokenizers, encoded data, chats and class labels. Every id is read, never a sample.

    \b
      ckptcheck vocab data-bin/
      ckptcheck vocab data-bin/ --checkpoint old.pt
      ckptcheck vocab encoded/ --checkpoint my-model/
      ckptcheck vocab chats.jsonl --checkpoint my-model/ --max-length 1024
      ckptcheck vocab old-tokenizer/ new-tokenizer/
      ckptcheck vocab tags.npy --field tags.npy=tag_vocab.pkl
    """
    from ckptcheck.commands.vocab import vocab
    from ckptcheck.records.options import VocabOptions

    return vocab(paths, chosen(VocabOptions))


class _LaunchCommand(ReportingCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click drops the `--`, which is what tells a command from a script.
        ctx.meta[_AFTER_DASHES] = len(args) - args.index("--") - 1 if "--" in args else None
        return super().parse_args(ctx, args)


@click.command(cls=_LaunchCommand, short_help="Check a training script or command without running it.")
@click.argument("words", metavar="SCRIPT [ARGUMENT]... | -- COMMAND...", nargs=-1, type=PATH)
def launch(words: tuple[str, ...]) -> Report:
    """Check that the checkpoints, tokenizers and data of a training command exist and fit each other.

    Nothing is executed, unless you pass --build.

    \b
      ckptcheck launch train.sh
      ckptcheck launch train.sh -- base --epochs 3     with the script's own arguments
      ckptcheck launch train.yaml
      ckptcheck launch -- trl sft --config sft.yaml
      ckptcheck launch -- fairseq-train data-bin --restore-file old.pt
    """
    from ckptcheck.commands.launch import launch
    from ckptcheck.records.options import LaunchOptions

    if not words:
        raise click.UsageError("name a script or a config, or give a command after --")
    if click.get_current_context().meta[_AFTER_DASHES] == len(words):
        return launch(None, words, chosen(LaunchOptions))
    return launch(words[0], words[1:], chosen(LaunchOptions))


@click.command(
    cls=ReportingCommand,
    short_help="Try the first steps of training on the CPU, as if on a GPU.",
    context_settings={"allow_interspersed_args": False},
)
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
def run(words: tuple[str, ...], steps: int, timeout: float, allow: tuple[str, ...]) -> Report:
    """What happens in the first steps of this training command?

    It is executed on the CPU, and told that there is a GPU. What it writes goes to a scratch folder.

    \b
      ckptcheck run -- python train.py --pretrained stage1/model.pth
      ckptcheck run --steps 4 -- bash scripts/train.sh
    """
    import signal

    from ckptcheck.commands.run import run

    # A cancelled job is treated as Ctrl-C is, so that the scratch folder is still removed.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run(words, steps, timeout, allow)
    finally:
        signal.signal(signal.SIGTERM, before)


@click.command(cls=_TargetCommand, short_help="Write a copy of a checkpoint that fits a model.")
@_checkpoint
@click.argument("target", type=PATH, required=False)
@_out
def fix(checkpoint: str, target: str | None, out: str) -> Report:
    """Write a copy of CKPT that fits TARGET, which is any target of diff. CKPT is never changed.

    \b
      ckptcheck fix old.pt data-bin/ -o fitted.pt
      ckptcheck fix model/ new-tokenizer/ -o model-fitted
      ckptcheck fix old.pt models.py:Tagger --allow 'classifier.*' -o fitted.safetensors
      ckptcheck fix adapter/ base/ --merge -o merged

    OUT appears only after the copy has been read back and has passed diff.
    """
    from ckptcheck.commands.fix import fix
    from ckptcheck.records.options import COMMAND_TARGET, DiffOptions, FixOptions

    return fix(checkpoint, target or COMMAND_TARGET, out, chosen(DiffOptions), chosen(FixOptions))


@click.command(cls=ReportingCommand, short_help="Check that a conversion, a merge or a fix kept the model.")
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
def same(old: str, new: str) -> Report:
    """Is NEW the same model as OLD? Tensors are paired by their numbers, whatever they are called.

    \b
      ckptcheck same old.pt converted/
      ckptcheck same adapter/ merged/ --base base/
      ckptcheck same model/ converted/ --outputs
      ckptcheck same old.pt new.pt --outputs --old-model v1.py:Net --new-model v2.py:Net --input x.npz

    --outputs runs the models, and your code where you name it, in a process of its own.
    """
    from ckptcheck.commands.same import same
    from ckptcheck.records.options import SameOptions

    return same(old, new, chosen(SameOptions))


@click.command(
    cls=ReportingCommand, short_help="Write a copy of encoded data that uses an existing vocabulary."
)
@click.argument("data", type=PATH)
@click.option(
    "--to", metavar="VOCAB", type=PATH, required=True, help="The vocabulary to reuse, or its folder."
)
@_out
def reindex(data: str, to: str, out: str) -> Report:
    """Give each token of DATA the id that it has in VOCAB, without the raw text. DATA is never changed.

    \b
      ckptcheck reindex data-bin --to old-bin -o data-bin.reused
      ckptcheck reindex train.h5 --from new.pkl --to old.pkl --field inputs -o reused.h5

    DATA is a data-bin, a .npy or HDF5 file, or a folder of these. Tokens that VOCAB lacks become unknown.
    """
    from ckptcheck.commands.reindex import reindex
    from ckptcheck.records.options import ReindexOptions

    return reindex(data, to, out, chosen(ReindexOptions))


@click.command(cls=_TargetCommand, short_help="Save a model's shapes as YAML, so that CI needs no framework.")
@click.argument("target", type=PATH, required=False)
@click.option("-o", "--out", metavar="FILE", type=PATH, required=True, help="The spec: .yaml or .json.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def spec(target: str | None, out: str, force: bool) -> Report:
    """Write TARGET down as a short spec that `diff` takes in its place, with no framework installed.

    TARGET is anything that `diff` takes. A Python class or function is run to build the model.

    \b
      ckptcheck spec models.py:Tagger --arg tags=71 -o model.yaml
      ckptcheck spec -o model.yaml --build -- python train.py --depth 12
      ckptcheck diff old.pt model.yaml
    """
    from ckptcheck.commands.spec import spec
    from ckptcheck.records.options import COMMAND_TARGET, DiffOptions

    return spec(target or COMMAND_TARGET, out, chosen(DiffOptions), force)


@click.command(cls=ReportingCommand, short_help="Run every check listed in ckptcheck.toml.")
@click.option("--config", type=PATH, help="The config to run.  [default: the nearest, here or above]")
def check(config: str | None) -> Report:
    """Run every check listed in ckptcheck.toml, or under [tool.ckptcheck] in pyproject.toml.

    \b
      [[launch]]
      script = "scripts/train.sh"

    \b
      [[diff]]
      checkpoint = "checkpoints/stage1.pt"
      target = "model.yaml"

    ckptcheck init writes a first config.
    """
    from ckptcheck.commands.gate import check

    return check(config)


@click.command(
    cls=ReportingCommand, short_help="Describe weights and data, so that check works without them."
)
@click.option("--config", type=PATH, help="The config of the gate.  [default: the nearest, here or above]")
def lock(config: str | None) -> Report:
    """Write ckptcheck.lock, so that check works in a clone that has no weights and no data.

    Run it where the files are, and commit the result. It holds names, shapes, settings and counts, and no
    numbers of a model or text of the data.
    """
    from ckptcheck.commands.lock import lock

    return lock(config)


@click.command(cls=ReportingCommand, short_help="Look through this project and write a first ckptcheck.toml.")
@click.option("--force", is_flag=True, help="Replace a ckptcheck.toml that exists.")
def init(force: bool) -> Report:
    """List the training scripts, configs, programs, data and checkpoints below this folder in ckptcheck.toml.

    Each entry is tried once, without running your code, and the gaps that it has today are accepted.
    """
    from ckptcheck.commands.init import init

    return init(force)


def _rule_names(_ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
    from ckptcheck.records.findings import RULES

    return [rule for rule in RULES if rule.startswith(start)]


@click.command(short_help="Explain a rule, or find the rule for an error message.")
@click.argument("rule", required=False, shell_complete=_rule_names)
def explain(rule: str | None) -> None:
    """Why does this finding matter, and what fixes it?

    \b
      ckptcheck explain                     list the rules
      ckptcheck explain vocab-size
      ckptcheck explain "size mismatch"     the rules behind a line of a traceback
    """
    from ckptcheck.records.findings import RULES
    from ckptcheck.reports import explanations

    if rule in RULES:
        write(explanations.as_text(rule))
    elif rule in explanations.GAPS:
        write(f"{rule}: {explanations.GAPS[rule]} To accept this gap, pass --ignore {rule}.\n")
    elif found := explanations.mentioning(rule or ""):
        width = max(map(len, found))
        write("".join(f"{name:{width}}  {explanations.summary(name)}\n" for name in found))
    elif " " in (rule or ""):
        raise click.UsageError(
            "no rule is known to give that message; ckptcheck run -- COMMAND looks for its cause"
        )
    else:
        from ckptcheck.records.option_kinds import not_a_rule

        raise click.UsageError(not_a_rule(rule or ""))


# In the order of the help: what people need first comes first.
COMMANDS = (launch, diff, vocab, inspect, fix, same, run, explain, init, check, lock, spec, reindex)
