import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.dryrun.running import SCRIPTS, dry_run, line_of, write_script

FEW = ("--steps", "4")


def reached_validation(answer):
    return any("4 optimizer steps and validation" in what for what in answer["checked"])


@pytest.mark.parametrize("old", [False, True], ids=["new torch", "torch 1.12"])
def test_a_plain_loop_with_amp_and_data_parallel(request, old):
    python = request.getfixturevalue("fairseq_python") if old else sys.executable
    answer = dry_run(python, SCRIPTS / "plain_run.py", options=FEW)
    answer.assert_clean()
    assert reached_validation(answer) and answer.skips("after step 4")
    assert os.listdir() == []


def test_lightning_gets_to_validation_and_leaves_no_logs():
    answer = dry_run(sys.executable, SCRIPTS / "lightning_run.py", options=FEW)
    answer.assert_clean()
    assert reached_validation(answer)
    assert os.listdir() == []


def test_a_lightning_callback_that_hands_a_metric_to_numpy():
    answer = dry_run(sys.executable, SCRIPTS / "lightning_run.py", "faulty", options=FEW)
    assert line_of(answer.only("device-mismatch")).startswith("np.less(")


def test_the_trainer_gets_to_its_metrics_and_leaves_no_checkpoint(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    answer = dry_run(sys.executable, SCRIPTS / "trainer_run.py", options=FEW)
    answer.assert_clean()
    assert reached_validation(answer) and "metrics were computed" in answer.output
    assert any(what.startswith("from_pretrained: base filled 25 of 25") for what in answer["checked"])
    assert os.listdir() == []


def test_fairseq_train_in_half_precision_gets_to_validation(fairseq_python):
    programs = Path(fairseq_python).parent
    Path("text.de").write_text("a b c\nb c d\n" * 500)
    Path("text.en").write_text("x y\ny z\n" * 500)
    prepare = "-s de -t en --trainpref text --validpref text --destdir bin"
    subprocess.run([programs / "fairseq-preprocess", *prepare.split()], check=True, capture_output=True)
    flags = (
        "bin --arch transformer --optimizer adam --batch-size 2 --update-freq 2 --fp16 --fp16-init-scale 1"
    )
    for side in ("encoder", "decoder"):
        flags += (
            f" --{side}-layers 1 --{side}-embed-dim 8 --{side}-ffn-embed-dim 8 --{side}-attention-heads 2"
        )

    answer = dry_run(programs / "fairseq-train", *flags.split(), options=FEW)

    answer.assert_clean()
    assert reached_validation(answer) and "end of epoch 2" in answer.output
    assert not Path("checkpoints").exists()


def torchrun(ranks):
    write_script("""
        torch.distributed.init_process_group("nccl")
        rank = int(os.environ["LOCAL_RANK"])
        model = nn.parallel.DistributedDataParallel(model, device_ids=[rank])
        step()
        print(1 / 0)
    """)
    meeting = ("--master-addr", "127.0.0.1", "--master-port", free_port())
    return dry_run(
        Path(sys.executable).with_name("torchrun"), "--nproc-per-node", ranks, *meeting, "train.py"
    )


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def test_under_torchrun_the_crash_is_the_scripts_and_not_the_launchers():
    finding = torchrun(1).only("run-failed")
    assert "after step 1 with ZeroDivisionError" in finding["message"]


def test_several_ranks_are_not_blamed_on_the_user():
    answer = torchrun(2)
    assert (answer.status, answer.alarms) == (2, [])
    assert "2 ranks" in answer["reason"]
