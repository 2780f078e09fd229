"""What launch says about the contents of the files that a script restores."""

import os
import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

import pytest
import torch

from tests.models import LanguageModel, copy_fixtures, save, words, write_dictionary
from tests.shell.files import launch, write
from tests.support import ask

FAIRSEQ = (
    "-a transformer --encoder-layers 2 --decoder-layers 2 --encoder-embed-dim 8 --decoder-embed-dim 8 "
    "--encoder-ffn-embed-dim 16 --decoder-ffn-embed-dim 16 --encoder-attention-heads 2 "
    "--decoder-attention-heads 2 --optimizer adam --lr 0.01 --max-tokens 4000 --cpu --num-workers 0"
)
LEFTOVER = "checkpoints/checkpoint_last.pt"


def leave_behind():
    copy_fixtures()
    os.mkdir("checkpoints")
    shutil.copy("old.pt", LEFTOVER)


@pytest.mark.parametrize(
    ("flags", "rule", "logged"),
    [
        ("--max-epoch 3", None, "end of epoch 3"),
        ("--max-epoch 3 --encoder-layers 1", "setting-changed", "ensure that the architectures match"),
        ("--max-epoch 2", "resume-state", "done training in 0.0 seconds"),
    ],
    ids=["own run", "other model", "finished"],
)
def test_the_verdict_on_a_leftover_is_fairseqs(fairseq_python, flags, rule, logged):
    leave_behind()
    answer = launch(f"{fairseq_python} -m fairseq_cli.train old-bin {FAIRSEQ} {flags}")
    real = subprocess.run(["bash", "train.sh"], capture_output=True, text=True, check=False)
    assert logged in real.stdout + real.stderr
    assert answer.rules == ([rule] if rule else [])


def test_a_leftover_is_one_finding_and_its_fix_cures_it():
    leave_behind()
    text = f"fairseq-train data-bin {FAIRSEQ} --encoder-layers 3 --decoder-embed-dim 16"
    finding = launch(text).only("setting-changed")
    assert "checkpoint_last.pt, left there by another run" in finding["message"]
    launch(f"{text} {finding['fixes'][0]['title'].split()[-1]}").assert_clean()


def test_a_leftover_takes_the_place_of_the_model_to_fine_tune():
    leave_behind()
    finding = launch(f"fairseq-train old-bin {FAIRSEQ} --finetune-from-model old.pt").only("stale-file")
    assert "pass over --finetune-from-model old.pt" in finding["message"]


def test_a_fusion_run_cannot_resume_its_first_stage():
    leave_behind()
    saved = torch.load(LEFTOVER, weights_only=False)
    saved["cfg"]["model"].pretrained = "False"
    torch.save(saved, LEFTOVER)
    text = f"fairseq-train old-bin {FAIRSEQ} --pretrained True --pretrained-checkpoint old.pt"
    assert launch(text).only("setting-changed")["data"]["setting"] == "pretrained"
    launch(f"{text} --save-dir fusion").assert_clean()


@pytest.mark.parametrize(
    ("flags", "rules"),
    [
        ("old-bin --finetune-from-model old.pt --max-epoch 1", []),
        ("--fp16 old-bin --finetune-from-model old.pt --encoder-layers $(cat depth)", []),
        ("old-bin --restore-file old.pt --reset-optimizer --reset-dataloader --max-epoch 1", []),
        ("old-bin --restore-file old.pt --reset-optimizer --max-epoch 1", ["resume-state"]),
        ("old-bin --restore-file old.pt --optimizer sgd", ["resume-state"]),
        ("old-bin --finetune-from-model old.pt --encoder-attention-heads 4", ["setting-changed"]),
        ("data-bin --finetune-from-model old.pt", ["vocab-size", "vocab-size"]),
    ],
)
def test_a_restore_is_set_against_the_data_and_flags_of_its_command(flags, rules):
    copy_fixtures()
    assert launch(f"fairseq-train {FAIRSEQ} {flags}").rules == rules


def test_a_sweep_reports_a_misfit_once():
    copy_fixtures()
    run = f"fairseq-train old-bin {FAIRSEQ} --finetune-from-model old.pt --encoder-layers 3 --save-dir $n"
    launch(f"for n in 1 2 3; do {run} --update-freq $n; done").only("setting-changed")


def research_run(source="model.load_state_dict(saved)", **more):
    settings = Namespace(num_heads=2, depths=[2, 2], num_classes=37, activation="gelu")
    save("a.pt", {"model": LanguageModel().state_dict(), "args": settings, **more})
    write("train.py", source)


@pytest.mark.parametrize(
    ("source", "flags", "severities"),
    [
        ("", "--resume a.pt --num-heads 2 --depths 2 2 --lr 3", []),
        ("", "--resume a.pt --depths 2 4", ["error"]),
        ("", "--init_from a.pt --num-heads 4", ["warning"]),
        ("model.load_state_dict(saved)", "--init_from a.pt --num-heads 4", ["error"]),
        ("model.load_state_dict(saved)", "--init_from a.pt --num_classes 4", ["error"]),
        ("model.load_state_dict(saved, strict=False)", "--init_from a.pt --num_classes 4", []),
    ],
)
def test_other_code_is_judged_by_how_it_loads(source, flags, severities):
    research_run(source)
    assert [finding["severity"] for finding in launch(f"python train.py {flags}").alarms] == severities


@pytest.mark.parametrize("override", ["--num_heads 2", "model.num_heads=2", "--opts model.num_heads 2"])
def test_a_config_gives_settings_and_the_command_line_overrides_them(override):
    research_run()
    write("run.yaml", "resume: a.pt\nmodel:\n  num_heads: 4\n  depths: [2, 2]\n")
    assert launch("python train.py --cfg run.yaml").only("setting-changed")["data"]["target"] == 4
    launch(f"python train.py --cfg run.yaml {override}").assert_clean()


def test_a_vocabulary_flag_is_set_against_the_embedding():
    research_run()
    write_dictionary("dict.txt", words(50))
    assert launch("python train.py --load a.pt --vocab dict.txt").only("vocab-size")["severity"] == "error"


def test_a_shard_that_torchtune_lists_must_be_whole():
    for name in ("a.pt", "b.pt"):
        save(f"base/{name}", LanguageModel())
    write("tune.yaml", "checkpointer:\n  checkpoint_dir: base\n  checkpoint_files: [a.pt, b.pt]\n")
    ask("launch", "tune.yaml").assert_clean()
    Path("base/b.pt").write_bytes(Path("base/b.pt").read_bytes()[:900])
    assert "b.pt" in ask("launch", "tune.yaml").only("broken-file")["message"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A masked language model, a wider one, and Trainer checkpoints of a classifier and an adapter on it."""
    import peft
    import tokenizers
    import transformers

    home = tmp_path_factory.mktemp("trainer")

    def tokenizer(size):
        model = tokenizers.models.WordLevel({word: n for n, word in enumerate(words(size))}, "w0")
        return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(model))

    sizes = {"vocab_size": 20, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 12}
    for name, width in (("base", 8), ("wide", 16)):
        config = transformers.BertConfig(hidden_size=width, max_position_embeddings=6, **sizes)
        transformers.BertForMaskedLM(config).save_pretrained(home / name)
        tokenizer(20).save_pretrained(home / name)
    tokenizer(24).save_pretrained(home / "grown")
    model = transformers.BertForSequenceClassification.from_pretrained(home / "base", num_labels=3)
    options = transformers.TrainingArguments(home / "out", max_steps=2, use_cpu=True, report_to=[])
    examples = [{"input_ids": [1, 2], "labels": 2}] * 4
    transformers.Trainer(model, options, train_dataset=examples).train()
    model = transformers.BertForMaskedLM.from_pretrained(home / "base")
    model = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=["query"]))
    options = transformers.TrainingArguments(home / "lora", max_steps=2, use_cpu=True, report_to=[])
    transformers.Trainer(model, options, train_dataset=[{"input_ids": [1, 2], "labels": [1, 2]}] * 4).train()
    return home


@pytest.fixture
def trainer_files(trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    write("train.py", "AutoModel.from_pretrained(name)")


@pytest.mark.usefixtures("trainer_files")
@pytest.mark.parametrize(
    ("model", "steps", "rules"),
    [("base", 4, []), ("wide", 4, ["shape-mismatch"]), ("base", 2, ["resume-state"])],
)
def test_a_resume_is_set_against_the_model_that_the_script_builds(model, steps, rules):
    resume = f"--output_dir out --resume_from_checkpoint out/checkpoint-2 --max_steps {steps}"
    assert launch(f"python train.py --model_name_or_path {model} {resume}").rules == rules


@pytest.mark.usefixtures("trainer_files")
def test_a_larger_tokenizer_is_healthy_where_the_script_resizes():
    text = "python train.py --model_name_or_path base --tokenizer_name grown"
    assert launch(text).only("vocab-size")["severity"] == "error"
    write("train.py", "AutoModel.from_pretrained(name).resize_token_embeddings(len(tokenizer))")
    launch(text).assert_clean()


@pytest.mark.usefixtures("trainer_files")
def test_llama_factory_resumes_unasked_unless_told_to_overwrite():
    text = "model_name_or_path: wide\ntemplate: x\ndo_train: true\noutput_dir: out\nrope_scaling: linear\n"
    # Its default is LoRA, which cannot go on from a full run.
    write("sft.yaml", text)
    assert "all weights" in ask("launch", "sft.yaml").only("resume-state")["message"]
    write("sft.yaml", text + "finetuning_type: full\n")
    assert "left there by another run" in ask("launch", "sft.yaml").only("shape-mismatch")["message"]
    write("sft.yaml", text + "overwrite_output_dir: true\ndataset_dir: REMOTE:org/data\n")
    ask("launch", "sft.yaml").assert_clean()


def test_the_text_data_of_a_fork_is_not_taken_for_its_dictionary():
    copy_fixtures()
    write("train.tsv", "1\ta caption\n")
    launch(f"python train.py train.tsv {FAIRSEQ} --task caption --finetune-from-model old.pt").assert_clean()


def test_a_changed_setting_is_marked_at_its_own_line():
    research_run()
    assert launch("python train.py --resume a.pt \\\n --num-heads 4").only("setting-changed")["line"] == 2


def test_a_keyword_resume_needs_the_newest_file_whole():
    save("out/1.pt", LanguageModel())
    os.utime("out/1.pt", (1, 1))
    write("train.py", "model.load_state_dict(newest())")
    launch("python train.py --resume auto --out_dir out").assert_clean()
    Path("out/2.pt").write_bytes(Path("out/1.pt").read_bytes()[:900])
    assert "2.pt" in ask("launch", "train.sh").only("broken-file")["message"]


@pytest.mark.usefixtures("trainer_files")
def test_a_half_written_checkpoint_stops_an_unasked_resume():
    write("train.py", "get_last_checkpoint(folder)")
    write("out/checkpoint-3/config.json", "{}")
    text = "python train.py --model_name_or_path base --output_dir out --max_steps 9"
    assert "checkpoint-3" in launch(text).only("missing-file")["message"]
    write("out/checkpoint-3/model.safetensors")
    assert "without being asked" in launch(text).only("broken-file")["effect"]


@pytest.mark.usefixtures("trainer_files")
@pytest.mark.parametrize(
    ("lines", "rules"),
    [
        ("base\nadapter_name_or_path: lora/checkpoint-2", []),
        ("wide\nadapter_name_or_path: lora/checkpoint-2", ["shape-mismatch"]),
        ("base\nresume_from_checkpoint: lora/checkpoint-2\nlora_rank: 2", []),
        ("base\nresume_from_checkpoint: lora/checkpoint-2\nlora_rank: 4", ["shape-mismatch"]),
    ],
)
def test_an_adapter_is_set_against_its_base_and_its_rank(lines, rules):
    write("sft.yaml", f"template: x\nmax_steps: 9\nmodel_name_or_path: {lines}")
    assert ask("launch", "sft.yaml").rules == rules


@pytest.mark.parametrize(
    ("flags", "rules"), [("", ["too-long"]), ("--skip-invalid-size-inputs-valid-test", [])]
)
def test_a_sentence_past_the_flags_limit_stops_validation(fairseq_python, flags, rules):
    copy_fixtures()
    train = f"{fairseq_python} -m fairseq_cli.train old-bin {FAIRSEQ} --max-epoch 1 --max-source-positions 9"
    assert launch(f"{train} {flags}").rules == rules
    real = subprocess.run(["bash", "train.sh"], capture_output=True, text=True, check=False)
    assert (real.returncode != 0, "is invalid" in real.stderr) == (bool(rules), bool(rules))


def test_the_numbers_are_read_on_request():
    save("a.pt", {"layer.weight": torch.full((2, 2), float("nan"))})
    assert launch("python train.py --load a.pt").skips("pass --values")
    ask("launch", "train.sh", "--values").only("bad-values")
