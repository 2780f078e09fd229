"""The commands as functions. A fault in the inputs is a finding in the report, not an exception."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeGuard

from ckptcheck.api import live
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.options import (
    JUDGING,
    DiffOptions,
    FailOn,
    SameOptions,
    VocabOptions,
    filled,
    options_of,
)
from ckptcheck.reports.report import Report, judged
from ckptcheck.reports.rewriting import without_commands

FilePath: TypeAlias = str | os.PathLike[str]
Weights: TypeAlias = FilePath | Mapping[str, Any] | live.Module


def inspect(
    checkpoint: Weights,
    *,
    key: str | None = None,
    values: bool = False,
    ignore: str | Iterable[str] = (),
    fail_on: FailOn = "error",
) -> Report:
    """What is in this file, folder, state dict or module, and is it intact?"""
    given = _converted("inspect", locals())
    from ckptcheck.commands.inspect import inspect as check

    return _asked(lambda: check(opened(checkpoint, key), key, values), [checkpoint], given)


def diff(
    checkpoint: Weights,
    target: Weights | None,
    *,
    key: str | None = None,
    old_vocab: FilePath | None = None,
    allow: str | Iterable[str] = (),
    values: bool = False,
    resume: bool = False,
    world_size: int | None = None,
    base: FilePath | None = None,
    python: FilePath | None = None,
    model_class: str | None = None,
    arguments: Mapping[str, Any] | None = None,
    build: bool = False,
    flags: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    fail_on: FailOn = "error",
) -> Report:
    """Will this checkpoint load into that model, and mean the same there?"""
    given = _converted("diff", locals())
    from ckptcheck.commands.diff import diff as check

    def ask() -> Report:
        if resume and not _is_path(checkpoint):
            raise CannotCheck("resume=True reads optimizer state from a file; pass the checkpoint's path")
        if target is None:
            return check(opened(checkpoint, key), None, filled(DiffOptions, given))
        model = os.fspath(target) if _is_path(target) else live.as_target(target)
        return check(opened(checkpoint, key), model, filled(DiffOptions, given))

    return _asked(ask, [checkpoint] if target is None else [checkpoint, target], given)


def vocab(
    *paths: FilePath,
    checkpoint: Weights | None = None,
    key: str | None = None,
    old_vocab: FilePath | None = None,
    fields: Mapping[str, int | FilePath] | None = None,
    dtype: str | None = None,
    histogram: bool = False,
    max_length: int | None = None,
    template: FilePath | None = None,
    train_on: str | None = None,
    show: int | None = None,
    scheduler: str | None = None,
    ignore: str | Iterable[str] = (),
    fail_on: FailOn = "error",
) -> Report:
    """Do these vocabularies, encoded data sets and embeddings agree?"""
    # The checkpoint may be an object in memory, which no other option takes.
    given = _converted("vocab", locals() | {"checkpoint": None})
    from ckptcheck.commands.vocab import vocab as check

    if not paths or not all(map(_is_path, paths)):
        raise TypeError("vocab() takes one path or more; pass a model or a state dict as checkpoint=")

    def ask() -> Report:
        if checkpoint is not None:
            given["checkpoint"] = opened(checkpoint, key)
        return check([os.fspath(path) for path in paths], filled(VocabOptions, given))

    return _asked(ask, [] if checkpoint is None else [checkpoint], given)


def same(
    old: FilePath,
    new: FilePath,
    *,
    old_key: str | None = None,
    new_key: str | None = None,
    allow: str | Iterable[str] = (),
    base: FilePath | None = None,
    outputs: bool = False,
    old_model: FilePath | None = None,
    new_model: FilePath | None = None,
    old_arguments: Mapping[str, Any] | None = None,
    new_arguments: Mapping[str, Any] | None = None,
    input: FilePath | None = None,
    python: FilePath | None = None,
    model_class: str | None = None,
    build: bool = False,
    flags: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    fail_on: FailOn = "error",
) -> Report:
    """Did a conversion, a merge or a fix keep the model?"""
    given = _converted("same", locals())
    from ckptcheck.commands.same import same as check

    if not (_is_path(old) and _is_path(new)):
        raise TypeError("same() compares two saved checkpoints; pass their paths")
    return _asked(lambda: check(os.fspath(old), os.fspath(new), filled(SameOptions, given)), [], given)


def opened(weights: Weights, key: str | None) -> str | Checkpoint:
    return os.fspath(weights) if _is_path(weights) else live.as_checkpoint(weights, key)


def _converted(command: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: one.kind.from_python(keywords[name]) for name, one in options_of(command).items()}
    for name, one in JUDGING.items():
        # No check reads these, so none would report a slip in them.
        one.kind.from_words(given[name])
    return given


def _asked(ask: Callable[[], Report], inputs: Iterable[Weights], given: Mapping[str, Any]) -> Report:
    try:
        report = judged(ask(), given["ignore"], given["fail_on"])
    except CannotCheck as obstacle:
        return Report(reason=str(obstacle))
    return report if all(map(_is_path, inputs)) else without_commands(report)


def _is_path(value: object) -> TypeGuard[FilePath]:
    return isinstance(value, str | os.PathLike)
