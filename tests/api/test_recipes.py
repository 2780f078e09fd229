"""The recipes are run from the text of the manual."""

import inspect
import re

import pytest
import torch
from torch import nn

import ckptcheck
from tests.models import LanguageModel, save, words
from tests.support import ROOT

PAGE = (ROOT / "docs/python-api.md").read_text()


def run_recipe(heading, **names):
    exec(re.search(rf"## {heading}\n.*?```python\n(.*?)```", PAGE, re.S)[1], names)
    return names


@pytest.mark.parametrize("name", ["inspect", "diff", "vocab"])
def test_the_manual_lists_every_keyword(name):
    row = re.search(rf"\| `{name}\((.*)", PAGE)[1]
    assert set(re.findall(r"\w+", row)) | {"ignore", "fail_on"} == set(
        inspect.signature(getattr(ckptcheck, name)).parameters
    )


def test_the_assertion_shows_the_cause():
    save("released/model.pt", LanguageModel())
    test = run_recipe("Reports", ckptcheck=ckptcheck, build_model=lambda: LanguageModel(vocab=50))
    with pytest.raises(AssertionError):
        test["test_the_released_weights_still_load"]()
    with pytest.raises(AssertionError, match="vocab-size: the checkpoint has rows for 37"):
        assert ckptcheck.diff("released/model.pt", LanguageModel(vocab=50))


def fit_with_lightning(word):
    import lightning

    class Tagger(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(9, 4), nn.Linear(4, 3)

        def training_step(self, batch, index):
            return self.head(self.embed(batch)).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.head.parameters())

    loader = torch.utils.data.DataLoader(torch.tensor([1, word]))
    return run_recipe("A Lightning callback", model=Tagger(), loader=loader)["trainer"]


@pytest.mark.filterwarnings("ignore:::lightning")
def test_the_lightning_callback():
    with pytest.raises(ckptcheck.CheckFailed, match=r"stage1\.pt does not exist"):
        fit_with_lightning(8)
    old = nn.ModuleDict({"embed": nn.Embedding(9, 4), "head": nn.Linear(4, 7)})
    save("stage1.pt", nn.DataParallel(old))
    trainer = fit_with_lightning(8)
    assert trainer.global_step == 2 and torch.equal(trainer.model.embed.weight, old.embed.weight)
    with pytest.raises(ckptcheck.IdOutOfRange, match="embed has 9 rows"):
        fit_with_lightning(9)


def train_with_the_trainer(rows=16, label=1, rate=1e-3):
    import transformers

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words(7)]
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    return run_recipe(
        "A Trainer callback",
        model=transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=rows, **sizes)),
        tokenizer=transformers.BertTokenizer(vocab={token: at for at, token in enumerate(tokens)}),
        arguments=transformers.TrainingArguments("out", max_steps=2, learning_rate=rate, use_cpu=True),
        rows=[{"input_ids": [2, 5, 3], "labels": label}] * 4,
    )["trainer"]


def test_the_trainer_callback():
    assert train_with_the_trainer().state.global_step == 2
    for changes, rule in (
        ({"rows": 10}, "vocab-size"),
        ({"label": 2}, "id-out-of-range"),
        ({"rate": float("inf")}, "bad-values"),
    ):
        with pytest.raises(ckptcheck.CheckFailed) as raised:
            train_with_the_trainer(**changes)
        assert raised.value.report.errors[0].rule == rule
