"""Tell embeddings, and the output layers that share their rows, by the names that people give them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.roles import ROLE_WORDS, WORD_ROLES, words
from ckptcheck.records.vocabulary import Embedding

_TABLE = re.compile(r"emb|^(wte|wpe|lut|lookup|lookup_table|shared|position_enc)$", re.I)
# Each choice starts with a plain letter, which makes the search faster.
_MAY_BE_TABLE = re.compile(r"emb|Emb|EMB|wte|wpe|lut|lookup|shared|position")
_NOT_TABLE = re.compile(
    r"proj|norm|patch|time|linear|dense|mapping|transform|rotary|_out$|unemb|relative|^rel_", re.I
)
_POSITIONS = re.compile(r"position|^wpe$|^pos_?emb(ed|edding|eddings)?$", re.I)
_TYPES = re.compile(r"token_?type|segment|type_emb", re.I)
_PLAIN_WORDS = {
    *(
        "emb",
        "embs",
        "embd",
        "embed",
        "embeds",
        "embedder",
        "embedding",
        "embeddings",
        "in",
        "input",
        "table",
    ),
    *("tok", "token", "tokens", "word", "words", "text", "wte", "lut", "lookup", "shared", "vocab", "layer"),
}
_SURE_OUTPUT = re.compile(
    r"lm_?head|logit|generator|predictions|vocab|unemb|embed_out|output_proj|proj_out", re.I
)
_NOT_HEAD = re.compile(r"dense|norm|transform", re.I)
_HEAD = re.compile(r"(^|\.)(classifier|score|head|fc|out_proj|hidden2tag|logits_proj)\.weight$")
NUMBERED_LAYER = re.compile(r"\.\d+\.[^.]+\.")


def guess_embeddings(tensors: Mapping[str, Tensor]) -> list[Embedding]:
    likely = (
        name for name, tensor in tensors.items() if len(tensor.shape) == 2 and _MAY_BE_TABLE.search(name)
    )
    roles = {name: role for name in likely if (role := _role(name))}
    if not any(role in WORD_ROLES for role in roles.values()) and (first := _opening_table(tensors)):
        roles[first] = "tokens"
    if "source" not in roles.values() or "target" not in roles.values():
        roles = {name: "tokens" if role in WORD_ROLES else role for name, role in roles.items()}
    groups: dict[tuple[str, int], dict[str, int]] = {}
    for name, role in roles.items():
        groups.setdefault((role, tensors[name].shape[0]), {})[name] = 0
    taken = set(roles)
    # Where both sides have the same size, the output layer is the target's.
    for (role, rows), axes in sorted(groups.items(), key=lambda group: group[0][0] != "target"):
        if role in WORD_ROLES:
            axes.update(_outputs(tensors, rows, taken))
            taken.update(axes)
    found = [Embedding(role, rows, axes, certain=False) for (role, rows), axes in groups.items()]
    return found + _class_head(tensors, taken)


def _role(name: str) -> str | None:
    parts = [part for part in name.removesuffix(".weight").split(".") if not part.isdigit()]
    own = parts[-1] if parts else ""
    if not _TABLE.search(own) or _NOT_TABLE.search(own):
        return None
    if _POSITIONS.search(own):
        return "positions"
    if _TYPES.search(own):
        return "types"
    special = [ROLE_WORDS.get(word, word) for word in words(own) if word not in _PLAIN_WORDS]
    sides = [ROLE_WORDS[word] for word in words(name) if ROLE_WORDS.get(word) in WORD_ROLES]
    return next(iter(special + sides), "tokens")


def _opening_table(tensors: Mapping[str, Tensor]) -> str | None:
    """A language model whose table has a name like `encoder` opens with a matrix that has no bias."""
    first = next(iter(tensors), "")
    if not first.endswith(".weight") or len(tensors[first].shape) != 2 or f"{first[:-6]}bias" in tensors:
        return None
    rows, width = tensors[first].shape
    last = next(reversed(list(tensors)))
    return first if rows > width and last != first and tensors[last].shape[:1] == (rows,) else None


def _outputs(tensors: Mapping[str, Tensor], rows: int, taken: set[str]) -> dict[str, int]:
    """Tensors with as many rows that are not inside a layer, where the number may be a width by chance."""
    sized = [name for name, tensor in tensors.items() if rows in tensor.shape and name not in taken]
    axes = {name: tensors[name].shape.index(rows) for name in sized}
    outer = [name for name in sized if not NUMBERED_LAYER.search(name)]
    # A width is the input of some layer; a vocabulary's size is not.
    is_width = len(outer) < len(sized) or any(axes[name] and name.endswith("weight") for name in sized)
    if not is_width:
        return axes
    sure = [
        name for name in outer if _SURE_OUTPUT.search(name) and not _NOT_HEAD.search(name) and not axes[name]
    ]
    last = next(reversed(list(tensors))).rpartition(".")[0]
    return dict.fromkeys(sure or [n for n in outer if n.rpartition(".")[0] == last and not axes[n]], 0)


def _class_head(tensors: Mapping[str, Tensor], taken: set[str]) -> list[Embedding]:
    heads = [n for n in tensors if n.endswith(".weight") and _HEAD.search(n) and not NUMBERED_LAYER.search(n)]
    heads = [name for name in heads if name not in taken and len(tensors[name].shape) == 2]
    inputs = Counter(t.shape[1] for t in tensors.values() if len(t.shape) == 2) if heads else Counter()
    heads = [
        name
        for name in heads
        if "attn" not in name and (len(heads) == 1 or not inputs[tensors[name].shape[0]])
    ]
    if len(heads) != 1:
        return []
    axes = {name: 0 for name in (heads[0], f"{heads[0][:-6]}bias") if name in tensors}
    return [Embedding("labels", tensors[heads[0]].shape[0], axes, certain=False)]
