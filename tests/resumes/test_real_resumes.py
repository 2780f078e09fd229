"""A slice of scripts/sweep-resumes: TRL and fairseq are really resumed, and `launch` must agree."""

import os
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.models import write
from tests.resumes.trials import FairseqRuns, TrlRuns
from tests.support import ask

OLD_SCRIPT = "from trl import SFTTrainer\ntrainer = SFTTrainer()\ntrainer.train()\n"


def assert_agreement(runs, first, healthy, faulty):
    for change in (*healthy, *faulty):
        trial = runs.trial(first, change)
        assert (trial.goes_on, trial.disagreement) == (change in healthy, None), (change, trial)


def test_trl(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    faulty = [
        "no --lora_r",
        "--use_dora",
        "--lora_modules_to_save lm_head",
        "--lora_target_modules all-linear",
        "--resume_from_checkpoint lora/checkpoint-2/adapter_model.safetensors",
    ]
    assert_agreement(TrlRuns(), "lora", ["", "--use_rslora"], faulty)


def test_fairseq(fairseq_python):
    with closing(FairseqRuns(fairseq_python)) as runs:
        assert_agreement(runs, "smoothed", [""], ["no --criterion", "--store-ema", "--fp16"])


@pytest.mark.parametrize(
    ("script", "told"),
    [
        (OLD_SCRIPT, ["error"]),
        (OLD_SCRIPT.replace("train()", "train(args.resume_from_checkpoint)"), []),
        (None, ["note"]),
    ],
    ids=["drops the flag", "hands it on", "not installed"],
)
def test_the_installed_trl_says_whether_its_command_resumes(script, told):
    if script:
        Path(write("env/bin/trl", "")).chmod(0o755)
        write("env/lib/python3.12/site-packages/trl/scripts/sft.py", script)
    answer = ask("launch", "--", "env/bin/trl", "sft", "--resume_from_checkpoint", "out/checkpoint-2")
    assert [one["severity"] for one in answer["findings"] if one["rule"] == "resume-state"] == told
