"""Saves with one file for each rank: a full set is healthy, and a missing rank is named."""

import argparse
import os
import signal
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file

from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.records.source import Source
from tests.support import ask

TRACKER = "latest_checkpointed_iteration.txt"


def save(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path)


def shapes(path):
    return {name: tensor.shape for name, tensor in read_checkpoint(Source(path)).tensors.items()}


def optimizer_state():
    return torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=0.1).state_dict()


def megatron(tensor=2, pipeline=2, step=100):
    args = argparse.Namespace(
        num_layers=2,
        hidden_size=8,
        tensor_model_parallel_size=tensor,
        pipeline_model_parallel_size=pipeline,
        make_vocab_size_divisible_by=16,
        exit_signal=signal.SIGTERM,
    )
    for rank in range(tensor):
        for stage in range(pipeline):
            model = {} if stage else {"embedding.word_embeddings.weight": torch.zeros(64 // tensor, 8)}
            for layer in range(2 // pipeline):
                model[f"decoder.layers.{layer}.mlp.linear_fc1.weight"] = torch.zeros(32 // tensor, 8)
                model[f"decoder.layers.{layer}.mlp.linear_fc2.weight"] = torch.zeros(8, 32 // tensor)
                model[f"decoder.layers.{layer}.mlp.linear_fc2.bias"] = torch.zeros(8)
            name = f"mp_rank_{rank:02d}" + (f"_{stage:03d}" if pipeline > 1 else "")
            content = {"args": args, "iteration": step, "model": model, "optimizer": optimizer_state()}
            save(f"ck/iter_{step:07d}/{name}/model_optim_rng.pt", content)
    Path("ck", TRACKER).write_text(f"{step}\n")


def pretrain(*flags, tensor=2):
    sizes = ("--tensor-model-parallel-size", tensor, "--pipeline-model-parallel-size", 2)
    return ask("launch", "--", "torchrun", "pretrain_gpt.py", "--num-layers", 2, *sizes, *flags)


def test_megatrons_parts_have_the_shapes_of_the_unsplit_model():
    megatron(1, 1, step=1)
    megatron(2, 2, step=2)
    assert shapes("ck") == shapes("ck/iter_0000002") == shapes("ck/iter_0000001")
    ask("diff", "ck/iter_0000002", "ck/iter_0000001").assert_clean()
    answer = ask("inspect", "ck")
    answer.assert_clean()
    assert answer["run"]["newest_whole"] == "ck/iter_0000002"


def test_values_that_lie_in_several_ranks_are_not_passed():
    megatron()
    assert ask("inspect", "ck", "--values").skips("word_embeddings")


@pytest.mark.parametrize("rank", ["mp_rank_00_000", "mp_rank_01_001"])
def test_a_missing_megatron_rank_is_named(rank):
    megatron()
    os.remove(f"ck/iter_0000100/{rank}/model_optim_rng.pt")
    os.rmdir(f"ck/iter_0000100/{rank}")
    assert rank in ask("inspect", "ck").only("broken-file")["message"]


@pytest.mark.parametrize("text", ["200", "", "soon"])
def test_a_tracker_must_name_a_save(text):
    megatron()
    Path("ck", TRACKER).write_text(text)
    assert TRACKER in ask("inspect", "ck").only("broken-file")["message"]


def test_megatron_resumes_only_with_the_saved_parallel_sizes():
    megatron()
    pretrain("--load", "ck", "--save", "ck").assert_clean()
    assert "was 2 and is now 4" in pretrain("--load", "ck", tensor=4).only("resume-state")["message"]


def test_megatron_without_a_tracker_starts_from_random_weights():
    megatron()
    assert TRACKER in pretrain("--load", "ck/iter_0000100", "--save", "new").only("missing-file")["message"]
    assert pretrain("--load", "new", "--save", "new").alarms == []
    os.remove(f"ck/{TRACKER}")
    pretrain("--load", "ck", "--save", "ck").only("missing-file")


def test_each_of_megatrons_weighted_prefixes_must_exist():
    answer = pretrain("--data-path", "0.3", "data/a_text", "0.7", "data/b_text")
    assert "data/a_text.idx" in answer.only("missing-file")["message"]


def verl(ranks=2):
    for rank in range(ranks):
        name = f"run/global_step_20/actor/{{}}_world_size_{ranks}_rank_{rank}.pt"
        save(name.format("model"), {"fc.weight": torch.zeros(4, 4)})
        save(name.format("optim"), optimizer_state())
        save(name.format("extra_state"), {"rng": torch.get_rng_state()})
    save("run/global_step_20/data.pt", {"seen": 5})
    Path("run", TRACKER).write_text("20")


@pytest.mark.parametrize("path", ["run", "run/global_step_20", "run/global_step_20/actor"])
@pytest.mark.parametrize("kind", ["model", "optim"])
def test_verl_needs_every_rank(path, kind):
    verl()
    ask("inspect", path).assert_clean()
    os.remove(f"run/global_step_20/actor/{kind}_world_size_2_rank_1.pt")
    assert f"{kind}_world_size_2_rank_1.pt" in ask("inspect", path).only("broken-file")["message"]


def test_verl_resumes_by_itself_and_needs_the_same_world_size():
    verl()
    words = ("--", "python", "-m", "verl.trainer.main_ppo", "actor_rollout_ref.rollout.n=2")
    words += ("trainer.default_local_dir=run", "trainer.n_gpus_per_node=2")
    assert ask("launch", *words).alarms == []
    assert "was 2 and is now 4" in ask("launch", *words, "trainer.nnodes=2").only("resume-state")["message"]


def test_fairseqs_parts_are_one_checkpoint_each_in_a_run():
    for step in (1, 2):
        for part in (0, 1):
            content = {"model": {"decoder.embed_tokens.weight": torch.zeros(8, 4)}}
            content["cfg"] = {"common": {"model_parallel_size": 2}}
            save(f"run/checkpoint{step}-model_part-{part}.pt", content)
    answer = ask("inspect", "run")
    answer.assert_clean()
    assert len(answer["run"]["checkpoints"]) == 2
    assert shapes("run/checkpoint2-model_part-0.pt") == {"decoder.embed_tokens.weight": (16, 4)}
    os.remove("run/checkpoint2-model_part-1.pt")
    assert "checkpoint2-model_part-1.pt" in ask("inspect", "run").only("broken-file")["message"]


@pytest.mark.parametrize("table", [(16, 2), (8, 4)])
def test_metas_table_may_be_cut_either_way(table):
    for rank in (0, 1):
        weights = {"tok_embeddings.weight": torch.zeros(table), "norm.weight": torch.zeros(4)}
        save(f"llama/consolidated.0{rank}.pth", weights)
    assert shapes("llama")["tok_embeddings.weight"] == (16, 4)


def test_a_sweep_over_matrix_ranks_is_no_set():
    for rank in (4, 8):
        save(f"sweep/model_rank_{rank}.pt", {"a.weight": torch.zeros(rank, 4)})
    ask("inspect", "sweep").assert_clean()


def accelerate_state():
    for rank in range(3):
        save(f"state/random_states_{rank}.pkl", {"step": 1})
    for name in ("model", "model_1"):
        save_file({"a.weight": torch.zeros(2, 2)}, f"state/{name}.safetensors")
    save("state/optimizer_1.bin", optimizer_state())
    dcp.save({"optimizer": {"state": {"a": torch.zeros(2)}}}, checkpoint_id="state/optimizer_0", no_dist=True)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("name", ["model_1.safetensors", "optimizer_1.bin", "optimizer_0/__0_0.distcp"])
def test_all_of_accelerates_state_is_read(name):
    accelerate_state()
    ask("inspect", "state").assert_clean()
    os.truncate(f"state/{name}", 20)
    assert name in ask("inspect", "state").only("broken-file")["message"]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_gap_in_the_random_states_is_a_warning():
    accelerate_state()
    os.remove("state/random_states_1.pkl")
    assert ask("inspect", "state").only("broken-file")["severity"] == "warning"


def test_inspect_does_not_advise_the_command_that_it_refused():
    for step in (1, 2):
        Path(f"run/step{step}").mkdir(parents=True)
        Path(f"run/step{step}/notes.txt").write_text("no weights")
    answer = ask("inspect", "run")
    assert answer.status == 2
    assert "ckptcheck inspect" not in str(answer)


def test_one_ranks_file_points_to_its_folder():
    names = {"model_world_size_2_rank_0.pt": "ckptcheck inspect actor", "model.pt": "full state dict"}
    for name, advice in names.items():
        save(f"actor/{name}", {"flat_param": torch.zeros(4)})
        assert advice in str(ask("inspect", f"actor/{name}").only("partial-checkpoint")["fixes"][0])


def test_numbered_files_of_no_known_split_are_not_called_broken():
    for number in (0, 1):
        save(f"stages/model_rank{number}.pt", {f"stage{number}.weight": torch.zeros(2, 2)})
        save(f"pieces/model-shard{number + 1}.pt", {f"piece{number}.weight": torch.zeros(2, 2)})
        save(f"alike/model_rank{number}.pt", {"a.weight": torch.zeros(2, 2)})
    assert ask("inspect", "stages").alarms == ask("inspect", "pieces").alarms == []
    assert ask("inspect", "alike").skips("copies or slices")


def test_the_chunks_of_a_virtual_pipeline_take_turns():
    for stage in (0, 1):
        layers = ({"layers.0.norm.weight": torch.zeros(2 * chunk + stage + 1)} for chunk in (0, 1))
        content = {f"model{chunk}": {"encoder": layer} for chunk, layer in enumerate(layers)}
        save(f"iter_1/mp_rank_00_00{stage}/model_optim_rng.pt", content)
    assert shapes("iter_1") == {f"encoder.layers.{layer}.norm.weight": (layer + 1,) for layer in range(4)}


def test_each_expert_rank_adds_its_own_experts():
    name = "layers.0.mlp.experts.local_experts.{}.linear_fc1.weight"
    for rank in (0, 1):
        content = {"args": {"expert_model_parallel_size": 2}, "model": {name.format(0): torch.zeros(2, 2)}}
        save(f"iter_1/mp_rank_00_00{rank}/model_optim_rng.pt", content)
    assert list(shapes("iter_1")) == [name.format(0), name.format(1)]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_save_of_megatron_takes_any_parallel_sizes():
    dcp.save({"decoder.fc.weight": torch.zeros(2, 2)}, checkpoint_id="ck/iter_0000005", no_dist=True)
    args = argparse.Namespace(num_layers=2, tensor_model_parallel_size=1, pipeline_model_parallel_size=1)
    save("ck/iter_0000005/common.pt", {"args": args, "iteration": 5, "optimizer": {"param_groups": []}})
    Path("ck", TRACKER).write_text("5")
    pretrain("--load", "ck").assert_clean()
    pretrain("--load", "ck", "--num-layers", 3).only("setting-changed")
