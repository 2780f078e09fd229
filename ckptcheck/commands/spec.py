"""Freeze a target as a model spec, so that a later `diff` needs no framework."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.commands.answer import answer
from ckptcheck.compare.pairing import pair
from ckptcheck.config.setting_names import known_kind, name_of
from ckptcheck.config.tree import Config
from ckptcheck.files.output import Output, resolve_output
from ckptcheck.files.staging import stage_text, staged
from ckptcheck.frameworks import conventions_of
from ckptcheck.frameworks.loading import load_target
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.inputs import note_given
from ckptcheck.records.log import Log
from ckptcheck.records.model import Binding, Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.settings import leaves
from ckptcheck.records.source import Source
from ckptcheck.records.wording import count, listing
from ckptcheck.reports.report import Report
from ckptcheck.targets.spec_writer import spec_of


def spec(target: str, output: str, options: DiffOptions, force: bool = False) -> Report:
    def check(log: Log) -> None:
        if output.lower().endswith(".toml"):
            raise CannotCheck(f"{output}: a spec is written as YAML or JSON; end its name in .yaml or .json")
        out = resolve_output(output, force=force)
        note_given(target)
        out.require_free()
        frozen = load_target(target, None, options)
        if frozen.has_run_settings:
            frozen = replace(frozen, settings=_of_the_model(frozen.settings))
        note_given(*frozen.paths)
        log.take([*frozen.remarks, *(remark for each in frozen.vocabularies for remark in each.remarks)])
        log.take(filter(None, [frozen.unknown_tensors]))
        if log.has_errors:
            return
        table = spec_of(frozen, _bindings(frozen), os.path.dirname(output) or os.curdir)
        if frozen.tensors is None and not table.keys() & {"sizes", "settings"}:
            raise CannotCheck(f"{target} gives no tensors, vocabularies or model settings to freeze")
        copy = _save(table, out, frozen)
        parts = {"tensor": copy.tensors or {}, "setting": list(leaves(copy.settings))}
        held = [count(len(part), noun) for noun, part in parts.items() if part]
        held += [count(len(copy.vocabularies), "vocabulary", "vocabularies")] if copy.vocabularies else []
        log.check(f"wrote {output} and read it back: {listing(held)}")
        log.take(
            Skipped(what, "a spec cannot record that", "tensors", matters=False)
            for what in copy.loader.unrecorded
        )
        if frozen.tensors is None:
            log.skip(
                "tensors",
                "the model's tensors",
                f"{target} does not describe them; give a class or a checkpoint",
                matters=False,
            )
        if not (frozen.is_spec or frozen.is_only_vocabularies):
            log.skip(
                "tensors",
                "later changes to the model's code or config",
                "freeze it again after each",
                matters=False,
            )

    return answer(check)


def _of_the_model(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A spec's settings are all taken for the model's, which a script's unknown flags need not be."""
    kept = Config()
    for path, value in leaves(settings):
        if known_kind(name := name_of(path)) or name.about == "model":
            kept.set(path, value)
    return kept.values


def _bindings(target: Model) -> list[Binding]:
    """Every vocabulary, with the axes that it indexes where those can be told."""
    bindings = list(target.bindings)
    if target.tensors and not bindings:
        model = target.checkpoint or Checkpoint(
            Source(target.path), "", target.tensors, settings=target.settings
        )
        conventions = conventions_of(model)
        for embedding, vocabulary, _ in pair(
            conventions.embeddings(), conventions.at_run_time(target.vocabularies)
        ):
            bindings.append(Binding(vocabulary, embedding.axes))
    bound = {(binding.vocabulary.path, binding.vocabulary.name) for binding in bindings}
    return bindings + [Binding(v, {}) for v in target.vocabularies if (v.path, v.name) not in bound]


def _save(table: dict[str, Any], output: Output, source: Model) -> Model:
    """Nothing is left at `output` unless it reads back with the same tensors."""
    with staged(output) as stage:
        is_json = output.shown.lower().endswith(".json")
        stage_text(stage, json.dumps(table, indent=1) + "\n" if is_json else _yaml(table))
        # A spec's paths start at its folder as that was typed, with no link resolved.
        as_typed = os.path.join(os.path.dirname(output.shown), os.path.basename(stage.path))
        copy = load_target(as_typed, None, DiffOptions())
        if _shapes(copy) != _shapes(source):
            raise CannotCheck(f"the names of the tensors in {source.path} cannot be written in a spec")
        stage.publish()
    return copy


def _shapes(target: Model) -> dict[str, Any]:
    return {name: None if t.layout == "lazy" else t.shape for name, t in (target.tensors or {}).items()}


def _yaml(table: dict[str, Any]) -> str:
    from ckptcheck.files.yaml_text import write_yaml

    return write_yaml(table, inline_in=("sizes", "tensors"))
