"""The commands as functions. A fault in the inputs is a finding in the report, not an exception."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias, TypeGuard

from ckptcheck.api import live
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import RULES
from ckptcheck.records.options import DiffOptions
from ckptcheck.reports.report import Report, judged

FilePath: TypeAlias = str | os.PathLike[str]
Weights: TypeAlias = FilePath | Mapping[str, Any] | live.Module
FailOn: TypeAlias = Literal["error", "warning"]


def inspect(
    checkpoint: Weights,
    *,
    key: str | None = None,
    values: bool = False,
    ignore: str | Iterable[str] = (),
    fail_on: FailOn = "error",
) -> Report:
    """What is in this file, folder, state dict or module, and is it whole?"""
    from ckptcheck.commands.inspect import inspect as check

    return _asked(lambda: check(opened(checkpoint, key), key, values), [checkpoint], ignore, fail_on)


def diff(
    checkpoint: Weights,
    target: Weights,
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
    flags: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    fail_on: FailOn = "error",
) -> Report:
    """Will this checkpoint load into that model, and mean the same there?"""
    from ckptcheck.commands.diff import diff as check

    options = DiffOptions(
        key=key,
        old_vocab=_text(old_vocab),
        allow=several(allow),
        values=values,
        resume=resume,
        world_size=world_size,
        base=_text(base),
        python=_text(python),
        model_class=model_class,
        arguments=arguments or {},
        flags=tuple(shlex.split(flags) if isinstance(flags, str) else map(str, flags)),
    )

    def ask() -> Report:
        if resume and not _is_path(checkpoint):
            raise CannotCheck("resume=True reads optimizer state from a file; pass the checkpoint's path")
        model = os.fspath(target) if _is_path(target) else live.as_target(target)
        return check(opened(checkpoint, key), model, options)

    return _asked(ask, [checkpoint, target], ignore, fail_on)


def vocab(
    *paths: FilePath,
    checkpoint: Weights | None = None,
    key: str | None = None,
    old_vocab: FilePath | None = None,
    fields: Mapping[str, int | FilePath] | None = None,
    dtype: str | None = None,
    histogram: bool = False,
    scheduler: str | None = None,
    ignore: str | Iterable[str] = (),
    fail_on: FailOn = "error",
) -> Report:
    """Do these vocabularies, encoded data sets and embeddings agree?"""
    from ckptcheck.commands.vocab import vocab as check
    from ckptcheck.records.options import VocabOptions

    if not paths or not all(map(_is_path, paths)):
        raise TypeError("vocab() takes one path or more; pass a model or a state dict as checkpoint=")
    limits = {name: str(limit) for name, limit in (fields or {}).items()}

    def ask() -> Report:
        weights = None if checkpoint is None else opened(checkpoint, key)
        options = VocabOptions(
            checkpoint=weights,
            key=key,
            old_vocab=_text(old_vocab),
            fields=limits,
            dtype=dtype,
            histogram=histogram,
            scheduler=scheduler,
        )
        return check([os.fspath(path) for path in paths], options)

    return _asked(ask, [] if checkpoint is None else [checkpoint], ignore, fail_on)


def opened(weights: Weights, key: str | None) -> str | Checkpoint:
    return os.fspath(weights) if _is_path(weights) else live.as_checkpoint(weights, key)


def several(words: str | Iterable[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)


def without_commands(report: Report) -> Report:
    """No command can name an object in memory, so fixes are only advice."""
    findings = (
        replace(finding, fixes=tuple(replace(fix, command=None) for fix in finding.fixes))
        for finding in report.findings
    )
    return replace(report, findings=tuple(findings))


def _asked(
    ask: Callable[[], Report], inputs: Iterable[Weights], ignore: str | Iterable[str], fail_on: FailOn
) -> Report:
    ignored = several(ignore)
    if unknown := [rule for rule in ignored if rule not in RULES]:
        raise ValueError(f"{unknown[0]!r} is not a rule; the rules are {', '.join(RULES)}")
    if fail_on not in ("error", "warning"):
        raise ValueError(f"fail_on is 'error' or 'warning', not {fail_on!r}")
    try:
        report = judged(ask(), ignored, fail_on)
    except CannotCheck as obstacle:
        return Report(reason=str(obstacle))
    return report if all(map(_is_path, inputs)) else without_commands(report)


def _is_path(value: object) -> TypeGuard[FilePath]:
    return isinstance(value, str | os.PathLike)


def _text(path: FilePath | None) -> str | None:
    return None if path is None else os.fspath(path)
