"""fairseq's conventions, as of 0.12.2 and back to 0.6."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ckptcheck.conventions.general import TASK_SETTINGS, Conventions
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.loading import RestoredFirst
from ckptcheck.records.findings import Fix
from ckptcheck.records.settings import setting
from ckptcheck.records.vocabulary import Embedding, Pairing, PositionLimit, Vocabulary
from ckptcheck.records.wording import command

_Lookup = Callable[[str], Any]
_TABLE = re.compile(r"(^|\.)(encoder|decoder)\.(\w+\.)?embed_tokens\.weight$")
_OUTPUT = re.compile(
    r"(^|\.)(decoder\.(output_projection\.weight|embed_out|(fc_out|fc3)\.(weight(_[gv])?|bias))"
    r"|(encoder|decoder)\.(lm_head\.(weight|bias)|lm_output_learned_bias|embed_out\.weight))$"
)
_LANGUAGE_PAIR = re.compile(r"models\.([^.-]+)-([^.]+)\.")


def _languages(value: Any) -> list[str]:
    parts = value if isinstance(value, list) else str(value or "").split(",")
    return [str(part).strip() for part in parts if part]


def _paired_languages(get: _Lookup) -> list[str]:
    return sorted({language for pair in _languages(get("lang_pairs")) for language in pair.split("-")})


def _multilingual_tokens(get: _Lookup) -> list[str]:
    wanted = get("encoder_langtok") or get("decoder_langtok")
    return [f"__{language}__" for language in _paired_languages(get)] if wanted else []


def _simple_epoch_tokens(get: _Lookup) -> list[str] | None:
    if not get("langs") and get("lang_dict"):
        return None
    languages = _languages(get("langs")) or _paired_languages(get)
    if get("lang_tok_style") == "mbart":
        return [*(f"[{language}]" for language in languages), "<mask>"]
    return [f"__{language}__" for language in languages]


def _bart_tokens(get: _Lookup) -> list[str]:
    return [*(f"[{language}]" for language in _languages(get("langs"))), "<mask>"]


# The tokens that each task appends to its dictionaries; None where the settings do not tell.
_ADDED_TOKENS: dict[str, Callable[[_Lookup], list[str] | None]] = {
    **dict.fromkeys(("translation", "translation_lev", "language_modeling"), lambda _: []),
    **dict.fromkeys(
        ("masked_lm", "denoising", "multilingual_masked_lm", "sentence_ranking", "sentence_prediction"),
        lambda _: ["<mask>"],
    ),
    "translation_from_pretrained_bart": _bart_tokens,
    "multilingual_denoising": lambda get: _bart_tokens(get) if get("add_lang_token") else ["<mask>"],
    "multilingual_translation": _multilingual_tokens,
    "translation_multi_simple_epoch": _simple_epoch_tokens,
}


def task_name(settings: Mapping[str, Any]) -> str | None:
    task = settings.get("task")
    name = (task.get("_name") or task.get("task")) if isinstance(task, Mapping) else setting(settings, "task")
    return name if isinstance(name, str) else None


class FairseqConventions(Conventions):
    name = "fairseq"

    @property
    def knows_added_rows(self) -> bool:
        return self._added_tokens({})[1] is not None

    def embeddings(self) -> list[Embedding]:
        tensors = self.checkpoint.tensors
        names = [n for n, t in tensors.items() if t.shape and (_TABLE.search(n) or _OUTPUT.search(n))]
        if not any(_TABLE.search(name) for name in names):
            return self._banded() or super().embeddings()
        two_sided = {"encoder", "decoder"} <= {_side(name) for name in names}
        groups: dict[tuple[str, int], dict[str, int]] = {}
        for name in sorted(names, key=lambda name: not _TABLE.search(name)):
            is_source = _side(name) == "encoder"
            if pair := _LANGUAGE_PAIR.match(name):
                role = pair[1 if is_source else 2]
            else:
                role = ("source" if is_source else "target") if two_sided else "tokens"
            group = (role, tensors[name].shape[0])
            if group in groups or _TABLE.search(name):
                groups.setdefault(group, {})[name] = 0
        return [Embedding(role, rows, axes) for (role, rows), axes in groups.items()]

    def _banded(self) -> list[Embedding]:
        """Adaptive input cuts the rows into bands, of which the last grows with the dictionary."""
        band = re.compile(r"decoder\.embed_tokens\.embeddings\.\d+\.0\.weight")
        rows = sum(
            t.shape[0] for name, t in self.checkpoint.tensors.items() if t.shape and band.fullmatch(name)
        )
        return [Embedding("tokens", rows, {})] if rows else []

    def at_run_time(
        self, vocabularies: Sequence[Vocabulary], settings: Mapping[str, Any] | None = None
    ) -> list[Vocabulary]:
        get = self._lookup(settings or {})
        task, added = self._added_tokens(settings or {})
        roles = {str(get("source_lang")): "source", str(get("target_lang")): "target"}
        if roles.keys() <= {vocabulary.name for vocabulary in vocabularies}:
            vocabularies = [replace(v, role=roles.get(v.name, "")) for v in vocabularies]
        return [v.extended(added or (), f"the task {task}") for v in vocabularies]

    def vocabulary_paths(self) -> Iterator[str]:
        for path in super().vocabulary_paths():
            # `a:b` lists shards, which share the first one's dictionaries.
            yield path.split(os.pathsep)[0]

    def position_limit(self, role: str) -> PositionLimit | None:
        if role not in ("source", "target"):
            return None  # Language models cut their text into blocks.
        if self._lookup({})("skip_invalid_size_inputs_valid_test"):
            dropped_in: tuple[str, ...] = ("train", "valid", "test")
        else:
            dropped_in = ("train",)
        side = "encoder" if role == "source" else "decoder"
        flag = f"max_{role}_positions"
        allowed = self._lookup({})(flag)
        limits = [(allowed, f"--{flag.replace('_', '-')}")] if type(allowed) is int else []
        limits += [
            (tensor.shape[0] - 2, name)
            for name, tensor in self.checkpoint.tensors.items()
            if name.startswith(side) and name.endswith("embed_positions.weight") and tensor.shape
        ]
        return PositionLimit(*min(limits), dropped_in) if limits else None

    def shadowing_checkpoints(self) -> Iterator[Fact]:
        last = self.checkpoint.folder.child("checkpoint_last.pt")
        if self.checkpoint.source.name != last.name and last.is_file():
            yield RestoredFirst(last.path, self.name, "--save-dir", severity="note")

    def flags_for_vocabularies(self, settings: Mapping[str, Any]) -> tuple[str, ...]:
        given = {name: setting(settings, name) for name in TASK_SETTINGS} | {"task": task_name(settings)}
        flags = []
        for name, value in given.items():
            flag = "--" + name.replace("_", "-")
            if value is True:
                flags.append(flag)
            elif value:
                flags += [flag, ",".join(_languages(value))]
        return tuple(flags)

    def reuse_advice(self, pairing: Pairing, pairings: Sequence[Pairing]) -> tuple[Fix, ...]:
        new, old = pairing.new, pairing.old
        if pairing.lacks_only_added_tokens and (old is None or old.ids.items() <= new.ids.items()):
            return (Fix("Keep the task and the languages that the checkpoint was trained with"),)
        words = ["fairseq-preprocess"]
        for other in pairings:
            words += [f"--{other.new.role}-lang", other.new.name] if other.new.role else ["--only-source"]
        for other in pairings:
            path = other.old.path if other.old else f"OLD/{os.path.basename(other.new.path)}"
            words += ["--tgtdict" if other.embedding.role == "target" else "--srcdict", path]
        for flag, prefix in (new.texts or {"--trainpref": "TRAIN", "--validpref": "VALID"}).items():
            words += [flag, prefix]
        folder = os.path.dirname(new.path)
        line = command(*words, "--destdir", f"{folder}.reused" if folder else "reused")
        title = "Binarize the text again with the old dictionaries"
        if not all(other.old for other in pairings):
            return (
                Fix(
                    f"{title}, which the checkpoint does not hold and which were not found: {line}",
                    lossy=True,
                ),
                Fix("Or train the first stage again on the new data"),
            )
        title += " (lossy: new words become <unk>)"
        is_complete = new.texts and len(pairings) == (2 if new.role else 1)
        return (Fix(title, line, lossy=True) if is_complete else Fix(f"{title}: {line}", lossy=True),)

    def _lookup(self, overrides: Mapping[str, Any]) -> _Lookup:
        def get(name: str) -> Any:
            saved = self.checkpoint.settings
            task = saved.get("task")
            places = (overrides, task if isinstance(task, Mapping) else {}, saved)
            return next((value for place in places if (value := setting(place, name)) is not None), None)

        return get

    def _added_tokens(self, overrides: Mapping[str, Any]) -> tuple[str, list[str] | None]:
        task = task_name(overrides) or task_name(self.checkpoint.settings) or "translation"
        tokens = _ADDED_TOKENS.get(task)
        return task, tokens(self._lookup(overrides)) if tokens else None


def _side(name: str) -> str:
    """A fusion model's frozen copies and RoBERTa's old `decoder` each go by the first side that they name."""
    found = re.search(r"encoder|decoder", name)
    return found[0] if found else ""
