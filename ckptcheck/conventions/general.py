"""What holds for any PyTorch code. A subclass overrides what it knows better."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ckptcheck.conventions.embedding_names import guess_embeddings
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Fix
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.settings import leaves
from ckptcheck.records.vocabulary import Embedding, Pairing, PositionLimit, Vocabulary

# Name parts that wrappers add, and who adds them.
WRAPPERS = {
    "module": "DataParallel or DistributedDataParallel",
    "_orig_mod": "torch.compile",
    "_fsdp_wrapped_module": "FSDP",
    "_checkpoint_wrapped_module": "activation checkpointing",
    "_forward_module": "Lightning's wrapper",
}
# Old endings that parametrized weight norm accepts in place of its own.
WEIGHT_NORM_ENDINGS = {
    "weight_g": "parametrizations.weight.original0",
    "weight_v": "parametrizations.weight.original1",
}
# The parts from which weight norm, spectral norm and pruning compute a weight. None of them is that weight.
WEIGHT_PART = re.compile(r"(^|\.)(weight_(g|v|u|orig|mask)|parametrizations\.\w+\.(original\d?|\d+\._[uv]))$")
# In the name of a tensor that any kind of adapter adds to a model.
ADAPTER_TENSOR = re.compile(r"lora_|adapter|prompt_e")
# Other spellings of a parameter's own name.
LEAF_SPELLINGS = {"gamma": "weight", "beta": "bias"}
# Adaptive softmax, which cuts a vocabulary's rows into bands of different widths.
BANDED_OUTPUT = re.compile(r"adaptive_softmax\.|(^|\.)(tail\.\d+\.\d+|crit\.out_layers\.\d+)\.weight$")
# The settings that decide a run's vocabularies.
TASK_SETTINGS = (
    *("task", "source_lang", "target_lang", "langs", "lang_pairs", "lang_tok_style"),
    *("encoder_langtok", "decoder_langtok", "add_lang_token"),
)
_SIZE_SETTING = re.compile(
    r"dim|size|width|hidden|channels|units|features|classes|labels|^d_|^n_?emb|positions"
)
_NOT_SIZE_SETTING = re.compile(r"batch|world|bucket|buffer|beam|step|window|gather|pool|group")

_VOCABULARY_SETTING = re.compile(
    r"vocab|dict|tokenizer|word_?map|input_json|^data(_?(dir|path|bin|folder))?$"
)


def is_size_setting(name: str) -> bool:
    return bool(_SIZE_SETTING.search(name)) and not _NOT_SIZE_SETTING.search(name)


class Conventions:
    """The conventions that apply to one checkpoint."""

    name = "PyTorch"
    # Whether a model may have more rows than its vocabulary has tokens.
    allows_padding = False

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint

    @property
    def knows_added_rows(self) -> bool:
        """Whether `at_run_time` is sure to give the exact number of rows."""
        return False

    def embeddings(self) -> list[Embedding]:
        return guess_embeddings(self.checkpoint.tensors)

    def at_run_time(
        self, vocabularies: Sequence[Vocabulary], settings: Mapping[str, Any] | None = None
    ) -> list[Vocabulary]:
        """With the roles and added tokens that a run gives them. `settings` override the saved ones."""
        return list(vocabularies)

    def flags_for_vocabularies(self, settings: Mapping[str, Any]) -> tuple[str, ...]:
        """The flags of a run with these settings that `at_run_time` goes by, as `diff` takes them."""
        return ()

    def vocabulary_paths(self) -> Iterator[str]:
        """Where the saved settings say that the vocabularies were."""
        for path, value in leaves(self.checkpoint.settings):
            if _VOCABULARY_SETTING.search(path[-1].lower()):
                values = value if isinstance(value, list) else [value]
                yield from (text for text in values[:8] if isinstance(text, str) and text)

    def position_limit(self, role: str) -> PositionLimit | None:
        """None where nothing limits the length of that side's sequences, or the limit is not known."""
        tables = [e for e in self.embeddings() if e.role == "positions"] if role in WORD_ROLES else []
        # A `pos_embedding` may as well hold parts of speech.
        names = [name for table in tables for name in table.axes if re.search("position|wpe", name)]
        return (
            PositionLimit(tables[0].rows, names[0], is_certain=False) if len(tables) == 1 and names else None
        )

    def trained_length(self) -> PositionLimit | None:
        """For a model that has no limit, the length that its settings say it was made for."""
        return None

    @property
    def generates(self) -> bool:
        """Whether the model writes text, and so must learn an end token."""
        return False

    @property
    def labels_follow_inputs(self) -> bool:
        """Whether its loss needs one label for each input token."""
        return False

    @property
    def types_are_tokens(self) -> bool:
        """Whether the model looks segment ids up in its word embedding."""
        return False

    def special_ids(self) -> dict[str, int]:
        """The ids that the saved settings give to pad, bos, eos and so on."""
        return {}

    @property
    def counts_positions_from_pad(self) -> bool:
        return False

    def needs_row_for(self, purpose: str) -> bool:
        """Whether the model fails when that special id has no row, even if no data holds it."""
        return False

    def supplies(self, name: str) -> bool:
        """Whether the module fills in this tensor when the checkpoint lacks it."""
        module, _, leaf = name.rpartition(".")
        return leaf == "num_batches_tracked" and (self.checkpoint.versions or {}).get(module, 0) < 2

    def shadowing_checkpoints(self) -> Iterator[Fact]:
        """Files beside the checkpoint that a run in its folder would restore instead."""
        return iter(())

    def reuse_advice(self, pairing: Pairing, pairings: Sequence[Pairing]) -> tuple[Fix, ...]:
        """How to go on with the checkpoint as it is, when a vocabulary has changed."""
        if pairing.old is not None:
            return (
                Fix(f"Keep the old vocabulary: build the model and encode the data with {pairing.old.path}"),
            )
        return (
            Fix("Encode the data with the checkpoint's own vocabulary, which was not found"),
            Fix("Or train the first stage again with the new vocabulary"),
        )
