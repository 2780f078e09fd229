"""What transformers' tokenizer classes add to the tokens in their files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_BERT = {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"}
_ROBERTA = {"bos": "<s>", "eos": "</s>", "unk": "<unk>", "sep": "</s>", "pad": "<pad>", "cls": "<s>"}
_ROBERTA |= {"mask": "<mask>"}
_GPT2 = dict.fromkeys(("bos", "eos", "unk"), "<|endoftext|>")


class TokenizerClass(NamedTuple):
    # The special tokens that it expects, and appends where the files lack them.
    specials: Mapping[str, str]
    # The tokens that take the place of a SentencePiece model's first three.
    opening: tuple[str, ...] = ()
    sentinels: int = 0

    def arranged(self, pieces: Sequence[str], settings: Mapping[str, Any]) -> list[str]:
        """A SentencePiece model's pieces in the order of this class's ids."""
        stated = settings.get("extra_ids")
        sentinels = min(stated, 1 << 16) if self.sentinels and type(stated) is int else self.sentinels
        tokens = [*self.opening, *pieces[3:]] if self.opening else list(pieces)
        if sentinels and "<extra_id_0>" not in tokens and "▁<extra_id_0>" not in tokens:
            tokens += [f"<extra_id_{number}>" for number in reversed(range(sentinels))]
        return tokens


# By the class's name without `Tokenizer`, or the model's family, in lower case and letters and digits only.
_CLASSES = {
    **dict.fromkeys(("bert", "distilbert", "electra", "mobilebert"), TokenizerClass(_BERT)),
    **dict.fromkeys(("roberta", "bart", "longformer", "led"), TokenizerClass(_ROBERTA)),
    **dict.fromkeys(("gpt2", "gptj", "gptneo"), TokenizerClass(_GPT2)),
    "llama": TokenizerClass({"bos": "<s>", "eos": "</s>", "unk": "<unk>"}),
    "gemma": TokenizerClass(
        {"bos": "<bos>", "eos": "<eos>", "unk": "<unk>", "pad": "<pad>", "mask": "<mask>"}
    ),
    "t5": TokenizerClass({"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}, sentinels=100),
    "xlmroberta": TokenizerClass(_ROBERTA, opening=("<s>", "<pad>", "</s>", "<unk>")),
    "mpnet": TokenizerClass({**_ROBERTA, "unk": "[UNK]"}),
    "albert": TokenizerClass({"bos": "[CLS]", "eos": "[SEP]", **_BERT, "unk": "<unk>", "pad": "<pad>"}),
    "debertav2": TokenizerClass({"bos": "[CLS]", "eos": "[SEP]", **_BERT}),
}


def tokenizer_class(name: str) -> TokenizerClass | None:
    stem = name.removesuffix("Fast").removesuffix("Tokenizer")
    return _CLASSES.get("".join(filter(str.isalnum, stem)).lower())
