import argparse
import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint

from tests.models import LanguageModel, as_torch_sees, described, save, write
from tests.support import ask


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainer") / "out"
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=9, n_embd=4, n_layer=1, n_head=1))
    arguments = transformers.TrainingArguments(folder, max_steps=12, save_steps=4, use_cpu=True, report_to=[])
    rows = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 8
    transformers.Trainer(model, arguments, train_dataset=rows).train()
    return folder


@pytest.fixture
def out(trained):
    return Path(shutil.copytree(trained, "out"))


def listed(answer):
    return [(Path(each["path"]).name, each["step"], each["whole"]) for each in answer["run"]["checkpoints"]]


def test_a_trainers_checkpoints_are_listed_by_step(out):
    answer = ask("inspect", out)
    answer.assert_clean()
    assert listed(answer) == [(f"checkpoint-{step}", step, True) for step in (4, 8, 12)]
    assert answer["run"]["newest_whole"] == get_last_checkpoint("out")
    assert "transformer.wte.weight" in described(answer)


@pytest.mark.parametrize(
    "damage",
    [
        lambda save: os.truncate(save / "model.safetensors", 2000),
        lambda save: os.truncate(save / "optimizer.pt", 2000),
        lambda save: os.truncate(save / "trainer_state.json", 20),
        lambda save: os.remove(save / "trainer_state.json"),
        lambda save: os.remove(save / "optimizer.pt"),
        lambda save: [file.unlink() for file in save.iterdir()],
    ],
)
def test_a_half_written_newest_checkpoint_is_an_error(out, damage):
    damage(out / "checkpoint-12")
    answer = ask("inspect", out)
    assert answer.only("broken-file")["severity"] == "error"
    assert answer["run"]["newest_whole"] == "out/checkpoint-8"
    shutil.rmtree(out / "checkpoint-12")
    ask("inspect", out).assert_clean()


def test_an_older_broken_checkpoint_is_a_warning(out):
    os.truncate(out / "checkpoint-4/optimizer.pt", 2000)
    assert ask("inspect", out).only("broken-file")["severity"] == "warning"
    assert ask("inspect", out / "checkpoint-4").status == 1


def test_a_final_model_is_described_beside_the_list(out):
    save(out / "pytorch_model.bin", LanguageModel())
    answer = ask("inspect", out)
    assert len(listed(answer)) == 3
    assert described(answer) == as_torch_sees(LanguageModel().state_dict())


def test_diff_does_not_guess_among_checkpoints(out):
    assert "ckptcheck inspect out" in ask("diff", out, out / "checkpoint-4")["reason"]


def test_steps_inside_files_order_them_whatever_their_names():
    steps = {"checkpoint1.pt": 100, "checkpoint_best.pt": 200, "checkpoint_3_250.pt": 250}
    steps |= {"checkpoint10.pt": 1000, "checkpoint_last.pt": 1000}
    for name, step in reversed(steps.items()):
        save(
            f"run/{name}",
            {"model": LanguageModel().state_dict(), "optimizer_history": [{"num_updates": step}]},
        )
    assert listed(ask("inspect", "run")) == [(name, step, True) for name, step in steps.items()]
    os.truncate("run/checkpoint_last.pt", 5000)
    answer = ask("inspect", "run")
    assert (answer.status, answer["run"]["newest_whole"]) == (1, "run/checkpoint10.pt")


def test_folders_of_several_networks_are_saves_and_folders_of_samples_are_not():
    for name in ("epoch_1/G.pt", "epoch_1/D.pt", "epoch_2/G.pt", "epoch_2/D.pt"):
        save(f"run/{name}", LanguageModel())
    write("run/epoch_3/sample.txt", "a sample")
    save("run/vocab.pt", ["a", "b"])
    answer = ask("inspect", "run")
    answer.assert_clean()
    assert listed(answer) == [("epoch_1", None, True), ("epoch_2", None, True)]
    os.truncate("run/epoch_2/D.pt", 500)
    assert "D.pt" in ask("inspect", "run").only("broken-file")["message"]


def test_spare_files_beside_a_model_make_no_run(out):
    for name in ("old1.pt", "old2.pt"):
        write(out / "checkpoint-4" / name, "")
    ask("inspect", out / "checkpoint-4").assert_clean()


def test_a_temporary_file_is_not_what_a_resume_takes():
    for name in ("epoch_1.pt", "epoch_2.pt", "epoch_3.pt.tmp"):
        save(f"run/{name}", LanguageModel())
    os.truncate("run/epoch_3.pt.tmp", 5000)
    answer = ask("inspect", "run")
    assert (answer.status, answer["run"]["newest_whole"]) == (0, "run/epoch_2.pt")


@pytest.mark.filterwarnings("ignore")
def test_lightning_checkpoints():
    import lightning

    class Line(lightning.LightningModule):
        def __init__(self, width):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(width, 1)

        def training_step(self, batch):
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    keep_all = lightning.pytorch.callbacks.ModelCheckpoint("run/checkpoints", save_top_k=-1)
    trainer = lightning.Trainer(max_epochs=2, logger=False, callbacks=[keep_all], accelerator="cpu")
    trainer.fit(Line(3), torch.utils.data.DataLoader(torch.ones(4, 3)))
    answer = ask("inspect", "run")
    assert listed(answer) == [("epoch=0-step=4.ckpt", 4, True), ("epoch=1-step=8.ckpt", 8, True)]
    assert described(answer) == as_torch_sees(Line(3).state_dict())
    assert answer["checkpoint"]["settings"] == {"width": 3}


def test_each_snapshot_of_research_code_goes_with_its_own_infos():
    for tag, step in (("", 900), ("-best", 600)):
        save(f"log/model{tag}.pth", LanguageModel())
        save(f"log/optimizer{tag}.pth", torch.optim.Adam(LanguageModel().parameters()).state_dict())
        write(f"log/infos_a{tag}.pkl", pickle.dumps({"iter": step, "opt": argparse.Namespace(seen=step)}))
    answer = ask("inspect", "log")
    answer.assert_clean()
    assert listed(answer) == [("model-best.pth", 600, True), ("model.pth", 900, True)]
    assert answer["checkpoint"]["settings"] == {"seen": 900}
