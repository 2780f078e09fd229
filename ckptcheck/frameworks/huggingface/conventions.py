"""The conventions of Hugging Face's transformers, for a checkpoint whose settings are its config.json."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ckptcheck.conventions.general import Conventions
from ckptcheck.records.findings import Fix
from ckptcheck.records.vocabulary import Embedding, Pairing, PositionLimit

_TABLE = re.compile(
    r"(^|\.)(word_embeddings?|wte|embed_tokens|shared|embed_in|tok_embeddings|token_embedding|tokens_embed"
    r"|(transformer|backbone|rwkv|model)\.(embeddings?|w))\.weight$"
)
_OUTPUT = re.compile(
    r"(^|\.)((lm_head|predictions)(\.decoder|\.out_proj)?|embed_out|vocab_projector|generator_lm_head"
    r"|proj_out|output_projection|output_layer|pred_layer\.proj|lm_loss)\.(weight|bias)$"
    r"|^(decoder|output|head)\.(weight|bias)$|(^|\.)final_logits_bias$"
)
_CLASS_HEAD = re.compile(
    r"^((classifier|classification_head)(\.out_proj|\.1)?|score|logits_proj|cls_classifier)\.(weight|bias)$"
)
_TYPES = re.compile(r"(^|\.)token_type_embeddings\.weight$")
_POSITIONS = re.compile(r"(^|\.)(position_embeddings?|wpe|embed_positions|positions_embed)\.weight$")
_OTHER_SENSE = re.compile(r"vision|visual|audio|image|entity")

# Families that number positions from the pad id plus one, and so lose that many rows.
_COUNTS_FROM_PAD = {
    *("roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod", "camembert", "mpnet"),
    *("longformer", "luke", "data2vec-text", "ibert", "esm", "lilt", "markuplm", "layoutlmv3"),
}
# Rows that a family's position table has beyond its longest input.
_SPARE_POSITIONS = dict.fromkeys(
    ("opt", "bart", "mbart", "plbart", "mvp", "biogpt", "trocr", "nystromformer", "yoso", "mra"), 2
)
# Families that compute a table of fixed length and need not store it.
_UNSTORED_POSITIONS = {"gptj", "codegen", "ctrl", "marian", "pegasus", "roformer", "mpt"}
# Families with a row for each position, for when there is only a config.
_LEARNED_POSITIONS = {"bert", "albert", "distilbert", "electra", "gpt2", "gpt_neo", *_SPARE_POSITIONS}
_POSITION_SETTINGS = ("max_seq_len", "max_position_embeddings", "n_positions")
# Families that look `token_type_ids` up in the word embedding.
_TYPES_ARE_TOKENS = {"gpt2", "gpt_neo", "gptj", "gpt_bigcode", "codegen", "openai-gpt", "ctrl"}
# Families whose embedding is built without a padding index, so that any pad id passes.
_NO_PADDING_INDEX = {*_TYPES_ARE_TOKENS, "gpt_neox", "bloom", "falcon", "mpt", "t5", "mt5", "mamba", "rwkv"}
# Where a model of several parts keeps the settings of the part that reads or writes text.
_TEXT_PARTS = ("text_config", "decoder")


class TransformersConventions(Conventions):
    name = "transformers"
    allows_padding = True

    @property
    def family(self) -> str:
        return str(self._setting("model_type"))

    @property
    def types_are_tokens(self) -> bool:
        return self.family in _TYPES_ARE_TOKENS

    def embeddings(self) -> list[Embedding]:
        found = self._word_embeddings()
        if not found and self._setting("vocab_size"):
            found = [e for e in super().embeddings() if e.rows == self._setting("vocab_size")][:1]
        for role, pattern in (("labels", _CLASS_HEAD), ("types", _TYPES), ("positions", _POSITIONS)):
            found += [Embedding(role, rows, axes) for rows, axes in self._by_rows(pattern).items()]
        return found

    def position_limit(self, role: str) -> PositionLimit | None:
        if role not in ("tokens", "source", "target"):
            return None
        tables = {name: rows for rows, axes in self._by_rows(_POSITIONS).items() for name in axes}
        side = "decoder" if role == "target" else "encoder"
        name = next((name for name in tables if side in name.split(".")), next(iter(tables), None))
        if name is None:
            stated = [(self._setting(name), name) for name in _POSITION_SETTINGS]
            limits = [PositionLimit(value, name) for value, name in stated if type(value) is int]
            is_learned = self.family in _LEARNED_POSITIONS and not self.checkpoint.tensors
            return limits[0] if limits and (is_learned or self.family in _UNSTORED_POSITIONS) else None
        if self._setting("position_embedding_type") == "rotary":
            return None
        family = str(self._part_setting(name.partition(".")[0], "model_type"))
        if family in _COUNTS_FROM_PAD:
            pad = self.special_ids().get("pad", 1)
            origin = f"{name}, whose first {pad + 1} of {tables[name]} rows are no positions,"
            return PositionLimit(tables[name] - pad - 1, origin, uncounted=pad)
        return PositionLimit(tables[name] - _SPARE_POSITIONS.get(family, 0), name)

    def trained_length(self) -> PositionLimit | None:
        length = self._setting("max_position_embeddings")
        if type(length) is not int or length <= 0:
            return None
        rope = self._setting("rope_scaling") or self._setting("rope_parameters")
        rope = rope if isinstance(rope, Mapping) else {}
        factor, original = rope.get("factor"), rope.get("original_max_position_embeddings", length)
        if isinstance(factor, int | float) and type(original) is int and length < original * factor < 1e12:
            return PositionLimit(int(original * factor), "its rotary scaling", is_hard=False)
        return PositionLimit(length, "max_position_embeddings", is_hard=False)

    @property
    def generates(self) -> bool:
        return self._is_built_for("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")

    @property
    def labels_follow_inputs(self) -> bool:
        is_one_stack = not self.checkpoint.settings.get("is_encoder_decoder")
        tasks = ("ForCausalLM", "LMHeadModel", "ForMaskedLM", "ForTokenClassification")
        return is_one_stack and self._is_built_for(*tasks)

    def _is_built_for(self, *tasks: str) -> bool:
        names = self.checkpoint.settings.get("architectures")
        return isinstance(names, list) and any(str(name).endswith(tasks) for name in names)

    def special_ids(self) -> dict[str, int]:
        values = {
            purpose: self._setting(f"{purpose}_token_id")
            for purpose in ("pad", "bos", "eos", "decoder_start")
        }
        return {purpose: value for purpose, value in values.items() if type(value) is int}

    @property
    def counts_positions_from_pad(self) -> bool:
        return self.family in _COUNTS_FROM_PAD

    def needs_row_for(self, purpose: str) -> bool:
        if purpose == "decoder_start":
            return bool(self.checkpoint.settings.get("is_encoder_decoder"))
        return purpose == "pad" and self.family not in _NO_PADDING_INDEX

    def reuse_advice(self, pairing: Pairing, pairings: Sequence[Pairing]) -> tuple[Fix, ...]:
        embedding, new, old = pairing
        if embedding.role == "labels":
            if new.size != embedding.rows:
                return (Fix("Start a new head: load with ignore_mismatched_sizes=True", lossy=True),)
            return (Fix("Number the labels as id2label in the checkpoint's config.json does"),)
        keep = Fix(f"Encode the data with the checkpoint's own tokenizer{f', {old.path}' if old else ''}")
        only_grew = old is None or all(new.ids.get(token) == index for token, index in old.ids.items())
        if new.size > embedding.rows and only_grew:
            return (Fix(f"Call model.resize_token_embeddings({new.size}) after loading"), keep)
        return (keep,)

    def _word_embeddings(self) -> list[Embedding]:
        tables, outputs = self._by_rows(_TABLE), self._by_rows(_OUTPUT)
        sides = {
            role: rows
            for role, side in (("source", "encoder"), ("target", "decoder"))
            for rows, axes in tables.items()
            if any(side in name.split(".")[:2] for name in axes)
        }
        if len(set(sides.values())) < 2:
            # Of tied tensors either may be the one stored, and a speech model has only the output layer.
            stated = self._setting("vocab_size")
            is_stored = type(stated) is int and (stated in tables or stated in outputs)
            sides = {"tokens": stated if is_stored else max(tables)} if is_stored or tables else {}
        return [
            Embedding(role, rows, tables.get(rows, {}) | outputs.get(rows, {}))
            for role, rows in sides.items()
        ]

    def _by_rows(self, pattern: re.Pattern[str]) -> dict[int, dict[str, int]]:
        """The matching tensors and their indexed axes, grouped by the length of that axis."""
        groups: dict[int, dict[str, int]] = {}
        for name, tensor in self.checkpoint.tensors.items():
            if 0 < len(tensor.shape) <= 2 and pattern.search(name) and not _OTHER_SENSE.search(name):
                axis = len(tensor.shape) - 1 if name.endswith("final_logits_bias") else 0
                groups.setdefault(tensor.shape[axis], {})[name] = axis
        return {
            rows: dict(sorted(axes.items(), key=lambda item: not item[0].endswith("weight")))
            for rows, axes in groups.items()
        }

    def _setting(self, name: str) -> Any:
        parts = (part for part in _TEXT_PARTS if isinstance(self.checkpoint.settings.get(part), Mapping))
        return self._part_setting(next(parts, ""), name)

    def _part_setting(self, part: str, name: str) -> Any:
        settings = self.checkpoint.settings
        inner = settings.get(part)
        value = inner.get(name) if isinstance(inner, Mapping) else None
        return settings.get(name) if value is None else value
