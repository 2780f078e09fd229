"""Ids and loss masks equal those of real transformers and TRL."""

import json
import random
import shutil
from pathlib import Path

import datasets
import pytest
import transformers
import trl
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer, models, normalizers, trainers

import ckptcheck
from tests.chats import CHATML, WITH_BLOCKS, WORDS, labelled, turns, write_json, write_model, write_rows

ROWS = 40
PIECES = [
    *WORDS.split(),
    " ",
    " ",
    " ",
    "  ",
    "\n",
    "a  12",
    "é",
    "日本",
    "🌱",
    "<|im_end|>",
    "{{ 1 }}",
    "\u2028",
]


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(0, 14)))


def messages(rng):
    return turns(*(text(rng) for _ in range(2 * rng.randint(1, 3))), system=rng.choice([None, "be a bean"]))


def completed_chat(rng):
    *prompt, answer = messages(rng)
    return {"prompt": prompt, "completion": [answer]}


def pair(rng):
    *prompt, answer = messages(rng)
    return {"prompt": prompt, "chosen": [answer], "rejected": [{**answer, "content": text(rng)}]}


LAYOUTS = {
    "messages": lambda rng: {"messages": messages(rng)},
    "completed chat": completed_chat,
    "completed string": lambda rng: {"prompt": text(rng), "completion": text(rng)},
    "text": lambda rng: {"text": text(rng)},
}


def rows_of(make, seed):
    rng = random.Random(seed)
    return [make(rng) for _ in range(ROWS)]


def trainer(kind, rows, **settings):
    tokenizer = transformers.AutoTokenizer.from_pretrained("model")
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1, "num_hidden_layers": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes))
    config = getattr(trl, f"{kind}Config")("out", use_cpu=True, bf16=False, report_to=[], **settings)
    further = {"ref_model": type(model)(model.config)} if kind == "DPO" else {}
    data = datasets.Dataset.from_list(rows)
    return getattr(trl, f"{kind}Trainer")(
        model, args=config, train_dataset=data, processing_class=tokenizer, **further
    )


def ours(rows, **options):
    write_rows(rows)
    report = ckptcheck.vocab("chats.jsonl", "model/tokenizer.json", show=ROWS, **options).to_dict()
    return [labelled(row) for row in report["shown"]], report["data"]


def assert_as_sft(rows, limit, train_on=None, **settings):
    made = trainer("SFT", rows, max_length=limit, **settings).train_dataset
    theirs = [(row["input_ids"], row["labels"]) for row in made]
    shown, sums = ours(rows, max_length=limit, train_on=train_on)
    assert shown == theirs
    assert sums["tokens"] == sum(len(ids) for ids, _ in theirs) > 0
    assert sums["trained_tokens"] == sum(label != -100 for _, labels in theirs for label in labels)


@pytest.mark.parametrize("limit", [None, 30])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_encoded_and_cut_as_the_trainer_does(layout, limit):
    write_model(WITH_BLOCKS)
    assert_as_sft(rows_of(LAYOUTS[layout], limit or 0), limit, assistant_only_loss=layout == "messages")


def test_training_on_all_tokens_is_the_trainers_default_for_messages():
    write_model()
    assert_as_sft(rows_of(LAYOUTS["messages"], 1), 40, "all")


def test_answers_are_found_without_generation_blocks_as_with_them():
    rows = rows_of(LAYOUTS["messages"], 2)
    marked = "{% if m.role == 'assistant' %}{% generation %}TURN{% endgeneration %}{% else %}TURN{% endif %}"
    turn = "{{ m.content }}<|im_end|>\n"
    write_model(CHATML.replace(turn, marked.replace("TURN", turn)))
    theirs = trainer("SFT", rows, assistant_only_loss=True).train_dataset
    write_model(CHATML)
    assert ours(rows)[0] == [(row["input_ids"], row["labels"]) for row in theirs]


@pytest.mark.parametrize("is_implicit", [False, True])
def test_pairs_are_encoded_as_dpo_does(is_implicit):
    write_model()
    rows = [row for row in rows_of(pair, 3) if row["chosen"] != row["rejected"]]
    if is_implicit:
        rows = [{side: row["prompt"] + row[side] for side in ("chosen", "rejected")} for row in rows]
    theirs = [
        (row["prompt_ids"] + row[side], [-100] * len(row["prompt_ids"]) + row[side])
        for row in trainer("DPO", rows).train_dataset
        for side in ("chosen_ids", "rejected_ids")
    ]
    assert ours(rows)[0] == theirs


@pytest.mark.parametrize("name", ["GPT2Tokenizer", "Qwen2Tokenizer", "LlamaTokenizer", "GemmaTokenizer"])
def test_a_tokenizer_class_rebuilds_the_pipeline_as_in_transformers(name):
    write_model()
    if name in ("LlamaTokenizer", "GemmaTokenizer"):
        pieces = Tokenizer(models.BPE(byte_fallback=True, fuse_unk=True, unk_token="<unk>"))
        pieces.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        specials = ["<s>", "<unk>", "<pad>", "<mask>", "<|im_start|>", "<|im_end|>"]
        pieces.train_from_iterator(PIECES, trainers.BpeTrainer(special_tokens=specials))
        pieces.save("model/tokenizer.json")
    config = Path("model/tokenizer_config.json")
    write_json(config, {**json.loads(config.read_text()), "tokenizer_class": name})
    rows = rows_of(LAYOUTS["messages"], 4)
    tokenizer = transformers.AutoTokenizer.from_pretrained("model")
    assert type(tokenizer).__name__ == name
    theirs = [tokenizer.apply_chat_template(row["messages"])["input_ids"] for row in rows]
    assert [ids for ids, _ in ours(rows)[0]] == theirs


def test_a_published_model_is_encoded_as_the_trainer_does():
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
    try:
        folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files)
    except OSError:
        pytest.skip("needs the Hugging Face Hub")
    shutil.copytree(folder, "model")
    assert_as_sft(rows_of(LAYOUTS["messages"], 5), 70, "all")
    assert_as_sft(rows_of(completed_chat, 6), 70)
