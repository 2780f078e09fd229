"""The tensors that a PEFT adapter must have, given its config and the tensors of its base."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.records.checkpoint import Shape, Tensor

PREFIX = "base_model.model."
# The class that each task's base is loaded with.
TASK_CLASSES = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
    "FEATURE_EXTRACTION": "AutoModel",
}

_OWN_PART = re.compile(r"\.(lora_|ia3_|hada_|lokr_|oft_|boft_|vera_|token_adapter\.).*$")
# GPT-2's Conv1D stores its weight as [in, out]. Its bias tells it from a Linear of the same name.
_TRANSPOSED = re.compile(r"\.(c_attn|q_attn|c_proj|c_fc)$")
_EMBEDDING = re.compile(r"(^|\.)(\w*embeddings?|embed_tokens|embed_in|embed_positions|wte|wpe|shared)$")
_TIED_OUTPUT = re.compile(r"(^|\.)(lm_head|proj_out|embed_tokens)\.weight$")
_TIED_INPUT = re.compile(r"(^|\.)(embed_tokens|wte|word_embeddings|shared)\.weight$")


def adapted_module(name: str) -> str | None:
    """The base's module that this tensor of an adapter adds to; None for one that replaces a tensor."""
    found = _OWN_PART.search(name)
    return name[: found.start()].removeprefix(PREFIX) if found else None


def replaced_tensor(name: str) -> str:
    return name.removeprefix(PREFIX).replace(".base_layer.", ".")


def as_wrapped(base: Mapping[str, Tensor], adapter: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The base's tensors under the names of the class that the adapter was trained on.

    That class may have put its prefix before them or taken it off, and tied an output layer.
    """
    wanted = [f"{module}.weight" for module in filter(None, map(adapted_module, adapter))]
    wrapped = dict(base)
    if base.keys().isdisjoint(wanted):
        short = {name.partition(".")[2]: name.partition(".")[0] for name in base}
        for name in wanted:
            front, _, rest = name.partition(".")
            if rest in base:
                wrapped = {f"{front}.{other}": tensor for other, tensor in base.items()}
                break
            if name in short:
                wrapped = {other.removeprefix(f"{short[name]}."): tensor for other, tensor in base.items()}
                break
    table = next((tensor for name, tensor in wrapped.items() if _TIED_INPUT.search(name)), None)
    for name in (*wanted, *map(replaced_tensor, adapter)):
        if table and _TIED_OUTPUT.search(name):
            wrapped.setdefault(name, table)
    return wrapped


def lora_tensors(config: Mapping[str, Any], base: Mapping[str, Tensor]) -> Iterator[tuple[str, Shape]]:
    for name, tensor in base.items():
        module = name.removesuffix(".weight")
        if module == name or len(tensor.shape) < 2 or not is_targeted(module, config):
            continue
        patterns = (config.get("rank_pattern") or {}).items()
        rank = next((r for key, r in patterns if re.match(rf"(.*\.)?({key})$", module)), config.get("r", 8))
        rows, columns, *kernel = tensor.shape
        bias = base.get(f"{module}.bias")
        if _TRANSPOSED.search(module) and bias and bias.shape == (columns,):
            rows, columns = columns, rows
        start = f"{PREFIX}{module}.lora_"
        if _EMBEDDING.search(module) and not kernel:
            yield f"{start}embedding_A", (rank, rows)
            yield f"{start}embedding_B", (columns, rank)
            rows = columns
        else:
            yield f"{start}A.weight", (rank, columns, *kernel)
            yield f"{start}B.weight", (rows, rank, *[1] * len(kernel))
            if config.get("lora_bias"):
                yield f"{start}B.bias", (rows,)
        if config.get("use_dora"):
            yield f"{start}magnitude_vector", (1, rows, *[1] * len(kernel)) if kernel else (rows,)


def is_saved_whole(name: str, config: Mapping[str, Any]) -> bool:
    """Such a module, a task's head as a rule, need not be in the base's files."""
    saved = config.get("modules_to_save") or ()
    return any(re.search(rf"{re.escape(module)}(\.|$)", name) for module in saved)


def whole_tensors(adapter: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Those that take the place of the base's own, under the base's names."""
    plain = {name.replace(".token_adapter.base_layer.", "."): tensor for name, tensor in adapter.items()}
    return {replaced_tensor(name): tensor for name, tensor in plain.items() if not adapted_module(name)}


def is_word_table(name: str) -> bool:
    return bool(_TIED_INPUT.search(replaced_tensor(name)))


def trains_row(config: Mapping[str, Any], adapter: Mapping[str, Tensor], index: int) -> bool:
    """Whether training changes what the word embedding gives for that id."""
    chosen = config.get("trainable_token_indices")
    lists = chosen.values() if isinstance(chosen, dict) else [chosen]
    if any(isinstance(indices, list) and index in indices for indices in lists):
        return True
    return any(
        is_word_table(f"{adapted_module(name)}.weight") and "token_adapter" not in name for name in adapter
    ) or any(is_word_table(name) and is_saved_whole(name, config) for name in adapter)


def is_targeted(module: str, config: Mapping[str, Any]) -> bool:
    targets = config.get("target_modules")
    if _names(module, config.get("exclude_modules")) or not _names(module, targets):
        return False
    if any(
        re.search(rf"(^|\.){re.escape(whole)}($|\.)", module) for whole in config.get("modules_to_save") or ()
    ):
        return False
    layers = config.get("layers_to_transform")
    if layers in (None, []) or isinstance(targets, str) or module in (targets or ()):
        return True
    stacks = config.get("layers_pattern") or "[^.]*"
    found = re.search(
        rf"(?:^|\.)(?:{'|'.join(stacks) if isinstance(stacks, list) else stacks})\.(\d+)\.", module
    )
    return found is not None and int(found[1]) in (layers if isinstance(layers, list) else [layers])


def _names(module: str, given: Any) -> bool:
    """PEFT takes one text as a regular expression, and a list as the ends of names."""
    if isinstance(given, str):
        return re.fullmatch(given, module) is not None
    return any(module == end or module.endswith(f".{end}") for end in given or ())
