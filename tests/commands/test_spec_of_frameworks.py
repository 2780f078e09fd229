"""A spec frozen from a framework's model judges as the framework's own loader does."""

import shutil
from pathlib import Path

import pytest
import torch
import transformers

from tests.models import copy_fixtures, words, write
from tests.support import ask

SIZES = {"vocab_size": 40, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
LABELS = {0: "bad", 1: "fine", 2: "good"}


def bert(folder, kind="BertForSequenceClassification", tokens=None, **changes):
    config = transformers.BertConfig(**SIZES | {"intermediate_size": 12, "id2label": LABELS} | changes)
    getattr(transformers, kind)(config).save_pretrained(folder)
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    write(f"{folder}/vocab.txt", "\n".join(specials + (tokens or words(30))))
    return folder


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    folder = bert(tmp_path_factory.mktemp("spec") / "new")
    ask("spec", folder, "-o", folder.parent / "model.yaml").assert_clean()
    return folder.parent / "model.yaml"


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        ({}, []),
        ({"kind": "BertModel"}, ["missing-keys"]),
        ({"kind": "BertForPreTraining"}, ["missing-keys"]),
        ({"num_attention_heads": 4}, ["setting-changed"]),
        ({"id2label": dict(enumerate(reversed(LABELS.values())))}, ["vocab-order"]),
        ({"tokens": words(30)[::-1]}, ["vocab-order"]),
    ],
    ids=["same", "no prefix", "other head", "heads", "labels", "tokens"],
)
def test_a_transformers_spec_forgives_and_finds_what_from_pretrained_does(frozen, changes, rules):
    assert ask("diff", bert("old", **changes), frozen).rules == rules
    if "kind" in changes:
        _, info = transformers.BertForSequenceClassification.from_pretrained("old", output_loading_info=True)
        assert set(ask("diff", "old", frozen).alarms[0]["keys"]) == set(info["missing_keys"])
        ask("diff", "old", frozen, "--allow", "classifier.*").assert_clean()


def test_a_transformers_spec_has_the_layout_on_disk():
    config = transformers.MixtralConfig(
        **SIZES, intermediate_size=12, num_key_value_heads=2, tie_word_embeddings=True
    )
    transformers.MixtralForCausalLM(config).save_pretrained("old")
    ask("spec", "old/config.json", "-o", "model.yaml").assert_clean()
    assert "layers.{0..1}.block_sparse_moe.experts.{0..7}.w1.weight" in Path("model.yaml").read_text()
    ask("diff", "old", "model.yaml").assert_clean()


def test_a_class_is_frozen_with_its_lazy_layers():
    write(
        "net.py",
        "from torch import nn\ndef net(n): return nn.Sequential(nn.Linear(2, n), nn.LazyLinear(3))\n",
    )
    ask("spec", "net.py:net", "--arg", "n=5", "-o", "model.yaml").assert_clean()
    for width, rules in ((5, []), (6, ["shape-mismatch"])):
        torch.save(
            torch.nn.Sequential(torch.nn.Linear(2, width), torch.nn.Linear(width, 3)).state_dict(), "m.pt"
        )
        assert ask("diff", "m.pt", "model.yaml").rules == rules


def test_a_fairseq_spec_follows_its_dictionaries(fairseq_python):
    copy_fixtures()
    shutil.copytree("old-bin", "live")
    sizes = "layers 2", "embed-dim 8", "ffn-embed-dim 16", "attention-heads 2"
    flags = " ".join(f"--{side}-{size}" for side in ("encoder", "decoder") for size in sizes).split()
    ask(
        "spec", "live", "-o", "model.yaml", "--python", fairseq_python, "--", "--arch", "transformer", *flags
    ).assert_clean()
    ask("diff", "old.pt", "model.yaml").assert_clean()
    shutil.copy("data-bin/dict.en.txt", "live")
    assert ask("diff", "old.pt", "model.yaml").only("vocab-size")["data"]["target"] == 112
