"""Tokens, ids and special ids are those that the real libraries give."""

import base64
import json
import random
from pathlib import Path

import gguf
import numpy as np
import peft
import pytest
import sentencepiece
import tokenizers
import transformers
from tiktoken.load import load_tiktoken_bpe
from tokenizers import models, trainers

from ckptcheck.formats.vocabularies import read_vocabularies
from ckptcheck.records.source import Source
from tests.models import words, write
from tests.support import ask

_random = random.Random(0)
TEXT = [" ".join("".join(_random.choices("abcdefgh", k=4)) for _ in range(9)) for _ in range(60)]
SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


def ours(path):
    (vocabulary,) = read_vocabularies(Source(path))
    return vocabulary


def assert_as_transformers_reads(folder):
    real, vocabulary = transformers.AutoTokenizer.from_pretrained(folder), ours(folder)
    assert vocabulary.ids == real.get_vocab()
    assert vocabulary.size == max(real.get_vocab().values()) + 1
    for purpose in ("pad", "bos", "eos", "unk", "mask"):
        assert vocabulary.specials.get(purpose) == getattr(real, f"{purpose}_token_id"), purpose


def trained(kind):
    tokenizer = tokenizers.Tokenizer(getattr(models, kind)())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = getattr(trainers, f"{kind}Trainer".replace("BPE", "Bpe"))
    tokenizer.train_from_iterator(TEXT, trainer(vocab_size=60, special_tokens=SPECIALS, show_progress=False))
    return tokenizer


def configure(folder, name, **settings):
    write(f"{folder}/tokenizer_config.json", json.dumps({"tokenizer_class": f"{name}Tokenizer", **settings}))


@pytest.mark.parametrize("kind", ["BPE", "WordPiece", "Unigram", "WordLevel"])
def test_a_tokenizer_json_with_added_tokens(kind):
    real = transformers.PreTrainedTokenizerFast(tokenizer_object=trained(kind), unk_token="[UNK]")
    real.add_tokens(["fresh", "a"])
    real.add_special_tokens({"pad_token": "<pad>", "eos_token": "[SEP]"})
    real.save_pretrained("saved")
    assert_as_transformers_reads("saved")


def test_an_added_token_gets_the_next_id_whatever_the_file_says():
    tokenizer = trained("BPE")
    tokenizer.add_tokens(["fresh"])
    document = json.loads(tokenizer.to_str())
    document["added_tokens"][-1]["id"] = 400
    write("tokenizer.json", json.dumps(document))
    assert ours("tokenizer.json").ids == tokenizers.Tokenizer.from_file("tokenizer.json").get_vocab()


@pytest.mark.parametrize("tokens", [[*SPECIALS, "a", "", "b  "], [*SPECIALS[:4], "a"]])
def test_a_vocab_txt_with_the_files_beside_it(tokens):
    write("saved/vocab.txt", "".join(f"{token}\n" for token in tokens))
    configure("saved", "Bert")
    assert_as_transformers_reads("saved")
    write("saved/added_tokens.json", json.dumps({"fresh": len(tokens)}))
    assert_as_transformers_reads("saved")


@pytest.mark.parametrize("name", ["GPT2", "Roberta"])
def test_a_vocab_json_with_merges(name):
    configure("saved", name)
    trained("BPE").model.save("saved")
    assert_as_transformers_reads("saved")


def train_pieces(path, **options):
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXT), model_writer=file, vocab_size=40, minloglevel=2, **options
        )


def test_a_sentencepiece_model_alone():
    train_pieces("pieces.model")
    real, vocabulary = sentencepiece.SentencePieceProcessor("pieces.model"), ours("pieces.model")
    assert vocabulary.ids == {real.id_to_piece(index): index for index in range(40)}
    assert vocabulary.specials == {"unk": 0, "bos": 1, "eos": 2}


@pytest.mark.parametrize(
    ("name", "file", "options"),
    [
        ("Llama", "tokenizer.model", {"model_type": "bpe"}),
        ("T5", "spiece.model", {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}),
        ("XLMRoberta", "sentencepiece.bpe.model", {}),
    ],
)
def test_what_each_class_makes_of_a_sentencepiece_model(name, file, options):
    train_pieces(f"saved/{file}", **options)
    configure("saved", name)
    assert_as_transformers_reads("saved")


def test_a_tiktoken_file(monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    pieces = [*(bytes([byte]) for byte in range(256)), b" the", "é".encode()]
    write("ranks.tiktoken", "".join(f"{base64.b64encode(p).decode()} {n}\n" for n, p in enumerate(pieces)))
    real, vocabulary = load_tiktoken_bpe("ranks.tiktoken"), ours("ranks.tiktoken")
    assert sorted(vocabulary.ids.values()) == sorted(real.values())
    spell = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    assert all(vocabulary.ids[spell(text)[0][0]] == real[text.encode()] for text in (" the", "é", "\n"))


def save_tokenizer(folder, tokens, added=(), **specials):
    model = models.WordLevel({token: index for index, token in enumerate(tokens)}, "w0")
    real = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(model), **specials)
    real.add_tokens(list(added))
    real.save_pretrained(folder)
    return folder


def save_llama(folder="model", rows=32, **settings):
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=rows, **SIZES, **settings))
    model.save_pretrained(folder)
    return model


def test_a_gguf_holds_its_own_vocabulary():
    writer = gguf.GGUFWriter("model.gguf", "llama")
    writer.add_token_list([*words(30), "[PAD30]", "[PAD31]"])
    writer.add_eos_token_id(2)
    writer.add_tensor("token_embd.weight", np.zeros((32, 4), "float32"))
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    assert (ours("model.gguf").size, ours("model.gguf").specials) == (30, {"eos": 2})
    ask("vocab", "model.gguf", "--checkpoint", "model.gguf").assert_clean()
    ask("diff", "model.gguf", save_tokenizer("same", words(30))).assert_clean()
    ask("diff", "model.gguf", save_tokenizer("other", words(30)[::-1])).only("vocab-order")
    save_llama()
    ask("diff", "model", "other", "--old-vocab", "model.gguf").only("vocab-order")


def test_two_tokenizers_side_by_side_show_what_changed():
    old = save_tokenizer("old", words(9))
    ask("vocab", old, save_tokenizer("grown", words(9), ["fresh"])).assert_clean()
    new = save_tokenizer("new", ["w0", "w2", "w1", *words(5, 3), "x", "y"])
    finding = ask("vocab", old, new).only("vocab-order")
    assert (finding["severity"], finding["data"]) == ("warning", {"moved": 2, "added": 2, "removed": 1})
    assert ask("vocab", new, "--old-vocab", old).only("vocab-order")["severity"] == "error"


def test_a_pad_id_past_the_embedding_is_an_error_where_the_model_cannot_be_built():
    save_llama()
    config = json.loads(Path("model/config.json").read_text())
    write("model/config.json", json.dumps({**config, "pad_token_id": 32}))
    with pytest.raises((AssertionError, ValueError)):
        transformers.AutoModelForCausalLM.from_pretrained("model")
    assert ask("vocab", save_tokenizer("model", words(30)), "--checkpoint", "model").status == 1
    np.save("ids.npy", [1, 2])
    ask("vocab", "ids.npy", "--checkpoint", "model").only("special-token")


def test_an_end_token_that_generation_does_not_stop_at_is_a_warning():
    save_llama(eos_token_id=2)
    save_tokenizer("model", words(30), eos_token="w7")
    assert ask("vocab", "model", "--checkpoint", "model").only("special-token")["data"]["target"] == 7
    write("model/generation_config.json", '{"eos_token_id": [2, 7]}')
    ask("vocab", "model", "--checkpoint", "model").assert_clean()


def test_padding_with_the_end_token_is_noted_because_the_collator_masks_it():
    real = transformers.AutoTokenizer.from_pretrained(
        save_tokenizer("t", words(9), eos_token="w2", pad_token="w2")
    )
    assert transformers.DataCollatorForLanguageModeling(real, mlm=False)([[5, 2]])["labels"][0, -1] == -100
    assert [(f["rule"], f["severity"]) for f in ask("vocab", "t")["findings"]] == [("special-token", "note")]


def test_a_model_that_was_published_without_its_mask_row_is_healthy():
    save_llama()
    ask(
        "vocab", save_tokenizer("model", words(32), mask_token="<mask>"), "--checkpoint", "model"
    ).assert_clean()
    ask("vocab", save_tokenizer("mine", words(32), mask_token="<mask>"), "--checkpoint", "model").only(
        "vocab-size"
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("has_base", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"modules_to_save": ["lm_head"]},
        {"modules_to_save": ["embed_tokens"]},
        {"trainable_token_indices": [32]},
        {"target_modules": ["q_proj", "embed_tokens"]},
    ],
)
def test_an_added_token_is_noted_where_the_adapter_does_not_train_it(options, has_base):
    save_llama("base")
    model = transformers.AutoModelForCausalLM.from_pretrained("base")
    model.resize_token_embeddings(33, mean_resizing=False)
    model = peft.get_peft_model(model, peft.LoraConfig(**{"target_modules": ["q_proj"], **options}))
    model.save_pretrained(save_tokenizer("adapter", words(32), ["<tool>"]), save_embedding_layers=True)
    is_trained = any(p.requires_grad for name, p in model.named_parameters() if "embed_tokens" in name)
    if not has_base:
        Path("base").rename("gone")
    answer = ask("vocab", "adapter", "--checkpoint", "adapter")
    answer.assert_clean()
    assert any("<tool>" in note["message"] for note in answer.of("note")) != is_trained
