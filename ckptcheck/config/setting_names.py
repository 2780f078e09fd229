"""What a setting decides, told from its name, and the other names that people give it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.records.settings import SettingKind


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Tables that only group settings, so that `model.init_args.depth` is `depth`.
_CONTAINERS = _words(
    "model models module net network arch architecture config cfg conf args arguments init kwargs params "
    "parameters hparams hyper hyperparameters hyperparams opt opts options settings infos"
)
# Tables about the run, in which a well-known name still describes the model.
_RUN_TABLES = _words("data dataset datamodule task train training trainer experiment run common general")
_FOREIGN_TABLES = _words(
    "optimizer optim optimization scheduler lr logger logging log callbacks loss criterion checkpoint hydra "
    "wandb generation generate eval evaluation valid validation test inference distributed deepspeed fsdp "
    "augment augmentation transforms dataloader loader sampler bmuf interactive scoring bpe tokenizer ema "
    "teacher metrics paths specific id2label label2id"
)
# Keys that name the files which a config adds to, relative to it.
INHERITS = ("_BASE_", "_base_")
# Entries that say which class their table builds.
_SELECTORS = _words("target type name class_path class cls value")

_TRAINING = _words(
    "lr learning dropout dropouti dropouth dropoute wdrop drop pdrop layerdrop droppath batch bsz epoch "
    "epochs step steps update updates iter iters warmup decay momentum betas grad gradient seed worker "
    "workers gpu gpus cuda device devices dir path file folder root log logging save checkpoint "
    "checkpointing ckpt resume restore load pretrained init initializer std freeze frozen unfreeze unfrozen "
    "trainable finetune loss cost coef coefficient smoothing beam eval valid val test train training sample "
    "cache fp16 bf16 fp32 amp precision dtype world distributed noise jitter aug augment crop optim "
    "optimizer adam sched scheduler criterion wandb version id ids implementation impl flash fused compile "
    "bucket buffer return every interval patience verbose debug offload parallel tp prob stochastic keep "
    "print report workspace xformers kernels backend reward penalty regularization reg inference wrap "
    "reset"
)
_TRAINING_NAME = re.compile(
    r"^output_(attentions|hidden_states|router_logits|scores|past)$|^mask_(time|feature|channel|length)"
    r"|^(clip|max)_norm$|^weight_(?!tying|norm|shar)|_weight$|^chunk_size_feed_forward$|token_index$"
    r"|^(share|pin)_memory$|^(sync|data|doc)_|^(length|token)_norm$|^norm_clip$"
    r"|^(cpu|shuffle|beta[12]|num_nodes|data|dataset|max_(tokens|sentences))$"
    r"|^(architectures|auto_map|auto_mapping|problem_type|id2label|label2id|stage_names|revision)$"
)

# Other spellings of the commonest settings. The first of each row stands for it.
_SPELLINGS = (
    "hidden_size d_model dmodel n_embd n_embed model_dim dim_model model_size hidden_dim dim nhid",
    "embed_dim embedding_dim embedding_size embed_size emb_dim emb_size emsize d_embed",
    "num_layers n_layers n_layer nlayers nlayer layers num_hidden_layers depth num_blocks n_blocks",
    "num_heads n_heads n_head nhead nheads heads num_attention_heads attention_heads attn_heads num_head",
    "num_kv_heads n_kv_heads n_kv_head num_key_value_heads kv_heads n_head_kv num_query_groups",
    "ffn_dim d_ff dff dim_feedforward intermediate_size ffn_embed_dim ff_dim ffn_size n_inner d_inner "
    "ffn_hidden_size mlp_dim",
    "activation act act_fn activation_fn activation_function hidden_act hidden_activation nonlinearity "
    "act_layer",
    "rope_theta rope_base rotary_base rotary_emb_base rope_freq_base rope_rope_theta",
    "norm_first pre_norm prenorm normalize_before pre_ln preln pre_layer_norm norm_before",
    "tie_weights tie_embeddings tie_word_embeddings tied tied_weights weight_tying tied_embeddings",
    "norm_eps layer_norm_eps layer_norm_epsilon rms_norm_eps layernorm_epsilon ln_eps norm_epsilon",
    "vocab_size n_vocab ntoken ntokens vocabulary_size",
    "num_classes n_classes num_labels n_labels nclass nclasses num_class n_class num_tags n_tags",
    "max_positions max_position_embeddings n_positions",
)
_ALIASES = {name: row.split()[0] for row in _SPELLINGS for name in row.split()}

# The first that matches decides.
_KINDS: tuple[tuple[SettingKind, str], ...] = (
    ("vocabulary", r"(^|_)vocab_size$"),
    ("labels", r"(^|_)num_classes$"),
    ("positions", r"^max_\w*(positions|len|length)$|^(block_size|n_ctx|(context|seq)_len(gth)?)$"),
    ("width", r"(^|_)(rope|rotary)_head_dim$|lora_rank$"),
    ("computes", r"(^|_)(num_heads|num_kv_heads|heads|activation|act|rope|rotary|alibi|causal)(_|$)"),
    ("computes", r"(^|_)(tie|tied|untie|share|bidirectional|bidir|brnn|softcapping|softcap)(_|$)"),
    ("layers", r"(^|_)(layers|depths|blocks)$"),
    ("width", r"(^|_)(hidden|embed|embedding|emb|ffn|ff|rnn|lstm|gru|mlp|intermediate|inner|latent|encoding"
              r"|proj|projection|hid|head|kernel|patch|vec|bottleneck|state|cell|feat|feature)"
              r"_?(sizes?|dims?|width|units|channels|ratios?)$"),
    ("width", r"^d_[a-z]+$|_dims?$|^(hidden|width|channels|r|in_chans|num_features)$"
              r"|(^|_)(experts|filters)$|(^|_)(in|out|num|base)_channels$"),
    ("computes", r"(^|_)(norm|layernorm|batchnorm|rmsnorm|ln)(_|$)|^do_stable|_bias$|^bias$"),
    ("computes", r"(^|_)(pos|position|positional)_(emb|enc|type)|learned_pos$|(^|_)(rel|relative)_(pos|att)"),
    ("computes", r"scale_(emb|attn)|(emb\w*|logits?|attn|attention|residual|routed)_(scal|multiplier)"),
    ("computes", r"sliding_window|experts_per_tok|cross_(self_)?attention|parallel_(residual|attn)"),
    ("computes", r"^(is_decoder|layer_types|feed_forward_proj|pooling|pooling_type|global_pool|clip_qkv)$"),
    ("computes", r"_stride$|(^|_)(strides|dilations?|att(entio)?n_type|adaptive_input|softmax_cutoff)$"),
    ("computes", r"^(lora_alpha|alpha_pattern|use_rslora|use_dora|target_modules|fan_in_fan_out)$"),
    ("family", r"^(model|arch|architecture|backbone|encoder|decoder|cell|rnn|caption_model|model_name)$"),
    ("family", r"(^|_)(model|rnn|cell|encoder|decoder|backbone|block|peft)_(type|arch)$"),
    ("size", r"(^|_)(sizes?|width|units|channels|features|rank)$|^(n|num)_"),
)  # fmt: skip
# Training words that are part of the model in these phrases.
_PHRASES = {"batch_norm": "batchnorm", "parallel_residual": "", "parallel_attn": ""}
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+(?![a-z])")

# Words of a setting, and the parts of tensor names that come or go with it.
TENSORS_OF = {
    **dict.fromkeys(("tie", "tied", "untie", "share"), r"head|output|embed|decoder|proj|generator"),
    **dict.fromkeys(("norm", "normalize", "layernorm", "batchnorm", "ln"), r"norm|ln|bn"),
    **dict.fromkeys(("pos", "position", "positional", "rope", "rotary", "alibi"), r"pos|wpe|distance|rotary"),
    **dict.fromkeys(("bidirectional", "bidir", "brnn"), r"_reverse"),
    **dict.fromkeys(("activation", "feed"), r"\.wi|gate|act"),
    "bias": r"bias$",
    "cross": r"cross|encoder_attn",
    "experts": r"expert|gate|router",
    "adaptive": r"adaptive|embed|output",
    "modules": r"lora_",
    "dora": r"magnitude",
}


class Name(NamedTuple):
    """A setting's place, without what differs from one author to the next."""

    # The tables that tell it from a namesake: `encoder` in `model.encoder.num_layers`.
    scope: tuple[str, ...]
    word: str
    # "model", "run" or "foreign": what its table is about.
    about: str


def spelled(text: str) -> str:
    return "_".join(_WORD.findall(text)).lower()


def name_of(path: Sequence[str]) -> Name:
    parts = [word for part in path for piece in part.split(".") if (word := spelled(piece))] or [""]
    if len(parts) > 1 and parts[-1] in _SELECTORS:
        parts.pop()
    tables = [word for part in parts[:-1] for word in part.split("_")]
    scope = tuple(word for word in tables if word not in _CONTAINERS and word not in _RUN_TABLES)
    if not _FOREIGN_TABLES.isdisjoint(tables):
        return Name(scope, parts[-1], "foreign")
    innermost = next((word for word in reversed(tables) if word in _RUN_TABLES or word == "model"), "model")
    return Name(scope, parts[-1], "model" if innermost == "model" else "run")


def canonical(word: str) -> str:
    """`encoder_attention_heads` and `encoder_nhead` give the same."""
    parts = word.split("_")
    for start in range(len(parts)):
        ending = "_".join(parts[start:])
        if ending in _ALIASES and (start == 0 or ending != "dim"):
            return "_".join([*parts[:start], _ALIASES[ending]])
    return word


def kind_of(name: Name) -> SettingKind:
    plain = name.word
    for phrase, replacement in _PHRASES.items():
        plain = plain.replace(phrase, replacement)
    if name.about == "foreign" or not _TRAINING.isdisjoint(plain.split("_")) or _TRAINING_NAME.search(plain):
        return "training"
    if name.about == "run" and name.word not in _ALIASES:
        return "training"
    word = canonical(name.word)
    if {"rope", "rotary"} & set(name.scope):
        return "positions" if "max_position" in word else "computes"
    return next((kind for kind, pattern in _KINDS if re.search(pattern, word)), "unknown")
