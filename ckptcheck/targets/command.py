"""A training command as a target: the model that it builds, when it is run without weights."""

from __future__ import annotations

import json
import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

from ckptcheck.records.causes import absent_entry_of, rebuild_of
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.circumstances import LoadIsRestricted
from ckptcheck.records.facts.files import NeedsClasses
from ckptcheck.records.facts.starts import EntryAbsent, NeverLoaded
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.scripts import Observation, ScriptModel, SeenFile, SeenOptimizer
from ckptcheck.records.training import Optimizer, ParameterGroup
from ckptcheck.records.wording import listing
from ckptcheck.sandbox.launch import ContainedRun, NotStarted, run_contained
from ckptcheck.sandbox.scratch import real_paths, scratch_folder
from ckptcheck.targets import interpreter
from ckptcheck.targets.built import built_target, trained_apart
from ckptcheck.targets.causes import for_experiments
from ckptcheck.targets.model_answer import ModelAnswer

# Code that needs the values of its weights is run again with them, if they are no more than this.
MAX_REAL_ELEMENTS = 150_000_000

_VARIABLE = "CKPTCHECK_BUILD"
_PYTHON = re.compile(r"python[\d.]*")
_ERROR_LINE = re.compile(r"^.*(?:Error|Exception|error)\b[:(].*$", re.M)


class TrainingCommand(NamedTuple):
    words: Sequence[str]
    folder: str | None = None
    environment: Mapping[str, str] = {}
    # Whether it runs on until it would train, so that all that it restores is seen.
    is_watched: bool = False

    @property
    def program(self) -> str:
        scripts = (word for word in self.words if word.endswith((".py", ".sh")) and "=" not in word)
        return next(scripts, "the command")


class Story(TypedDict):
    """How the command came to its model."""

    name: str
    # The model's name within another, and that one's class.
    part: str
    owner: str
    is_plausible: bool
    is_exact: bool
    # Whether the command loaded it, or began to train it.
    is_settled: bool
    # Whether a constructor had not returned.
    is_interrupted: bool
    # Where zeros stood in for a weight's values before the last parameter was made.
    guessed: str | None
    failed_others: list[str]
    # What names the checkpoint as the start, where training began without it.
    passed_over: str | None
    # Whether its last attempt to unpickle the checkpoint failed.
    is_refused: bool
    # Whether it loaded the chosen weights, and whether each other set that it took from the file fitted.
    is_loaded: bool
    other_sets: dict[str, bool]
    # How long its trainer is to run.
    run: dict[str, Any]
    # For each group of each optimizer: its parameters' shapes and dtypes, and the names of its options.
    optimizers: list[list[tuple[list[Any], list[str]]]]


class CommandReply(TypedDict, total=False):
    fit: float
    model: ModelAnswer
    story: Story
    error: str
    place: str | None
    is_late: bool
    absent_entry: dict[str, Any] | None
    absent_files: list[str]
    seen: dict[str, Any]


def load(command: TrainingCommand, checkpoint: Checkpoint | None, options: DiffOptions) -> Model:
    if options.arguments or options.model_class:
        raise CannotCheck("--arg and --class are not for a command; give it its own flags")
    reply, failure = _best_run(command, checkpoint, options)
    story, entry = reply.get("story"), absent_entry_of(reply.get("absent_entry"), interpreter.near)
    if entry and checkpoint and not (story and story["is_settled"]):
        raise Fault(EntryAbsent(checkpoint.path, entry._replace(path=checkpoint.path)))
    if story is None:
        ending = f"stopped before it had built a model: {failure}" if failure else "ended and built no model"
        raise CannotCheck(f"{command.program} {ending}")
    if failure and not story["is_settled"] and not _is_finished(reply, checkpoint):
        raise CannotCheck(f"{command.program} stopped before it had built its model: {failure}")
    if checkpoint and story["other_sets"] and not story["is_loaded"]:
        _require_same_answer(story, command.program, checkpoint)
    name = f"{command.program}'s {story['name']}"
    gaps = _gaps(story, failure, command.program, checkpoint)
    answer = reply["model"]
    base = ScriptModel(
        name,
        built_with=("flags",),
        has_run_settings=True,
        remarks=gaps,
        rebuild=rebuild_of(answer.get("causes"), interpreter.near),
        is_loaded_leniently=answer.get("lenient", False) and "loader" not in answer,
        trained=None if failure and not answer["trained"] else _trained(answer),
        is_loaded=story["is_loaded"],
        observation=_observation(reply, failure) if command.is_watched else None,
    )
    model = built_target(base, answer, checkpoint)
    facts: list[Fact] = list(trained_apart(answer, checkpoint, name))
    if checkpoint and story["passed_over"]:
        facts.append(NeverLoaded(checkpoint.path, story["passed_over"], severity="warning"))
    if checkpoint and _is_stopped_by_refusal(story, failure):
        facts += _refusals(checkpoint)
    if checkpoint and entry and not options.resume:
        facts.append(EntryAbsent(checkpoint.path, entry._replace(path=checkpoint.path)))
    return replace(
        model,
        run=story["run"],
        optimizers=tuple(map(_optimizer, story["optimizers"])),
        remarks=(*model.remarks, *facts),
    )


def _is_stopped_by_refusal(story: Story, failure: str | None) -> bool:
    """A script may catch the refusal, read the file in another way, and fail later for its own reasons."""
    return story["is_refused"] and "Unpickl" in (failure or "")


def _refusals(checkpoint: Checkpoint) -> list[Fact]:
    """What is only a note on the file has been seen to stop this script. No missing module was the cause."""
    needs = (remark for remark in checkpoint.remarks if isinstance(remark, NeedsClasses))
    advice = (
        "If you trust the file, load it with weights_only=False, or set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"
    )
    return [
        replace(each, modules=()).given(LoadIsRestricted("the script", advice), "error") for each in needs
    ]


def observe(command: TrainingCommand, options: DiffOptions) -> Observation:
    """For a command of which no checkpoint is known yet."""
    return _observation(*_best_run(command, None, options))


def _best_run(
    command: TrainingCommand, checkpoint: Checkpoint | None, options: DiffOptions
) -> tuple[CommandReply, str | None]:
    reply, failure = _run(command, checkpoint, options, 0)
    if _needs_values(reply, failure):
        again, second_failure = _run(command, checkpoint, options, MAX_REAL_ELEMENTS)
        if "story" not in reply or ("story" in again and not again["story"]["is_interrupted"]):
            return again, second_failure
    return reply, failure


def _observation(reply: CommandReply, failure: str | None) -> Observation:
    seen = reply.get("seen", {})
    files = []
    for path, one in seen.get("files", {}).items():
        models = {
            name: [Tensor(tuple(entry[0]), entry[1]) for entry in entries if entry]
            for name, entries in one["models"].items()
        }
        files.append(
            SeenFile(path, _place(one), one["is_loaded"], one["is_exact"], one["is_whole_model"], models)
        )
    optimizers = []
    for one in seen.get("optimizers", ()):
        wrong = [(position, tuple(was), tuple(now)) for position, was, now in one["wrong"]]
        optimizers.append(SeenOptimizer(one["path"], _place(one), one["was"], one["now"], wrong))
    model = reply["story"]["name"] if "story" in reply else None
    misfits = list(map(interpreter.near, seen.get("misfits", ())))
    settings = reply["model"].get("settings", {}) if model else {}
    return Observation(files, optimizers, model, seen.get("is_ready", False), failure, misfits, settings)


def _place(event: Mapping[str, Any]) -> tuple[str, int] | None:
    site = event["site"]
    return (site["path"], site["line"]) if site.get("line") else None


def _require_same_answer(story: Story, program: str, checkpoint: Checkpoint) -> None:
    """The chosen weights say nothing of those that the script took, unless both fit."""
    if not (story["is_exact"] and all(story["other_sets"].values())):
        key = min(story["other_sets"], key=story["other_sets"].__getitem__)
        raise CannotCheck(f"{program} loads the weights at '{key}' of {checkpoint.path}; pass --key {key}")


def _trained(answer: ModelAnswer) -> frozenset[str]:
    """By the names of both sides, since the script may rename what it loads."""
    arrivals = answer.get("arrivals", {})
    origins = (origin for name in answer["trained"] if name in arrivals for origin in arrivals[name][0])
    return frozenset((*answer["trained"], *origins))


def _needs_values(reply: CommandReply, failure: str | None) -> bool:
    story = reply.get("story")
    if story and story["guessed"]:
        entries = filter(None, reply["model"]["tensors"].values())
        return sum(Tensor(tuple(shape), "").elements for shape, _ in entries) <= MAX_REAL_ELEMENTS
    is_settled = bool(story and story["is_settled"])
    return not is_settled and re.search(r"\bmeta\b", failure or "", re.I) is not None


def _is_finished(reply: CommandReply, checkpoint: Checkpoint | None) -> bool:
    """A command that has failed may have left a part of its model, which would lack the other tensors."""
    story = reply["story"]
    if checkpoint is None:
        return False
    is_smaller = len(reply["model"]["tensors"]) < len(checkpoint.tensors)
    return story["is_exact"] or (story["is_plausible"] and not story["is_interrupted"] and not is_smaller)


def _gaps(
    story: Story, failure: str | None, program: str, checkpoint: Checkpoint | None
) -> tuple[Skipped, ...]:
    gaps = []
    if _is_stopped_by_refusal(story, failure):
        why = (
            "its torch.load refused the checkpoint; if you trust the file, pass weights_only=False there, "
            "or set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"
        )
        gaps.append(Skipped(f"what {program} would do to its model later", why, "tensors"))
    elif failure and not story["is_settled"]:
        what = f"what {program} would do to its model later"
        gaps.append(Skipped(what, f"it stopped first: {failure}", "tensors"))
    if story["part"] and checkpoint:
        why = (
            f"{checkpoint.path} is most like its part {story['part']}, and {program} was not seen to load it"
        )
        gaps.append(Skipped(f"the rest of {story['owner']}", why, "tensors"))
    if story["guessed"]:
        why = f"{interpreter.near(story['guessed'])} reads them, and was given zeros"
        gaps.append(Skipped("shapes that depend on the values of weights", why, "tensors"))
    for key in (key for key, fits in story["other_sets"].items() if not fits):
        why = f"{program} loads them too, and they do not fit; pass --key {key} to see why"
        gaps.append(Skipped(f"the weights at '{key}'", why, "restore"))
    for place in story["failed_others"]:
        what = f"the other file that {interpreter.near(place)} loads"
        gaps.append(Skipped(what, "it does not fit there; give it as CKPT to see why", "restore", False))
    return tuple(gaps)


def _optimizer(groups: Sequence[tuple[list[Any], list[str]]]) -> Optimizer:
    """As it would be saved after its first step."""
    moments: dict[int, dict[str, Tensor]] = {}
    made = []
    for parameters, names in groups:
        first = len(moments)
        for place, entry in enumerate(parameters, first):
            moments[place] = {"exp_avg": Tensor(tuple(entry[0]), entry[1])} if entry else {}
        made.append(ParameterGroup(tuple(range(first, len(moments))), dict.fromkeys(names)))
    return Optimizer("", None, tuple(made), moments)


def _run(
    command: TrainingCommand, checkpoint: Checkpoint | None, options: DiffOptions, real_elements: int
) -> tuple[CommandReply, str | None]:
    """The best reply of its processes, and why the command failed, if it did."""
    if os.name != "posix":
        raise CannotCheck("--build with a command needs Linux or macOS; on Windows, use WSL")
    seconds = interpreter.time_limit()
    with scratch_folder() as scratch:
        question = {
            **interpreter.stored(checkpoint),
            "files": _files(checkpoint),
            "resume": options.resume,
            "watches": command.is_watched and not options.put_back,
            "other_keys": list(checkpoint.other_keys) if checkpoint and not options.key else [],
            **for_experiments(checkpoint, options),
            "most_real_elements": real_elements,
            "deadline": time.time() + seconds,
            "scratch": str(scratch),
        }
        (scratch / "question.json").write_text(json.dumps(question, default=str), "utf-8")
        words, variables = _started(command, options)
        variables |= {_VARIABLE: str(scratch), **interpreter.NO_KERNELS}
        # The probe turns the compiler off by itself, in a way that still loads TorchScript's files.
        del variables["PYTORCH_JIT"]
        try:
            run = run_contained(
                words, scratch, seconds + 5, variables, hook="command.start", copy_ahead=False
            )
        except NotStarted as reason:
            raise CannotCheck(f"{words[0]} could not be started: {reason}") from None
        replies = [
            _reply(real_paths(file.read_text("utf-8"), scratch)) for file in scratch.glob("answer-*.json")
        ]
    nothing: CommandReply = {}
    reply = max(replies, key=_rank, default=nothing)
    return reply, _failure(run, reply, seconds)


def _rank(reply: CommandReply) -> tuple[float, bool, int, bool]:
    seen = reply.get("seen", {})
    return reply.get("fit", 0), seen.get("is_ready", False), len(seen.get("files", ())), "error" in reply


def _reply(text: str) -> CommandReply:
    try:
        reply: CommandReply = json.loads(text)
    except ValueError:
        return {}  # Its process was ended as it wrote.
    return reply


def _files(checkpoint: Checkpoint | None) -> list[str]:
    if checkpoint is None:
        return []
    paths = [checkpoint.path, *(file.path for file in checkpoint.files)]
    if "config" in checkpoint.companions:
        paths.append(checkpoint.folder.path)
    return [os.path.realpath(path) for path in paths]


def _started(command: TrainingCommand, options: DiffOptions) -> tuple[list[str], dict[str, str]]:
    """The words to run, and the variables to add."""
    words, variables = [_put_back(word, options) for word in command.words], dict(command.environment)
    while words[1:] and re.match(r"[A-Za-z_]\w*=", words[0]):
        name, _, variables[name] = words.pop(0).partition("=")
    is_python = _PYTHON.fullmatch(words[0]) is not None
    if words[0].endswith(".py"):
        words.insert(0, interpreter.python_for("torch", options))
    elif is_python and (options.python or not shutil.which(words[0])):
        words[0] = interpreter.python_for("torch", options)
    elif words[0].endswith(".sh") and not (os.path.dirname(words[0]) and os.access(words[0], os.X_OK)):
        words.insert(0, "bash")
    if options.python:
        # For a launcher or a shell script, which finds its Python by name.
        home = os.path.dirname(os.path.abspath(shutil.which(options.python) or options.python))
        variables["PATH"] = os.pathsep.join(
            [home, variables.get("PATH") or os.environ.get("PATH", os.defpath)]
        )
    if command.folder and command.folder != os.getcwd():
        words = ["sh", "-c", 'cd "$1" && shift && exec "$@"', "sh", os.path.relpath(command.folder), *words]
    return words, variables


def _put_back(word: str, options: DiffOptions) -> str:
    """For a script that reads `--name=value` by itself. The probe deals with argparse and Hydra."""
    flag, has_value, _ = word.partition("=")
    for path, value in options.put_back if has_value else ():
        if (
            flag.startswith("--")
            and (flag[2:].replace("-", "_"),) == path
            and isinstance(value, int | float | str)
        ):
            return f"{flag}={value}"
    return word


def _failure(run: ContainedRun, reply: CommandReply, seconds: int) -> str | None:
    if run.timed_out or reply.get("is_late"):
        return f"it was still running after {seconds} s; set {interpreter.TIME_LIMIT_VARIABLE} to wait longer"
    if "error" in reply:
        place = reply.get("place")
        absent = listing(map(interpreter.near, reply.get("absent_files", ())))
        return (
            interpreter.one_line(reply["error"])
            + (f" at {interpreter.near(place)}" if place else "")
            + (f", after it had looked in vain for {absent}" if absent else "")
        )
    if not run.status:
        return None
    # Hydra and launchers print the error themselves, and then more.
    last = (_ERROR_LINE.findall(run.output) or run.output.strip().splitlines() or [""])[-1]
    ending = f"it died of signal {-run.status}" if run.status < 0 else f"it ended with status {run.status}"
    return ending + (f" ({interpreter.one_line(last)})" if last else "")
