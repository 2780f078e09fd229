"""A tiny chat model, and rows for it."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

MARKERS = ("<s>", "</s>", "<pad>", "<|im_start|>", "<|im_end|>")
WORDS = "how do I sow the leeks and beans water them early in spring user assistant system 12 a"

_ASK = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" + _ASK
WITH_BLOCKS = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content | trim }}<|im_end|>{% endgeneration %}{{ '\\n' }}"
    "{% else %}{{ m.content | trim }}<|im_end|>\n{% endif %}{% endfor %}" + _ASK
)


@cache
def _tokenizer():
    tokenizer = Tokenizer(models.BPE())
    steps = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=330, special_tokens=list(MARKERS), initial_alphabet=alphabet)
    tokenizer.train_from_iterator([WORDS, "a  a  a  a"], trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer


def write_model(template=CHATML, end="<|im_end|>", stops=None, untrained=(), folder="model", **config):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    tokenizer = _tokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    named = {"bos_token": "<s>", "eos_token": end, "pad_token": "<pad>"}
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "TokenizersBackend", **named})
    if template:
        (folder / "chat_template.jinja").write_text(template)
    rows = config.setdefault("vocab_size", tokenizer.get_vocab_size())
    table = np.ones((rows, 4), np.float32)
    table[[MARKERS.index(token) for token in untrained]] = 1e-21
    save_file({"model.embed_tokens.weight": table}, folder / "model.safetensors")
    stated = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 4}
    stated |= {"num_attention_heads": 1}
    write_json(folder / "config.json", {**stated, "eos_token_id": MARKERS.index(end), **config})
    if stops:
        write_json(folder / "generation_config.json", {"eos_token_id": [*map(MARKERS.index, stops)]})


def write_json(path, value):
    Path(path).write_text(json.dumps(value, indent=1))


def write_rows(rows, path="chats.jsonl"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def turns(*contents, system=None):
    opening = [{"role": "system", "content": system}] if system else []
    return opening + [{"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(contents)]


def chat(*contents, system=None):
    return {"messages": turns(*contents or ("how do I sow the leeks", "water them early"), system=system)}


def trained_text(row):
    """Of an entry of a report's `shown`."""
    return [piece["text"] for piece in row["pieces"] if piece["trained"]]


def labelled(row):
    """The ids and the labels of an entry of a report's `shown`."""
    pairs = [(i, i if piece["trained"] else -100) for piece in row["pieces"] for i in piece["ids"]]
    return [index for index, _ in pairs], [label for _, label in pairs]
