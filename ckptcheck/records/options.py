"""What the user asks of each command.

A field made by `option` is the one declaration of that option. The command line's flag, the gate's key, the
API's conversion and the words of a suggested command all follow from it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, get_args

from ckptcheck.records import option_kinds as kinds
from ckptcheck.records.frozen import Frozen
from ckptcheck.records.id_types import DEFAULT_DTYPE, ID_DTYPES

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from ckptcheck.records.checkpoint import Checkpoint

FailOn: TypeAlias = Literal["error", "warning", "incomplete"]
# Stands for the target where that is the command after `--`.
COMMAND_TARGET = ""
_Options = TypeVar("_Options", bound="DataclassInstance")


class Declaration:
    """An option, as users meet it. The flag `--` stands for the words that follow it."""

    def __init__(self, flag: str, kind: kinds.OptionKind, help: str, metavar: str | None, default: Any):
        self.flag, self.kind, self.help, self.metavar, self.default = flag, kind, help, metavar, default

    @property
    def gate_key(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_") or "flags"


def option(
    flag: str, kind: kinds.OptionKind, help: str, metavar: str | None = None, default: Any = None
) -> Any:
    return _field(Declaration(flag, kind, help, metavar, kind.unset() if default is None else default))


def _field(declaration: Declaration) -> Any:
    metadata = {"option": declaration}
    if isinstance(declaration.default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=declaration.default, metadata=metadata)


def declared(holder: type[DataclassInstance], *names: str) -> dict[str, Declaration]:
    """The options of a class by their fields' names: those that are named, or else all."""
    every = {one.name: one.metadata["option"] for one in fields(holder) if one.metadata}
    return {name: every[name] for name in names or every}


def _as_in_diff(name: str) -> Any:
    return _field(declared(DiffOptions)[name])


class DiffOptions(Frozen):
    """How a checkpoint is to be compared with a target. `diff`, `fix`, `launch` and `check` share these."""

    key: str | None = option(
        "--key", kinds.TEXT, "Which weights to take where the file holds several sets, such as ema.", "PATH"
    )
    old_vocab: str | None = option(
        "--old-vocab",
        kinds.PATH,
        "The dictionary, tokenizer or data-bin that the checkpoint was trained with, if it is not found.",
    )
    allow: tuple[str, ...] = option(
        "--allow", kinds.TEXTS, "Tensors that are meant to differ, such as a new head. Repeatable.", "GLOB"
    )
    values: bool = option(
        "--values", kinds.SWITCH, "Read the numbers too: NaN, infinity, checksums and what has changed."
    )
    resume: bool = option(
        "--resume", kinds.SWITCH, "The optimizer's and the scheduler's state must fit as well."
    )
    world_size: int | None = option("--world-size", kinds.COUNT, "With --resume, the number of ranks.", "N")
    base: str | None = option(
        "--base", kinds.PATH, "The model that CKPT, an adapter, goes on top of.", "CKPT"
    )
    python: str | None = option(
        "--python",
        kinds.PATH,
        "The interpreter that has the framework.  [default: ours, or the active environment's]",
    )
    model_class: str | None = option(
        "--class",
        kinds.TEXT,
        "The transformers class that will load it, such as AutoModelForCausalLM.",
        "NAME",
    )
    arguments: Mapping[str, Any] = option(
        "--arg",
        kinds.LITERAL_TABLE,
        "An argument of the Python class, or a setting of the config: a literal, or else text. Repeatable.",
        "NAME=VALUE",
    )
    build: bool = option(
        "--build",
        kinds.SWITCH,
        "Run your code, contained and without weights, to get the model that it builds.",
    )
    flags: tuple[str, ...] = option("--", kinds.TRAILING_WORDS, "The framework's own flags.", "[-- FLAGS...]")
    # Whether a framework may be started, and the user's code run, to build the model.
    may_start_framework: bool = True
    # For an experiment: settings by their paths, with the values to build the model with.
    put_back: tuple[tuple[tuple[str, ...], Any], ...] = ()

    @property
    def names_command(self) -> bool:
        """Whether the words after `--` are a command to be built, and not only flags and overrides."""
        first = next((word for word in self.flags if "=" not in word), "-")
        return self.build and not first.startswith("-") and not self.flags[0].startswith("-")


class VocabOptions(Frozen):
    """How vocabularies and data are to be compared with each other."""

    checkpoint: str | Checkpoint | None = option(
        "--checkpoint", kinds.PATH, "Also compare them with its embeddings.", "CKPT"
    )
    key: str | None = _as_in_diff("key")
    old_vocab: str | None = _as_in_diff("old_vocab")
    fields: Mapping[str, str] = option(
        "--field",
        kinds.TABLE,
        "The ids in that column or file index LIMIT: a number, a vocabulary or a tensor. Repeatable.",
        "NAME=LIMIT",
    )
    dtype: str | None = option(
        "--dtype",
        kinds.ChoiceValue(*ID_DTYPES),
        f"The type of the ids in a .bin that has no header.  [default: {DEFAULT_DTYPE}]",
        "DTYPE",
    )
    histogram: bool = option(
        "--histogram", kinds.SWITCH, "Show how the ids of each field spread over their range."
    )
    max_length: int | None = option(
        "--max-length", kinds.COUNT, "For raw text: where the trainer cuts a row.", "N"
    )
    template: str | None = option(
        "--template", kinds.PATH, "For raw text: a chat template in place of the model's.", "FILE"
    )
    train_on: str | None = option(
        "--train-on",
        kinds.ChoiceValue("all", "answers"),
        "For raw text: which tokens carry loss.  [default: answers, where rows have any]",
    )
    show: int | None = option(
        "--show", kinds.COUNT, "Print N rows as the model will see them, the trained tokens marked.", "N"
    )
    scheduler: str | None = option(
        "--scheduler", kinds.TEXT, "Have the workers of this Dask cluster read the data.", "ADDRESS"
    )


class LaunchOptions(Frozen):
    """How a training command is to be read, and what it restores compared."""

    # Without one, the script's own folder is tried as well.
    cwd: str | None = option("--cwd", kinds.PATH, "The folder that it is started from.")
    key: str | None = _as_in_diff("key")
    old_vocab: str | None = _as_in_diff("old_vocab")
    allow: tuple[str, ...] = _as_in_diff("allow")
    values: bool = _as_in_diff("values")
    world_size: int | None = option(
        "--world-size", kinds.COUNT, "The number of ranks, if the launcher does not say.", "N"
    )
    build: bool = _as_in_diff("build")
    python: str | None = _as_in_diff("python")


class WriteOptions(Frozen):
    """What the commands that write a copy share."""

    force: bool = option("--force", kinds.SWITCH, "Replace an OUT that exists.")
    dry_run: bool = option("--dry-run", kinds.SWITCH, "Say what would change, and write nothing.")
    # Every report takes these two. What would not fail the report does not stop the copy either.
    ignore: tuple[str, ...] = option(
        "--ignore",
        kinds.RULE_NAMES,
        "Turn a rule's findings into notes, or accept a gap by its code. Repeatable.",
        "RULE",
    )
    fail_on: FailOn = option(
        "--fail-on",
        kinds.ChoiceValue(*get_args(FailOn)),
        "The mildest result that gives exit status 1.  [default: error]",
        default="error",
    )


class FixOptions(WriteOptions):
    """How a checkpoint is to be changed."""

    # Applied in order, before the comparison.
    renames: Mapping[str, str] = option(
        "--rename",
        kinds.TABLE,
        "Rename tensors first: OLD is whole parts of a name, or a whole name with *. Repeatable.",
        "OLD=NEW",
    )
    init: str = option(
        "--init",
        kinds.ChoiceValue("mean", "pieces"),
        "A new token starts from all old rows, or from those of the pieces that spell it.  [default: mean]",
        default="mean",
    )
    by_position: bool = option(
        "--by-position",
        kinds.SWITCH,
        "Without the old vocabulary, cut or extend the rows at their end. That proves nothing about tokens.",
    )
    fields: Mapping[str, str] = option(
        "--field",
        kinds.TABLE,
        "TARGET is encoded data: grow TENSOR until each id of that field has a row. Repeatable.",
        "NAME=TENSOR",
    )
    # The most bytes of tensors in one shard; None keeps the input's division.
    shard_size: int | None = option(
        "--shard-size", kinds.BYTE_SIZE, "Write a folder of safetensors shards, as in 5GB.", "SIZE"
    )
    merge: bool = option(
        "--merge", kinds.SWITCH, "CKPT is a LoRA adapter and TARGET its base: write the two merged."
    )
    lora_scale: float | None = option(
        "--lora-scale",
        kinds.NUMBER,
        "The factor of merged LoRA layers.  [default: from adapter_config.json, lora_alpha / r]",
        "X",
    )


class ReindexOptions(WriteOptions):
    """Which data is to be encoded again."""

    present: str | None = option(
        "--from", kinds.PATH, "The data's present vocabulary, if it is not beside it.", "VOCAB"
    )
    fields: tuple[str, ...] = option(
        "--field",
        kinds.TEXTS,
        "Change only this dataset, file or language.  [default: those that the vocabulary indexes]",
        "NAME",
    )


class SameOptions(Frozen):
    """How a copy is to be compared with its original."""

    old_key: str | None = option(
        "--old-key", kinds.TEXT, "Which weights to take where OLD holds several sets.", "PATH"
    )
    new_key: str | None = option("--new-key", kinds.TEXT, "The same for NEW.", "PATH")
    allow: tuple[str, ...] = _as_in_diff("allow")
    base: str | None = option(
        "--base", kinds.PATH, "OLD is an adapter on this model, and NEW the two merged.", "CKPT"
    )
    outputs: bool = option("--outputs", kinds.SWITCH, "Also build both models, and run them on one input.")
    old_model: str | None = option(
        "--old-model",
        kinds.PATH,
        "What OLD loads into, as in model.py:Net.  [default: its transformers config]",
        "TARGET",
    )
    new_model: str | None = option("--new-model", kinds.PATH, "The same for NEW.", "TARGET")
    old_arguments: Mapping[str, Any] = option(
        "--old-arg",
        kinds.LITERAL_TABLE,
        "An argument of OLD's class, or a setting of its config. Repeatable.",
        "NAME=VALUE",
    )
    new_arguments: Mapping[str, Any] = option(
        "--new-arg", kinds.LITERAL_TABLE, "The same for NEW.", "NAME=VALUE"
    )
    input: str | None = option(
        "--input",
        kinds.PATH,
        "Tensors or text for both models.  [default: random, from a transformers config]",
        "FILE",
    )
    python: str | None = _as_in_diff("python")
    model_class: str | None = _as_in_diff("model_class")
    flags: tuple[str, ...] = _as_in_diff("flags")


JUDGING = declared(WriteOptions, "ignore", "fail_on")
_TAKEN: dict[str, Callable[[], dict[str, Declaration]]] = {
    "inspect": lambda: declared(DiffOptions, "key", "values"),
    "diff": lambda: declared(DiffOptions),
    "vocab": lambda: declared(VocabOptions),
    "launch": lambda: declared(LaunchOptions),
    "fix": lambda: (
        declared(FixOptions) | {name: one for name, one in declared(DiffOptions).items() if name != "values"}
    ),
    "same": lambda: declared(SameOptions),
    "reindex": lambda: declared(ReindexOptions),
    "spec": lambda: declared(DiffOptions, "python", "model_class", "arguments", "build", "flags"),
}


def options_of(command: str) -> dict[str, Declaration]:
    """Those of a command that prints a report, with the ones that judge it last."""
    taken = _TAKEN[command]() if command in _TAKEN else {}
    return {name: one for name, one in taken.items() if name not in JUDGING} | JUDGING


def filled(holder: type[_Options], given: Mapping[str, Any]) -> _Options:
    """The class with those of the given values that are its options."""
    return holder(**{name: given[name] for name in declared(holder) if name in given})


def flags_of(*options: DataclassInstance, command: str | None = None, then: Sequence[str] = ()) -> list[str]:
    """The words that give these options on the command line, leaving out those at their default.

    With `command`, only the options that it takes. `then` follows the flags, but comes before any `--`.
    """
    words: list[str] = []
    trailing: list[str] = []
    for chosen in options:
        for name, one in declared(type(chosen)).items():
            value = getattr(chosen, name)
            if value != one.default and (command is None or name in options_of(command)):
                place = trailing if one.kind is kinds.TRAILING_WORDS else words
                place += one.kind.spelled(one.flag, value)
    return [*words, *then, *trailing]
