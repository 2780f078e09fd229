import os
import sys
from pathlib import Path

import pytest

from tests.dryrun.running import dry_run, line_of, run_script, write_script
from tests.support import ROOT, invoke

EPOCHS = """
data = DataLoader(torch.ones(100_000, 3), batch_size=2)
held_out = DataLoader(torch.ones(40, 3), batch_size=2)
assert sum(1 for _ in held_out) == 20, "a pass that feeds no model is whole"
for epoch in range(1000):
    for batch in data:
        step(batch)
    with torch.no_grad():
        scores = torch.cat([model(batch.cuda()) for batch in held_out])
    print("epoch", epoch, "had", len(data), "batches")
    {}
"""


def test_a_long_run_ends_two_epochs_and_stops():
    answer = run_script(EPOCHS.format("pass"), options=("--steps", "6"))
    answer.assert_clean()
    assert answer.output.splitlines() == [f"epoch {epoch} had 50000 batches" for epoch in (0, 1)]
    assert answer["checked"][0].startswith("6 optimizer steps and validation")


def test_a_metric_left_on_the_gpu_is_found_at_the_end_of_the_epoch():
    answer = run_script(EPOCHS.format("import numpy; epoch and numpy.greater(scores.mean(), 0)"))
    assert "numpy.greater" in line_of(answer.only("device-mismatch"))


def test_a_crash_that_only_the_short_loaders_cause_is_not_the_users():
    run_script(EPOCHS.format("assert len(scores) == 40")).assert_clean()


def test_a_crash_at_the_end_of_an_epoch_that_recurs_is_the_users():
    finding = run_script(EPOCHS.format("{}['accuracy']")).only("run-failed")
    assert "KeyError: 'accuracy'" in finding["message"]


@pytest.mark.parametrize(("spare", "rules"), [(1, []), (0, ["id-out-of-range"])])
def test_a_size_taken_from_a_pass_that_was_cut_is_not_the_users_fault(spare, rules):
    answer = run_script(f"""
        with torch.no_grad():
            labels = [label for label in DataLoader(range(10)) if model(torch.ones(3).cuda()).numel()]
        step()
        nn.Embedding(int(max(labels)) + {spare}, 2)(torch.tensor([9]))
    """)
    assert answer.rules == rules


def test_a_loop_that_counts_its_own_batches_runs_uncut():
    answer = run_script("""
        data = DataLoader(torch.ones(100_000, 3))
        batches = iter(data)
        for _ in range(len(data)):
            step(next(batches))
    """)
    answer.assert_clean()
    assert answer.skips("validation none was reached")


def test_stopping_runs_no_exit_code_and_no_later_command():
    write_script("""
        try:
            while True:
                step()
        finally:
            print("saved on exit")
    """)
    answer = dry_run("sh", "-c", f"{sys.executable} train.py; echo second stage")
    answer.assert_clean()
    assert answer.output == ""
    assert answer.skips("after step 20")


def test_ids_are_named_by_module_even_when_the_script_swallows_the_fault():
    answer = run_script("""
        class Tagger(nn.Module):
            def __init__(self):
                super().__init__()
                self.encoder = nn.ModuleDict({"tags": nn.Embedding(71, 3)})
            def forward(self, tags):
                return self.encoder["tags"](tags)
        tagger, criterion = Tagger().cuda(), nn.CrossEntropyLoss()
        while True:
            try:
                tagger(torch.tensor([3, 71, 75]).cuda())
            except IndexError:
                pass
            try:
                criterion(torch.ones(3, 2).cuda(), torch.tensor([-100, -1, 1]).cuda())
            except IndexError:
                pass
    """)
    assert [finding["data"] for finding in answer.alarms] == [
        {"field": "encoder.tags", "limit": 71, "max": 75, "min": 3, "count": 2},
        {"field": "criterion", "limit": 2, "max": 1, "min": -1, "count": 1},
    ]
    assert line_of(answer.alarms[0]) == 'return self.encoder["tags"](tags)'


def test_a_script_may_use_the_checked_load_and_the_guard(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    answer = run_script("""
        import ckptcheck
        torch.save({key: one for key, one in model.state_dict().items() if key[0] == "1"}, "old.pt")
        ckptcheck.load(model, "old.pt", allow="0.*")
        with ckptcheck.guard():
            nn.Sequential(nn.Embedding(3, 3))(torch.tensor([3]))
    """)
    assert answer.only("id-out-of-range")["message"] == "module 0 has 3 rows, and is given the id 3"


def test_a_nan_loss_is_reported_once_with_its_step():
    answer = run_script("for value in (1, 1, 'nan', 'nan'): step(torch.full((2, 3), float(value)))")
    assert answer.only("bad-values")["data"] == {"step": 3}


def test_a_loop_without_an_optimizer_is_counted_by_its_backward_passes():
    script = "import torch\nw = torch.ones(1, requires_grad=True)\nwhile True: (w * w).backward()"
    answer = run_script(script, prelude="")
    answer.assert_clean()
    assert answer.skips("after step 20") and answer.skips("put nothing on the GPU")


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("import flash_attn", "not installed here"),
        ("import torch; torch.cuda.CUDAGraph().capture_begin()", "needs a real GPU"),
        ("import torch; torch.cuda.profiler.start()", "needs a real GPU"),
        ("print('nothing to train')", "without importing torch"),
    ],
)
def test_what_cannot_be_followed_is_neither_a_pass_nor_the_users_fault(script, says):
    answer = run_script(script, prelude="")
    assert (answer.status, answer.alarms) == (2, [])
    assert says in answer["reason"]


def test_a_python_that_could_not_be_watched_is_not_a_pass():
    answer = dry_run(sys.executable, "-I", "-c", "pass")
    assert answer.status == 2 and "python -I" in answer["reason"]


@pytest.mark.parametrize(
    ("command", "says"),
    [
        (["no-such-program"], "not a command"),
        ([sys.executable, "trian.py"], "trian.py does not exist"),
        (["./train.py"], "permission denied"),
    ],
)
def test_a_command_that_cannot_start(command, says):
    Path("train.py").touch()
    answer = dry_run(*command)
    assert answer.status == 2 and says in answer["reason"]


def test_a_failure_without_a_traceback_shows_the_end_of_the_output():
    finding = run_script("import argparse; argparse.ArgumentParser().parse_args()", "--lr", prelude="").only(
        "run-failed"
    )
    assert "unrecognized arguments: --lr" in finding["evidence"][-1]


def test_a_crash_that_the_shell_script_hides_still_counts():
    write_script("{}['lr']", prelude="")
    answer = dry_run("sh", "-c", f"{sys.executable} train.py | tee log")
    assert "KeyError" in answer.only("run-failed")["message"]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_shell_script_may_set_its_own_python_path_and_train_in_the_background(shell, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    os.mkdir("source")
    Path("source/helper.py").touch()
    write_script("import helper\n{}['lr']", prelude="")
    activate = f"PATH={Path(sys.executable).parent}:$PATH" if shell == "bash" else ""
    Path("run.sh").write_text(f"{activate}\nexport PYTHONPATH=source\npython train.py > log 2>&1 &\n")
    assert "KeyError" in dry_run(shell, "run.sh").only("run-failed")["message"]


def test_the_interpreter_keeps_its_own_sitecustomize_and_gains_no_packages(monkeypatch, fairseq_python):
    os.mkdir("own")
    Path("own/sitecustomize.py").write_text("print('customized')")
    monkeypatch.setenv("PYTHONPATH", "own")
    script = "import importlib.util as u, os; print(u.find_spec('ckptcheck'), os.environ['WANDB_MODE'])"
    assert dry_run(fairseq_python, "-c", script).output == "customized\nNone disabled\n"


def test_the_commands_output_stays_out_of_the_report_and_needs_no_double_dash():
    result = invoke("run", sys.executable, "-c", "print('chatter')", "--steps")
    assert "chatter" in result.stderr and "chatter" not in result.stdout
