"""`launch` on resumes and adapters. Where the trainer installs, it is really resumed and must agree."""

import json
import runpy
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

from tests.models import copy_fixtures, save, write
from tests.support import ask

TRAINER_SCRIPT = """\
from dataclasses import dataclass
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, HfArgumentParser, Trainer, TrainingArguments
import sys

@dataclass
class ModelArguments:
    model_name_or_path: str
    use_peft: bool = False
    lora_target_modules: list[str] | None = None

parser = HfArgumentParser((ModelArguments, TrainingArguments))
is_file = sys.argv[1].endswith(".yaml")
own, args = parser.parse_yaml_file(sys.argv[1]) if is_file else parser.parse_args_into_dataclasses()
model = AutoModelForCausalLM.from_pretrained(own.model_name_or_path)
if own.use_peft:
    model = get_peft_model(model, LoraConfig(target_modules=own.lora_target_modules))
steps = []
model.register_forward_hook(lambda *_: steps.append(1))
trainer = Trainer(model=model, args=args, train_dataset=[{"input_ids": [3, 4], "labels": [3, 4]}] * 32)
trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
"""
LIGHTNING_SCRIPT = """\
import argparse, lightning, torch
parser = argparse.ArgumentParser()
parser.add_argument("--go-on")
parser.add_argument("--keep", default="all")
args = parser.parse_args()

class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def on_save_checkpoint(self, checkpoint):
        checkpoint["notes"] = argparse.Namespace() if args.keep == "classes" else None
    def training_step(self, batch):
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

trainer = lightning.Trainer(max_epochs=2 if args.go_on else 1, logger=False, enable_checkpointing=False)
trainer.fit(Net(), torch.utils.data.DataLoader(torch.ones(2, 2)), ckpt_path=args.go_on)
if not args.go_on:
    trainer.save_checkpoint("first.ckpt", args.keep == "weights")
"""
LORA = "--use_peft --lora_target_modules q_proj v_proj"
FIRST_RUNS = {"full": "", "lora": LORA, "adafactor": "--optim adafactor"}


def really_run(words):
    with mock.patch.object(sys, "argv", words):
        return runpy.run_path(words[0])


def steps_taken(words):
    """None where it stops."""
    try:
        return len(really_run(words)["steps"])
    except (ValueError, KeyError):
        return None


def trainer_words(flags, folder="."):
    start = f"{folder}/train.py --model_name_or_path {folder}/base --max_steps 4 --save_steps 2 --use_cpu"
    return f"{start} {flags}".split()


@pytest.fixture(scope="module")
def _first_runs(tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("runs")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=16, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder / "base")
    write(folder / "train.py", TRAINER_SCRIPT)
    for name, flags in FIRST_RUNS.items():
        really_run(trainer_words(f"--output_dir {folder / name} {flags}", folder))
    return folder


@pytest.fixture
def runs(_first_runs):
    shutil.copytree(_first_runs, ".", dirs_exist_ok=True)


def errors(answer):
    return [finding["rule"] for finding in answer.of("error")]


@pytest.mark.parametrize(
    ("saved", "flags"),
    [
        ("full", ""),
        ("full", "--optim adafactor"),
        ("full", "--optim adagrad"),
        ("full", LORA),
        ("adafactor", ""),
        ("adafactor", "--optim adafactor"),
        ("lora", LORA),
        ("lora", f"{LORA} k_proj"),
        ("lora", f"{LORA} absent_proj"),
        ("lora", "--use_peft --lora_target_modules q_proj"),
    ],
)
def test_a_resume_fails_where_the_trainer_does_not_go_on(runs, saved, flags):
    words = trainer_words(f"--output_dir new --resume_from_checkpoint {saved}/checkpoint-2 {flags}")
    answer = ask("launch", "--", "python", *words)
    assert errors(answer) == ([] if steps_taken(words) == 2 else ["resume-state"])


def test_a_resume_flag_that_train_never_gets_starts_over(runs):
    write("train.py", TRAINER_SCRIPT.replace("resume_from_checkpoint=args.resume_from_checkpoint", ""))
    words = trainer_words("--output_dir new --resume_from_checkpoint full/checkpoint-2")
    assert "has no effect" in ask("launch", "--", "python", *words).only("resume-state")["message"]
    assert steps_taken(words) == 4


def test_a_trainer_class_of_the_user_may_read_the_flag_itself(runs):
    script = TRAINER_SCRIPT.replace("resume_from_checkpoint=args.resume_from_checkpoint", "")
    write("train.py", script.replace(" Trainer,", "") + "from mine import Trainer\n")
    words = trainer_words("--output_dir new --resume_from_checkpoint full/checkpoint-2")
    assert ask("launch", "--", "python", *words).alarms == []


def test_resuming_the_newest_needs_one(runs):
    write("run.yaml", "model_name_or_path: base\noutput_dir: new\nresume_from_checkpoint: true\n")
    ask("launch", "--", "python", "train.py", "run.yaml").only("resume-state")
    assert steps_taken(["train.py", "run.yaml"]) is None


def test_an_adapter_is_not_resumed_as_a_full_run(runs):
    flags = "--output_dir new --resume_from_checkpoint lora/checkpoint-2"
    ask("launch", "--", "trl", "sft", *trainer_words(flags)[1:]).only("resume-state")
    assert steps_taken(trainer_words(flags)) is None


@pytest.mark.parametrize("targets", [["c_attn"], ["c_attn", "q_proj"], "q_proj", r".*\.q_proj"])
def test_target_modules_are_refused_where_peft_finds_none(runs, targets):
    import peft
    import transformers

    config = {"base_model": "base", "sequence_len": 8, "adapter": "lora", "lora_target_modules": targets}
    answer = ask("launch", write("sft.json", json.dumps(config)))
    try:
        peft.get_peft_model(
            transformers.AutoModelForCausalLM.from_pretrained("base"), peft.LoraConfig(target_modules=targets)
        )
    except ValueError:
        answer.only("nothing-loads")
    else:
        assert answer.alarms == []


def test_a_lora_config_is_compared_with_the_built_base(runs):
    config = write("new/adapter_config.json", '{"peft_type": "LORA", "target_modules": ["c_attn"]}')
    assert "c_attn" in ask("diff", "base", config).only("nothing-loads")["message"]


@pytest.mark.parametrize(
    ("keep", "rules"), [("all", []), ("weights", ["resume-state"]), ("classes", ["needs-class"])]
)
def test_lightning_resumes_whichever_flag_reaches_fit(keep, rules):
    write("main.py", LIGHTNING_SCRIPT)
    really_run(["main.py", "--keep", keep])
    words = ["main.py", "--go-on", "first.ckpt"]
    assert ask("launch", "--", "python", *words).rules == rules
    if rules:
        with pytest.raises(Exception, match=r"only the model|Weights only load failed"):
            really_run(words)
    else:
        assert really_run(words)["trainer"].global_step == 4


def test_fsdp_keeps_its_optimizer_in_a_folder(runs):
    Path("full/checkpoint-2/optimizer.pt").unlink()
    words = trainer_words("--output_dir new --resume_from_checkpoint full/checkpoint-2")
    ask("launch", "--", "python", *words).only("resume-state")
    Path("full/checkpoint-2/optimizer_0").mkdir()
    assert ask("launch", "--", "python", *words).alarms == []


def test_deepspeed_resumes_only_its_own_saves(runs):
    write("zero.json", "{}")
    words = trainer_words("--output_dir new --resume_from_checkpoint full/checkpoint-2 --deepspeed zero.json")
    assert "global_step" in ask("launch", "--", "python", *words).only("resume-state")["message"]


@pytest.mark.parametrize(
    ("keys", "rules"),
    [
        ("output_dir: new", []),
        ("output_dir: full/checkpoint-2", ["stale-file"]),
        ("output_dir: full/checkpoint-2\noverwrite_output_dir: true", []),
        ("output_dir: new\nstage: rm\nresume_from_checkpoint: full/checkpoint-2", ["resume-state"]),
    ],
)
def test_what_llama_factory_does_with_its_output_folder(runs, keys, rules):
    write("sft.yaml", f"model_name_or_path: base\nfinetuning_type: full\ndo_train: true\n{keys}\n")
    assert ask("launch", "--", "llamafactory-cli", "train", "sft.yaml").rules == rules


@pytest.mark.parametrize(("recipe", "rules"), [("full_finetune", ["broken-file"]), ("lora_finetune", [])])
def test_torchtune_resumes_a_full_run_from_its_last_epoch(runs, recipe, rules):
    save("tuned/epoch_0/recipe_state.pt", {"seed": torch.ones(1)})
    Path("tuned/epoch_0/model.safetensors").write_bytes(Path("base/model.safetensors").read_bytes()[:-9])
    checkpointer = "{checkpoint_dir: base, checkpoint_files: [model.safetensors], output_dir: tuned}"
    write("run.yaml", f"checkpointer: {checkpointer}\nresume_from_checkpoint: true\n")
    assert ask("launch", "--", "tune", "run", recipe, "--config", "run.yaml").rules == rules


def test_an_index_without_metadata_is_refused_as_from_pretrained_does(runs):
    import transformers

    transformers.AutoModelForCausalLM.from_pretrained("base").save_pretrained("split", max_shard_size=1000)
    index = Path("split/model.safetensors.index.json")
    index.write_text(json.dumps({"weight_map": json.loads(index.read_text())["weight_map"]}))
    words = ("python", "train.py", "--model_name_or_path", "split")
    assert "metadata" in ask("launch", "--", *words).only("broken-file")["message"]
    with pytest.raises(KeyError):
        transformers.AutoModelForCausalLM.from_pretrained("split")
    index.write_text(json.dumps({**json.loads(index.read_text()), "metadata": {}}))
    transformers.AutoModelForCausalLM.from_pretrained("split")


@pytest.mark.parametrize(
    ("flags", "rules"), [("", []), ("--fp16", ["resume-state"]), ("--fp16 --reset-optimizer", [])]
)
def test_fairseq_asserts_the_wrapper_of_its_optimizer(flags, rules):
    copy_fixtures()
    line = f"fairseq-train old-bin --restore-file old.pt --optimizer adam --max-update 99 {flags}"
    assert ask("launch", "--", *line.split()).rules == rules


@pytest.mark.parametrize(("offline", "rules"), [("0", []), ("1", ["broken-file"])])
def test_a_shard_that_the_cache_lacks_is_fetched_unless_the_hub_is_offline(offline, rules):
    folder = "hub/models--lab--tiny/snapshots/main"
    shards = {name: f"pytorch_model-0000{n}-of-00002.bin" for n, name in enumerate("ab", 1)}
    save(f"{folder}/{shards['a']}", {"a": torch.ones(2)})
    write(f"{folder}/pytorch_model.bin.index.json", json.dumps({"metadata": {}, "weight_map": shards}))
    variables = f"HF_HUB_CACHE=hub HF_HUB_OFFLINE={offline} TRANSFORMERS_OFFLINE=0"
    assert ask("launch", "--", f"{variables} python train.py --model_name_or_path lab/tiny").rules == rules


def test_sbatch_reads_every_option_of_a_line_and_counts_nodes():
    save("work/2.pt", {"weight": torch.ones(2)})
    lines = "#SBATCH -J 'a b' -N 2 --chdir=work # there\npython train.py --init_from $SLURM_NNODES.pt\n"
    answer = ask("launch", write("job.sh", lines))
    assert (answer.alarms, answer.skips("work/2.pt")) == ([], True)


@pytest.mark.parametrize(("starter", "rules"), [("bash", []), ("sbatch", ["missing-file"])])
def test_under_sbatch_a_script_is_a_copy_elsewhere(starter, rules):
    save("start.pt", {"weight": torch.ones(2)})
    write("job.sh", 'cd "$(dirname "$0")"\npython train.py --init_from start.pt\n')
    assert ask("launch", "--", starter, "job.sh").rules == rules


def test_a_file_name_is_sought_in_the_folder_named_beside_it():
    teacher = "output_dir: new\nteacher_checkpointer: {checkpoint_dir: ./big, checkpoint_files: [a.pt]}"
    words = ("--", "python", "train.py", "--config", write("run.yaml", teacher))
    assert "checkpoint_dir" in ask("launch", *words).only("missing-file")["message"]
    save("big/b.pt", {"weight": torch.ones(2)})
    assert "big/a.pt" in ask("launch", *words).only("missing-file")["message"]
    save("big/a.pt", {"weight": torch.ones(2)})
    assert ask("launch", *words).alarms == []


def test_a_place_to_download_to_and_a_class_are_no_missing_files():
    write("run.yaml", "data: {class_path: lib.data.Alpaca, init_args: {download_dir: data/alpaca}}")
    answer = ask("launch", "--", "python", "train.py", "--config", "run.yaml")
    assert (answer.alarms, answer.skips("data/alpaca"), answer.skips("class_path")) == ([], True, False)


def test_an_empty_variable_leaves_megatrons_flag_without_a_value():
    script = write("job.sh", "FROM=\npython pretrain.py --load $FROM --tensor-model-parallel-size 1\n")
    assert ask("launch", script).only("broken-file")["message"] == "--load is given no value"


@pytest.mark.parametrize(
    ("lines", "ranks"),
    [
        ("#SBATCH -N 2 --ntasks-per-node=4\nsrun python", 8),
        ("#SBATCH --nodes=1 --ntasks=4\nsrun python", 4),
        ("#SBATCH -N 2 -n 8\nsrun -N1 -n 2 python", 2),
        (
            "#SBATCH -N 2 --gpus-per-node=4\nsrun torchrun --nnodes 2 --nproc_per_node $SLURM_GPUS_PER_NODE",
            8,
        ),
        ("#SBATCH -N 2 --ntasks-per-node=1\nsrun python", None),
        ("#SBATCH -N 2 --ntasks-per-node=4\npython", None),
        ("#SBATCH -N 2 --ntasks-per-node=4\nsrun accelerate launch", None),
        ("deepspeed --num_gpus 4", 4),
        ("deepspeed --hostfile hosts --num_gpus 4", None),
    ],
)
def test_ranks_are_counted_only_where_the_script_fixes_them(lines, ranks):
    for saved in {3, ranks or 3}:
        optimizer = torch.optim.SGD([torch.ones(2)], lr=0.1).state_dict()
        save("last.pt", {"model": {"weight": torch.ones(2)}, "optimizer": optimizer, "dp_world_size": saved})
        answer = ask("launch", write("job.sh", f"{lines} train.py --resume last.pt\n"))
        assert answer.rules == ([] if ranks in (None, saved) else ["resume-state"])


@pytest.mark.parametrize("launcher", ["env -C work", "env --chdir=work", "srun -D work"])
def test_a_launcher_may_change_the_folder(launcher):
    save("work/start.pt", {"weight": torch.ones(2)})
    assert ask("launch", "--", f"{launcher} python train.py --init_from start.pt").alarms == []


def test_a_pattern_for_paths_that_loading_may_rename_is_a_gap():
    save("base/pytorch_model.bin", {"model.layers.0.mlp.up_proj.weight": torch.ones(2, 2)})
    write("base/config.json", '{"architectures": ["Qwen2VLForConditionalGeneration"]}')
    targets = r"model.language_model.layers.\d+.mlp.up_proj"
    config = {"base_model": "base", "sequence_len": 8, "adapter": "lora", "lora_target_modules": targets}
    answer = ask("launch", write("sft.json", json.dumps(config)))
    assert (answer.alarms, answer.skips("may rename")) == ([], True)
