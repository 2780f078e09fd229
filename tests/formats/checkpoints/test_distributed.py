import os
import pickle
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

from ckptcheck.formats.checkpoints import numbers, read_checkpoint
from ckptcheck.formats.checkpoints.training_state import read_training_state
from ckptcheck.records.source import Source
from tests.models import LanguageModel, RunsCode, as_torch_sees, described, save
from tests.support import ROOT, ask

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

RANK = """
import sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
from tests.models import LanguageModel

rank = int(sys.argv[1])
dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
mesh = init_device_mesh("cpu", (2,))
torch.manual_seed(0)
whole = LanguageModel().state_dict() | {"gate.weight": torch.randn(1, 6).bfloat16()}
parts = {n: distribute_tensor(t, mesh, [Shard(int("up.weight" in n))]) for n, t in whole.items()}
dcp.save({"model": parts, "step": 500, "config": {"dim": 8}}, checkpoint_id="saved")
dcp.save({"model": parts}, checkpoint_id="apart", use_collectives=False)
torch.save(parts, f"rank{rank}.pt")
dist.barrier()
dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    env = {
        **os.environ,
        "PYTHONPATH": str(ROOT),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, str(n)], cwd=folder, env=env) for n in (0, 1)]
    assert [rank.wait(300) for rank in ranks] == [0, 0]
    dcp_to_torch_save(folder / "saved", folder / "merged.pt")
    return folder


@pytest.fixture
def merged(two_ranks):
    shutil.copytree(two_ranks, ".", dirs_exist_ok=True)
    return torch.load("merged.pt")["model"]


@pytest.mark.parametrize("folder", ["saved", "apart"])
def test_the_chunks_of_all_ranks_are_one_model(merged, folder):
    answer = ask("inspect", folder)
    answer.assert_clean()
    assert described(answer) == as_torch_sees(merged)
    for name, tensor in read_checkpoint(Source(folder)).tensors.items():
        assert numbers.whole(tensor).astype("f4").tolist() == merged[name].float().tolist()


def test_settings_and_steps_are_read(merged):
    checkpoint = read_checkpoint(Source("saved"))
    assert (checkpoint.key, checkpoint.saved["step"], checkpoint.settings) == ("model", 500, {"dim": 8})


@pytest.mark.parametrize(
    ("name", "keep", "says"),
    [
        ("saved/__1_0.distcp", None, "__1_0.distcp is not there"),
        ("saved/__1_0.distcp", 5000, "__1_0.distcp is cut short"),
        ("saved/.metadata", None, "lacks .metadata"),
        ("saved/.metadata", 900, "is cut short"),
        ("apart/__1.metadata", None, "a rank's part is missing"),
    ],
)
def test_damage_is_one_finding(merged, name, keep, says):
    os.remove(name) if keep is None else os.truncate(name, keep)
    assert says in ask("inspect", Path(name).parent).only("broken-file")["message"]


def test_metadata_that_points_outside_its_folder_is_refused(merged):
    metadata = pickle.loads(Path("saved/.metadata").read_bytes())
    next(iter(metadata.storage_data.values())).relative_path = "../apart/__0_0.distcp"
    Path("saved/.metadata").write_bytes(pickle.dumps(metadata))
    assert "outside its folder" in ask("inspect", "saved").only("broken-file")["message"]


def test_one_ranks_own_save_is_partial(merged):
    assert set(ask("inspect", "rank0.pt").only("partial-checkpoint")["keys"]) >= {"lm_head.weight"}


def test_a_lone_shard_comes_with_a_command_that_merges_it(merged):
    os.remove("merged.pt")
    merge = ask("inspect", "saved/__0_0.distcp").only("partial-checkpoint")["fixes"][1]["command"]
    subprocess.run([sys.executable, *shlex.split(merge)[1:]], check=True, capture_output=True)
    assert described(ask("inspect", "merged.pt")) == as_torch_sees(merged)


def test_an_entry_that_would_run_code_is_found():
    dcp.save({"model": LanguageModel().state_dict(), "extra": RunsCode()}, checkpoint_id="saved")
    ask("inspect", "saved").only("unsafe-pickle")


def test_optimizer_state_is_kept_apart_from_the_weights():
    model = LanguageModel()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.25)
    sum(parameter.sum() for parameter in model.parameters()).backward()
    optimizer.step()
    state = {"app": {"model": model.state_dict(), "optim": optimizer.state_dict()}}
    dcp.save(state, checkpoint_id="step/pytorch_model_fsdp_0")
    ask("diff", "step", save("new.pt", model)).assert_clean()
    (found,) = read_training_state(read_checkpoint(Source("step"))).optimizers
    assert found.groups[0].options["lr"] == 0.25
    assert found.moments["0"]["exp_avg"].shape == (37, 8)
