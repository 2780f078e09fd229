"""`diff --resume`, against what the real optimizers and trainers do."""

import json
import shutil

import pytest
import torch
from torch import nn

from tests.models import LanguageModel, copy_fixtures, save, write
from tests.support import ask


def step(model, optimizer, scheduler=None):
    sum(parameter.square().sum() for parameter in model.parameters()).backward()
    optimizer.step()
    if scheduler:
        scheduler.step()


def run_saved(path, model, optimizer, scheduler=None, steps=3):
    for _ in range(steps):
        step(model, optimizer, scheduler)
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    return save(path, state | ({"scheduler": scheduler.state_dict()} if scheduler else {}))


def torch_resumes(path, model, optimizer, scheduler=None):
    state = torch.load(path, weights_only=False)
    try:
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        if scheduler:
            scheduler.load_state_dict(state["scheduler"])
        step(model, optimizer, scheduler)
    except (ValueError, KeyError, RuntimeError, TypeError):
        return False
    return True


def two_groups(model):
    return [{"params": [p for p in model.parameters() if (p.dim() > 1) == flag]} for flag in (True, False)]


OPTIMIZERS = {
    "adam": lambda model: torch.optim.Adam(model.parameters()),
    "adamw": lambda model: torch.optim.AdamW(model.parameters()),
    "two groups": lambda model: torch.optim.Adam(two_groups(model)),
    "frozen embedding": lambda model: torch.optim.Adam(list(model.parameters())[1:]),
    "reversed": lambda model: torch.optim.Adam(list(model.parameters())[::-1]),
    "sgd": lambda model: torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9),
    "rmsprop": lambda model: torch.optim.RMSprop(model.parameters()),
}


@pytest.mark.parametrize("new", OPTIMIZERS)
@pytest.mark.parametrize("old", ["adam", "two groups", "sgd"])
def test_the_verdict_on_another_optimizer_is_that_of_torch(old, new):
    for path, kind in (("old.pt", old), ("new.pt", new)):
        model = LanguageModel()
        run_saved(path, model, OPTIMIZERS[kind](model))
    answer = ask("diff", "old.pt", "new.pt", "--resume")
    assert answer.rules == (
        [] if torch_resumes("old.pt", model, OPTIMIZERS[new](model)) else ["resume-state"]
    )
    ask("diff", "old.pt", "new.pt").assert_clean()


TORCH_OPTIMIZERS = "Adam AdamW NAdam RAdam Adamax SGD ASGD RMSprop Adagrad Adadelta Rprop Adafactor"


@pytest.mark.parametrize("old", TORCH_OPTIMIZERS.split())
def test_saved_state_fits_the_optimizers_that_torch_can_step_with_it(old):
    model = LanguageModel()
    run_saved("old.pt", model, getattr(torch.optim, old)(model.parameters()), steps=1)
    for new in TORCH_OPTIMIZERS.split():
        config = write("new.yaml", f"optimizer:\n  _target_: torch.optim.{new}\n")
        resumes = torch_resumes("old.pt", model, getattr(torch.optim, new)(model.parameters()))
        assert ask("diff", "old.pt", config, "--resume").rules == ([] if resumes else ["resume-state"]), new


@pytest.mark.parametrize("steps", [4, 9, 10])
def test_a_one_cycle_schedule_has_ended_when_torch_refuses_its_next_step(steps):
    def fresh():
        model = LanguageModel()
        optimizer = torch.optim.Adam(model.parameters())
        return model, optimizer, torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=10)

    run_saved("old.pt", *fresh(), steps=steps)
    answer = ask("diff", "old.pt", save("new.pt", LanguageModel()), "--resume")
    assert (answer.status == 0) == torch_resumes("old.pt", *fresh()) == (steps < 10)
    if steps < 10:
        rate = torch.load("old.pt", weights_only=False)["optimizer"]["param_groups"][0]["lr"]
        assert answer.of("note")[-1]["data"] == {
            "step": steps,
            "learning_rate": rate,
            "steps_left": 10 - steps,
        }


def test_weights_alone_cannot_be_resumed():
    save("old.pt", LanguageModel())
    assert "no optimizer state" in ask("diff", "old.pt", "old.pt", "--resume").only("resume-state")["message"]


def test_moments_left_behind_by_a_resize_are_found():
    model = LanguageModel()
    optimizer = torch.optim.Adam(model.parameters())
    step(model, optimizer)
    grown = LanguageModel(vocab=40)
    save("old.pt", {"model": grown.state_dict(), "optimizer": optimizer.state_dict()})
    assert not torch_resumes("old.pt", grown, torch.optim.Adam(grown.parameters()))
    assert (
        "[37, 8]" in ask("diff", "old.pt", save("new.pt", grown), "--resume").only("resume-state")["message"]
    )


def test_weights_that_do_not_fit_are_the_only_finding():
    for path, dim in (("old.pt", 8), ("new.pt", 16)):
        model = LanguageModel(dim=dim)
        run_saved(path, model, torch.optim.Adam(model.parameters()))
    ask("diff", "old.pt", "new.pt", "--resume").only("shape-mismatch")


def test_a_new_head_that_is_allowed_has_no_moments():
    model = LanguageModel()
    run_saved("old.pt", model, torch.optim.Adam(model.parameters()))
    model.lm_head = nn.Linear(8, 3)
    flags = (save("new.pt", model), "--allow", "lm_head.*")
    ask("diff", "old.pt", *flags).assert_clean()
    assert "lm_head.weight" in ask("diff", "old.pt", *flags, "--resume").only("resume-state")["message"]


@pytest.mark.parametrize(("rate", "rules"), [(0.001, []), (0.0001, ["resume-state"])])
def test_a_new_learning_rate_that_the_saved_state_overrides_is_a_warning(rate, rules):
    model = LanguageModel()
    run_saved("old.pt", model, torch.optim.Adam(model.parameters(), lr=0.001))
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)
    assert torch_resumes("old.pt", model, optimizer) and optimizer.param_groups[0]["lr"] == 0.001
    answer = ask("diff", "old.pt", write("new.yaml", f"lr: {rate:f}\nbatch_size: 4\n"), "--resume")
    assert (answer.status, answer.rules) == (0, rules)


@pytest.mark.parametrize("max_epochs", [2, 3])
def test_lightning_has_ended_when_it_would_take_no_step(max_epochs):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(2, 1)

        def training_step(self, batch):
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    def fit(epochs, **options):
        last = lightning.pytorch.callbacks.ModelCheckpoint(f"run{len(options)}", "last")
        trainer = lightning.Trainer(max_epochs=epochs, logger=False, callbacks=last, accelerator="cpu")
        trainer.fit(Module(), torch.utils.data.DataLoader(torch.ones(3, 2)), **options)
        return trainer.global_step

    saved_at = fit(2)
    answer = ask(
        "diff", "run0/last.ckpt", write("new.yaml", f"trainer:\n  max_epochs: {max_epochs}\n"), "--resume"
    )
    has_trained = fit(max_epochs, ckpt_path="run0/last.ckpt") > saved_at
    assert answer.rules == ([] if has_trained else ["resume-state"])
    assert has_trained == (max_epochs == 3)


@pytest.fixture(scope="module")
def trainer_run(tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("trainer")
    config = transformers.GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=2, n_positions=8)
    config.bos_token_id = config.eos_token_id = 0
    arguments = transformers.TrainingArguments(
        folder, max_steps=4, save_steps=2, per_device_train_batch_size=2, report_to=[], use_cpu=True
    )
    rows = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 16
    transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=rows).train()
    return folder


def test_the_trainer_goes_on_from_its_step_with_the_steps_left(trainer_run):
    answer = ask(
        "diff", trainer_run / "checkpoint-2", write("new.yaml", "max_steps: 4\nseed: 1\n"), "--resume"
    )
    answer.assert_clean()
    outlook = next(note["data"] for note in answer.of("note") if note["rule"] == "resume-state")
    assert outlook == {"step": 2, "learning_rate": pytest.approx(2.5e-5), "steps_left": 2}


@pytest.mark.parametrize(
    ("saved", "config", "flags", "says"),
    [
        ("checkpoint-4", {"max_steps": 4}, [], "ends at step 4"),
        ("checkpoint-2", {"per_device_train_batch_size": 4}, [], "from 2 to 4"),
        ("checkpoint-2", {"max_steps": 4}, ["--world-size", 2], "ranks from 1 to 2"),
        (
            "checkpoint-2",
            {"learning_rate": 0.01},
            [],
            "0.01, and the saved state puts back a schedule from 5e-05",
        ),
    ],
)
def test_what_would_spoil_a_trainer_resume_is_named(trainer_run, saved, config, flags, says):
    answer = ask("diff", trainer_run / saved, write("new.json", json.dumps(config)), "--resume", *flags)
    assert says in answer.only("resume-state")["message"]


def test_flags_say_how_long_a_run_on_a_model_folder_is(trainer_run):
    def resumed(*flags):
        return ask("diff", trainer_run / "checkpoint-4", trainer_run / "checkpoint-2", "--resume", *flags)

    assert resumed().only("resume-state")["severity"] == "warning"
    assert resumed("--", "--max_steps", 4).only("resume-state")["severity"] == "error"
    longer = resumed("--", "--max_steps", 9)
    longer.assert_clean()
    assert [note["data"]["steps_left"] for note in longer.of("note") if note["rule"] == "resume-state"] == [5]
    assert not longer.skips("the flags after --")
    assert resumed("--", "--max_steps", 9, "--n_head", 4).skips("the flags after --")


@pytest.mark.parametrize("lost", ["optimizer.pt", "scheduler.pt", "trainer_state.json"])
def test_a_trainer_folder_needs_all_of_its_state(trainer_run, lost):
    shutil.copytree(trainer_run / "checkpoint-2", "saved", ignore=shutil.ignore_patterns(lost))
    ask("diff", "saved", write("new.yaml", "max_steps: 9\n"), "--resume").only("resume-state")


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--optimizer adam --max-update 100000", None),
        ("--optimizer nag --reset-optimizer", None),
        ("--optimizer nag", "the new run uses nag"),
        ("--optimizer adam --max-update 1", "ends at step 1"),
    ],
)
def test_fairseq_flags_are_set_against_the_saved_run(flags, says):
    copy_fixtures()
    answer = ask("diff", "old.pt", "old-bin", "--resume", "--", *flags.split())
    assert answer.rules == (["resume-state"] if says else [])
    assert not says or says in answer.alarms[0]["message"]


def test_a_last_checkpoint_beside_a_fairseq_one_is_noted():
    copy_fixtures()
    assert not [note for note in ask("diff", "old.pt", "old-bin").of("note") if note["rule"] == "stale-file"]
    shutil.copy("old.pt", "checkpoint_last.pt")
    for path, is_noted in (("old.pt", True), ("checkpoint_last.pt", False)):
        answer = ask("diff", path, "old-bin")
        answer.assert_clean()
        assert any(note["rule"] == "stale-file" for note in answer.of("note")) == is_noted


def test_a_number_of_ranks_means_nothing_without_resume():
    save("old.pt", LanguageModel())
    assert "--resume" in ask("diff", "old.pt", "old.pt", "--world-size", 2)["reason"]


def test_other_data_is_no_doubt_about_the_model():
    copy_fixtures()
    answer = ask("diff", "old.pt", "old-bin", "--resume", "--", "--data", "elsewhere")
    assert not answer.skips("changes what the model computes")
