"""What a setting decides, told from its name, and the other names that people give it.

Only an exact name is known. The words of any other give a guess, which needs evidence before it is believed.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from ckptcheck.config.harmless_names import HARMLESS, TABLES_BESIDE_THE_MODEL, TABLES_OF_THE_RUN
from ckptcheck.records.settings import HIDDEN_SIZE_NAMES, SettingKind


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Tables that only group settings, so that `model.init_args.depth` is `depth`.
_CONTAINERS = _words(
    "model models module net network arch architecture config cfg conf args arguments init kwargs params "
    "parameters hparams hyper hyperparameters hyperparams opt opts options settings infos"
)
# Tables about the run, in which a well-known name still describes the model.
_RUN_TABLES = _words("data dataset datamodule task train training trainer experiment run common general")
# A table with one of these words in its name is the model's own.
_MODEL_TABLES = _words("model models net network arch architecture backbone encoder decoder")
# Keys that name the files which a config adds to, relative to it.
INHERITS = ("_BASE_", "_base_")
# Entries that say which class their table builds.
_SELECTORS = _words("target type name class_path class cls value")

# What may stand before an exact name: the part that it applies to, or the form of a switch.
_PART = re.compile(r"(encoder|decoder|enc|dec|src|tgt|source|target|text|vision|audio)_")
_SWITCH = re.compile(r"(no|use|enable|disable)_")
# Harmless in a run. In a model `rank` is a matrix's, `steps` a sampler's, and `clip` a bound.
_OTHERWISE_IN_A_MODEL = _words(
    "rank steps num_steps n_steps iters n_iters num_iters iterations num_iterations clip clip_value max_norm "
    "out output split shuffle schedule betas nodes num_nodes name exp log half backend strategy config cfg"
)

# Other spellings of the commonest settings. The first of each row stands for it.
_SPELLINGS = (
    " ".join(HIDDEN_SIZE_NAMES) + " dmodel n_embed model_dim dim_model model_size hidden_dim dim nhid",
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
# Each spelling of `num_classes`, and looser ones, which are a count only where a whole number stands.
NUMBER_OF = r"(n|nb|num|number_of)_?"
CLASS_COUNT = rf"{NUMBER_OF}(class(es)?|cls|labels?|tags)|(class(es)?|labels?)_?(num|count)|classes"

# Exact names, each standing for its other spellings too.
_KNOWN_NAMES: dict[SettingKind, str] = {
    "vocabulary": "vocab_size type_vocab_size padded_vocab_size",
    "labels": "num_classes nb_classes",
    "positions": "max_positions max_source_positions max_target_positions block_size n_ctx context_length "
    "seq_len seq_length max_len max_length max_seq_len max_seq_length tokens_per_sample bptt",
    "layers": "num_layers depths num_encoder_layers num_decoder_layers",
    "width": "hidden_size hidden_sizes embed_dim out_embed_dim input_dim output_dim ffn_dim head_dim d_kv "
    "mlp_ratio moe_intermediate_size projection_dim latent_dim rnn_size input_encoding_size att_hid_size "
    "att_feat_size fc_feat_size word_vec_size width patch_size in_chans in_channels num_channels "
    "num_mel_bins num_experts num_local_experts n_routed_experts r lora_r lora_rank kv_lora_rank q_lora_rank "
    "network_dim ngf",
    "computes": "num_heads num_kv_heads activation rope_theta norm_first norm_eps tie_weights bidirectional "
    "brnn share_all_embeddings share_decoder_input_output_embed share_input_output_embed scale_embedding "
    "layernorm_embedding learned_pos token_positional_embeddings adaptive_input adaptive_softmax_cutoff "
    "do_stable_layer_norm use_parallel_residual num_experts_per_tok lora_alpha use_rslora use_dora "
    "target_modules network_alpha",
    "family": "model arch architecture backbone net network encoder decoder cell rnn caption_model "
    "model_name model_type rnn_type cell_type encoder_type decoder_type peft_type",
}
_KNOWN = {name: kind for kind, names in _KNOWN_NAMES.items() for name in names.split()}

# Guesses. The first that matches decides.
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
    ("computes", r"^(alpha_pattern|fan_in_fan_out)$"),
    ("family", r"(^|_)(model|rnn|cell|encoder|decoder|backbone|block|peft)_(type|arch)$"),
    ("size", r"(^|_)(sizes?|width|units|channels|features|rank)$|^(n|num)_"),
)  # fmt: skip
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
    # What its table is about; "any" where it stands in none that says.
    about: Literal["model", "run", "foreign", "any"]


@lru_cache(maxsize=4096)
def spelled(text: str) -> str:
    return "_".join(_WORD.findall(text)).lower()


def name_of(path: Sequence[str]) -> Name:
    parts = [word for part in path for piece in part.split(".") if (word := spelled(piece))] or [""]
    if len(parts) > 1 and parts[-1] in _SELECTORS:
        parts.pop()
    tables = [word for part in parts[:-1] for word in part.split("_")]
    scope = tuple(word for word in tables if word not in _CONTAINERS and word not in _RUN_TABLES)
    about: Literal["model", "run", "any"] = "any"
    for table in parts[:-1]:
        if table in TABLES_BESIDE_THE_MODEL or (table in TABLES_OF_THE_RUN and about != "model"):
            return Name(scope, parts[-1], "foreign")
        if not _MODEL_TABLES.isdisjoint(table.split("_")):
            about = "model"
        elif table in _RUN_TABLES and about != "model":
            about = "run"
    return Name(scope, parts[-1], about)


def canonical(word: str) -> str:
    """`encoder_attention_heads` and `encoder_nhead` give the same."""
    parts = word.split("_")
    for start in range(len(parts)):
        ending = "_".join(parts[start:])
        if ending in _ALIASES and (start == 0 or ending != "dim"):
            return "_".join([*parts[:start], _ALIASES[ending]])
    return word


@lru_cache(maxsize=4096)
def known_kind(name: Name) -> SettingKind | None:
    """None unless the name is exactly one that is known."""
    if name.about == "foreign":
        return "training"
    for word in _bare_forms(name.word):
        # In a table about the run, `width` may be an image's.
        if (kind := _KNOWN.get(_ALIASES.get(word, word))) and (name.about != "run" or word in _ALIASES):
            return kind
        if word in HARMLESS and not (name.about == "model" and word in _OTHERWISE_IN_A_MODEL):
            return "training"
    return None


def _bare_forms(word: str) -> Iterator[str]:
    yield word
    for prefix in (_SWITCH, _PART):
        if found := prefix.match(word):
            word = word[found.end() :]
            if word not in _OTHERWISE_IN_A_MODEL or prefix is _SWITCH:
                yield word


def kind_of(name: Name) -> SettingKind:
    """The known kind, or else a guess. No guess is "training"."""
    if known := known_kind(name):
        return known
    if name.about == "run":
        return "unknown"
    word = canonical(name.word)
    if {"rope", "rotary"} & set(name.scope):
        return "computes"
    return next((kind for kind, pattern in _KINDS if re.search(pattern, word)), "unknown")
