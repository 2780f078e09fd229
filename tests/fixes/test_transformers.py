"""`from_pretrained` opens the fixed folder with nothing missing, and computes the same."""

import os

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models

from tests.fixes.proofs import GROWN, OLD, assert_follows, fixed, load, offered, paste
from tests.support import ask

SIZES = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2, "num_hidden_layers": 2}


def save_tokenizer(folder, tokens):
    backend = Tokenizer(models.WordLevel({token: index for index, token in enumerate(tokens)}, "<unk>"))
    named = {"pad_token": "<pad>" if "<pad>" in tokens else None, "unk_token": "<unk>", "eos_token": "w30"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **named).save_pretrained(folder)
    return folder


def opened(auto, folder):
    model, info = auto.from_pretrained(folder, output_loading_info=True)
    assert not any(info[kind] for kind in ("missing_keys", "unexpected_keys", "mismatched_keys")), info
    return model


def bert(labels, **sizes):
    return transformers.BertConfig(vocab_size=37, id2label=dict(enumerate(labels)), **SIZES | sizes)


@pytest.mark.parametrize(("tied", "shard"), [(True, "1GB"), (False, "2KB")])
def test_a_model_folder_follows_a_new_tokenizer(tied, shard):
    ids = {"pad_token_id": 0, "eos_token_id": OLD.index("w30"), "bos_token_id": None}
    config = transformers.LlamaConfig(vocab_size=len(OLD), tie_word_embeddings=tied, **ids, **SIZES)
    old = transformers.LlamaForCausalLM(config).eval()
    old.save_pretrained(save_tokenizer("model", OLD), max_shard_size=shard)
    out = paste(
        offered(
            ask("diff", "model/model.safetensors" if tied else "model", save_tokenizer("tokenizer", GROWN)),
            "fix",
        )
    )

    new = opened(transformers.AutoModelForCausalLM, out)
    was, now = (torch.tensor([side.index(token) for token in OLD[4:]]) for side in (OLD, GROWN))
    assert torch.allclose(old(was[None]).logits[..., was], new(now[None]).logits[..., now], atol=1e-5)
    assert len(transformers.AutoTokenizer.from_pretrained(out)) == new.config.vocab_size == len(GROWN)
    assert new.config.eos_token_id == new.generation_config.eos_token_id == GROWN.index("w30")
    assert sorted(os.listdir(out)) == sorted(os.listdir("model"))
    assert "nothing needs to change" in str(fixed(out, "tokenizer", out="again"))


def test_a_smaller_tokenizer_with_a_pad_token_gives_a_smaller_table_outside_the_cache():
    cached, smaller = "hub/models--org--tiny-lm/snapshots/0a1b", ["w30", "<unk>", "w3", "<pad>"]
    config = transformers.GPT2Config(
        vocab_size=36, n_embd=8, n_head=2, n_layer=1, bos_token_id=None, eos_token_id=31
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(save_tokenizer(cached, OLD[1:]))
    fix = offered(ask("diff", cached, save_tokenizer("tokenizer", smaller)), "fix")

    assert "33 rows dropped" in fix["title"] and paste(fix) == "tiny-lm.fitted"
    new = opened(transformers.AutoModelForCausalLM, "tiny-lm.fitted").config
    assert (new.vocab_size, new.pad_token_id, new.eos_token_id) == (4, 3, 0)


def test_a_head_follows_its_labels():
    old = transformers.BertForSequenceClassification(bert("abc")).eval()
    old.save_pretrained("model")
    bert("cadb", architectures=old.config.architectures).save_pretrained("new")
    fixed("model", "new", out="out")

    new, ids = opened(transformers.AutoModelForSequenceClassification, "out"), torch.arange(9)[None]
    assert new.config.label2id == {"c": 0, "a": 1, "d": 2, "b": 3}
    assert torch.allclose(old(ids).logits, new(ids).logits[:, [1, 3, 0]], atol=1e-6)


def test_a_head_that_grows_by_position_keeps_the_names_of_its_labels():
    transformers.BertForSequenceClassification(bert("ab")).save_pretrained("model")
    np.save("labels.npy", np.array([0, 1, 2]))
    out = paste(offered(ask("vocab", "labels.npy", "--checkpoint", "model"), "fix"))
    assert transformers.AutoConfig.from_pretrained(out).id2label == {0: "a", 1: "b", 2: "LABEL_2"}


def test_the_rows_of_labels_without_names_count_as_untrained():
    transformers.BertForSequenceClassification(bert("ab")).save_pretrained("model")
    finding = ask("diff", "model", "model", "--arg", "num_labels=3").only("vocab-size")
    assert "2 rows dropped, 3 rows start untrained" in finding["fixes"][0]["title"]
    assert "0 new" not in finding["effect"]


def test_the_config_describes_the_layers_and_the_head_that_the_copy_has():
    old = transformers.BertForMaskedLM(bert("ab"))
    old.save_pretrained("model")
    bert("xyz", num_hidden_layers=1).save_pretrained("new")
    out = paste(offered(ask("diff", "model", "new", "--class", "AutoModelForTokenClassification"), "fix"))

    new = transformers.AutoModelForTokenClassification.from_pretrained(out, output_loading_info=True)
    assert not new[1]["missing_keys"] and not new[1]["mismatched_keys"]
    assert (new[0].config.num_hidden_layers, new[0].config.id2label) == (1, dict(enumerate("xyz")))
    assert new[0].config.architectures == ["BertForTokenClassification"]


def test_a_trainer_checkpoint_resumes_with_a_larger_tokenizer():
    def train(model, steps, **options):
        arguments = transformers.TrainingArguments(
            "run", max_steps=steps, save_steps=2, use_cpu=True, optim="adamw_torch"
        )
        examples = [{"input_ids": torch.arange(2, 37), "labels": torch.arange(2, 37)}] * 8
        return transformers.Trainer(model, arguments, train_dataset=examples).train(**options).global_step

    ids = {"pad_token_id": 0, "eos_token_id": None, "bos_token_id": None}
    train(transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(OLD), **ids, **SIZES)), 3)
    fixed(save_tokenizer("run/checkpoint-2", OLD), save_tokenizer("tokenizer", GROWN), "--resume", out="out")

    was, now = (
        load(f"{folder}/optimizer.pt")["state"][0]["exp_avg"] for folder in ("run/checkpoint-2", "out")
    )
    assert_follows(was, now)
    assert train(opened(transformers.AutoModelForCausalLM, "out"), 3, resume_from_checkpoint="out") == 3
