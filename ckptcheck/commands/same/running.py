"""`--outputs`: have both models run in the sandbox, and log what that shows."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

from ckptcheck.commands.same.builders import ModelBuilder, ModelInput, builder_of, input_of
from ckptcheck.compare.same.outputs import ModelRuns, ModuleError, OutputChange, output_differences
from ckptcheck.files.memory import available_memory
from ckptcheck.formats.checkpoints import numbers
from ckptcheck.records.checkpoint import ITEM_BYTES, Checkpoint, Tensor, is_contiguous
from ckptcheck.records.errors import CannotCheck, needs_package
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions, SameOptions
from ckptcheck.records.sameness import LOSSES, TensorPair, rounding_of
from ckptcheck.records.wording import byte_size, command, listing, path_word, shape_text
from ckptcheck.targets.interpreter import Unavailable, ask, one_line, require

# A float32 model, and the values that are being loaded into it.
BYTES_PER_VALUE = 8


class RunSide(NamedTuple):
    checkpoint: Checkpoint
    builder: ModelBuilder
    adapter: Checkpoint | None = None


class PairRun(NamedTuple):
    old: RunSide
    new: RunSide
    given: ModelInput
    building: DiffOptions
    # What the interpreter must have.
    package: str


def prepare(old: Checkpoint, new: Checkpoint, adapter: Checkpoint | None, options: SameOptions) -> PairRun:
    """Refuses what cannot be run, before any value is read."""
    builders = builder_of(old, "old", options), builder_of(new, "new", options)
    given = input_of(options.input, builders)
    building = DiffOptions(python=options.python)
    packages = ["torch", *(["transformers"] if any(each.is_transformers for each in builders) else [])]
    for package in packages:
        try:
            require(package, building)
        except Unavailable:
            missing = needs_package("--outputs", " ".join(packages), package)
            raise CannotCheck(f"{missing} (or name an interpreter that has it with --python)") from None
    available = available_memory()
    for checkpoint in (old, new):
        needed = BYTES_PER_VALUE * sum(tensor.elements for tensor in checkpoint.tensors.values())
        if available is not None and needed > available:
            raise CannotCheck(
                f"running {checkpoint.path} in float32 needs about {byte_size(needed)} of memory, and "
                f"{byte_size(available)} is available; use a larger machine, or leave out --outputs"
            )
    return PairRun(
        RunSide(old, builders[0], adapter), RunSide(new, builders[1]), given, building, packages[-1]
    )


def check_outputs(run: PairRun, pairs: Sequence[TensorPair], log: Log) -> frozenset[str] | None:
    """Where the outputs agree, returns NEW's tensors that had no part in them."""
    answer = _asked(run, pairs)
    outputs = [OutputChange(**each) for each in answer["outputs"]]
    runs = ModelRuns(answer["model"], [ModuleError(**each) for each in answer["modules"]], outputs)
    old, new = (run.old.adapter or run.old.checkpoint).path, run.new.checkpoint.path
    for name, side in (("old", run.old), ("new", run.new)):
        if (names := answer["unloaded"][name]) and not side.adapter:
            why = f"{side.checkpoint.path} has no values for them, so they ran as they were built"
            log.skip("tensors", listing(names), why)
    given = listing(f"{name} {shape_text(shape)}" for name, shape in answer["input"].items())
    if differences := list(output_differences(old, new, runs)):
        log.add(*differences)
        log.check(f"the outputs of both models for {given}")
        return None
    if not any(output.largest for output in outputs):
        log.skip(
            "run", "the outputs", f"both models give only zeros or NaN for {given}; pass another --input"
        )
        return None
    worst = max(outputs, key=lambda output: (output.change or 0) / (output.largest or 1))
    sizes = f"at most {worst.change:.2g} where the largest is {worst.largest:.2g}"
    log.check(f"the outputs for {given}, which differ by {sizes}")
    # A loader may put its own first part before the stored names, or take theirs off.
    unused = {*answer["unused"], *(name.partition(".")[2] for name in answer["unused"])} - {"weight", "bias"}
    return frozenset(n for n in run.new.checkpoint.tensors if unused & {n, n.partition(".")[2]})


def _asked(run: PairRun, pairs: Sequence[TensorPair]) -> dict[str, Any]:
    old, new = run.old.checkpoint.tensors, run.new.checkpoint.tensors
    # Where the numbers are not simply each other's, such as after a merge, their rounding cannot be repeated.
    unlike = [pair for pair in pairs if pair.how in (*LOSSES, "merged") and not pair.excuse]
    dtypes = {
        side[name].dtype for pair in unlike for side in (old, new) for name in pair.names if name in side
    }
    question: dict[str, Any] = {"rounding": rounding_of(dtypes)}
    with tempfile.NamedTemporaryFile(prefix="ckptcheck-") as spool:
        question["old"] = _side(run.old, _casts([(p.old, p.new) for p in pairs], old, new), spool)
        question["new"] = _side(run.new, _casts([(p.new, p.old) for p in pairs], new, old), spool)
        question["input"] = {name: value for name, value in run.given._asdict().items() if value}
        if run.given.tensors:
            question["input"]["tensors"] = _places(run.given.tensors, {}, spool)
        spool.flush()
        try:
            answer = ask("outputs", question, "a run of both models", None, run.building, run.package)
        except Unavailable as obstacle:
            raise CannotCheck(f"the models could not be run: {obstacle}") from None
    if "stopped" in answer:
        raise _refusal(answer["stopped"], run)
    return answer


def _casts(
    pairs: Sequence[tuple[Sequence[str], Sequence[str]]],
    own: Mapping[str, Tensor],
    other: Mapping[str, Tensor],
) -> dict[str, str]:
    """Each tensor is rounded as its partner was, so that a cast explains no difference and hides none."""
    casts = {}
    for names, partners in pairs:
        dtype = other[partners[0]].dtype if partners and partners[0] in other else ""
        for name in names if "float" in dtype else ():
            if (
                name in own
                and "float" in own[name].dtype
                and ITEM_BYTES[dtype] <= ITEM_BYTES[own[name].dtype]
            ):
                casts[name] = dtype
    # The second name of a tie would undo the rounding of the first.
    by_shape = {own[name].shape: dtype for name, dtype in casts.items()}
    alone = (name for names, partners in pairs if not partners for name in names if name in own)
    return casts | {
        n: by_shape[own[n].shape] for n in alone if own[n].shape in by_shape and "float" in own[n].dtype
    }


def _side(side: RunSide, casts: Mapping[str, str], spool: IO[bytes]) -> dict[str, Any]:
    asked = {
        **side.builder._asdict(),
        "tensors": _places(side.checkpoint.tensors, casts, spool),
        "adapter": None,
    }
    if side.adapter:
        asked["adapter"] = {
            "config": side.adapter.settings,
            "tensors": _places(side.adapter.tensors, {}, spool),
        }
    return asked


def _places(tensors: Mapping[str, Tensor], casts: Mapping[str, str], spool: IO[bytes]) -> dict[str, Any]:
    """Where each tensor's plain bytes are. Those that do not lie plainly in a local file go to `spool`."""
    places = {}
    for name, tensor in tensors.items():
        if why := numbers.why_unreadable(tensor):
            raise CannotCheck(f"--outputs cannot load {name}, whose values are not plain numbers ({why})")
        storage, width = tensor.storage, ITEM_BYTES[tensor.dtype]
        is_plain = tensor.layout == "dense" and is_contiguous(tensor)
        start = storage.start() if storage and is_plain and storage.source.is_local else None
        if storage and start is not None and not storage.big_endian:
            place = {"file": os.path.abspath(storage.source.path), "start": start + tensor.offset * width}
        else:
            place = {"file": spool.name, "start": spool.tell()}
            spool.writelines(block.tobytes() for block in numbers.blocks(tensor))
        described = {"size": tensor.elements * width, "dtype": tensor.dtype, "shape": tensor.shape}
        places[name] = {**place, **described, "rounded_to": casts.get(name)}
    return places


def _refusal(stop: Mapping[str, Any], run: PairRun) -> CannotCheck:
    side = run.old if stop["side"] == "old" else run.new
    path, target = side.checkpoint.path, side.builder.target
    reason = one_line(stop["error"])
    if stop["place"]:
        reason += f" at {stop['place'].removeprefix(os.getcwd() + os.sep)}"
    if stop["absent"]:
        reason += "; install that, or name another interpreter with --python"
    if stop["stage"] == "build":
        return CannotCheck(
            f"{target} could not be built: {reason.replace('--arg ', '--' + stop['side'] + '-arg ')}"
        )
    if stop["stage"] == "load":
        explain = command("ckptcheck", "diff", path_word(path), path_word(target))
        return CannotCheck(
            f"{path} does not load into the model of {target}: {reason}; for more, run {explain}"
        )
    if stop["stage"] == "input":
        return CannotCheck(f"no input could be made for the models: {reason}; pass tensors as --input")
    return CannotCheck(
        f"the model of {target} failed on the input: {reason}; pass one that it takes as --input"
    )
