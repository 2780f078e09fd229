import os
import shutil
from pathlib import Path

import pytest
import torch

from ckptcheck.formats.checkpoints import numbers, read_checkpoint
from ckptcheck.records.source import Source
from tests.models import as_torch_sees, described, write
from tests.support import ask

RANK = "stage{}/global_step1/zero_pp_rank_{}_mp_rank_00_{}_states.pt"


@pytest.fixture(autouse=True)
def _saves(_in_empty_folder):
    shutil.copytree(Path(__file__).parent / "deepspeed_saves", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("stage", [2, 3])
@pytest.mark.parametrize("below", ["", "/global_step1"])
def test_a_folder_is_the_model_that_deepspeed_would_merge(stage, below):
    merged = torch.load(f"merged{stage}.pt")
    answer = ask("inspect", f"stage{stage}{below}")
    answer.assert_clean()
    assert described(answer) == as_torch_sees(merged)
    for name, tensor in read_checkpoint(Source(f"stage{stage}{below}")).tensors.items():
        assert numbers.whole(tensor).tolist() == merged[name].tolist(), name


@pytest.mark.parametrize(
    "name", [RANK.format(2, 1, "optim"), RANK.format(3, 1, "optim"), RANK.format(3, 1, "model")]
)
@pytest.mark.parametrize("damage", [os.remove, lambda name: os.truncate(name, 700)])
def test_a_missing_or_cut_rank_is_named(name, damage):
    damage(name)
    assert Path(name).name in ask("inspect", name[:6]).only("broken-file")["message"]


@pytest.mark.parametrize("kind", ["model", "optim"])
def test_one_ranks_file_is_partial(kind):
    fixes = ask("inspect", RANK.format(3, 0, kind)).only("partial-checkpoint")["fixes"]
    assert [fix["command"] for fix in fixes] == [
        "ckptcheck inspect stage3/global_step1",
        "python -m deepspeed.utils.zero_to_fp32 stage3 merged --tag=global_step1",
    ]


@pytest.mark.parametrize("stage", [2, 3])
def test_only_stage_3_keeps_its_weights_in_the_optimizer_files(stage):
    for rank in (0, 1):
        os.remove(RANK.format(stage, rank, "optim"))
    assert ask("inspect", f"stage{stage}").rules == ["partial-checkpoint"] * (stage == 3)


@pytest.mark.parametrize(
    ("tag", "says"), [("global_step9", "not there"), ("../stage2/global_step1", "outside")]
)
def test_a_wrong_pointer_is_broken(tag, says):
    write("stage3/latest", tag)
    assert says in ask("inspect", "stage3").only("broken-file")["message"]


def test_an_unfinished_save_that_the_pointer_does_not_name_blocks_nothing():
    shutil.copytree("stage3/global_step1", "stage3/global_step2")
    os.remove(RANK.format(3, 1, "optim").replace("step1", "step2"))
    assert ask("inspect", "stage3").only("broken-file")["severity"] == "warning"


def test_the_trainers_files_above_the_save_belong_with_it():
    os.rename("stage3", "checkpoint-1")
    torch.save({}, "checkpoint-1/training_args.bin")
    assert "trainer_state.json" in ask("inspect", "checkpoint-1").only("broken-file")["message"]


def test_a_pointer_may_be_edited_on_windows():
    write("stage3/latest", "\ufeffglobal_step1\r\n")
    ask("inspect", "stage3").assert_clean()


def test_tensor_parallel_saves_are_not_passed_as_one_model():
    shutil.copy("merged2.pt", "stage2/global_step1/mp_rank_01_model_states.pt")
    assert "parallelism" in ask("inspect", "stage2")["reason"]
