"""What a job's inputs show without a model: stated sizes, its own saves, and a reward model's head."""

import numpy
import pytest
import torch
from safetensors.numpy import save_file

from tests.shell.files import launch, weights, write

TRAIN = "python train.py"
LAYERS = """
    rows: {}
    vocab_file: vocab.txt
    table: !new:torch.nn.Embedding
        num_embeddings: !ref <rows>
    head: !new:torch.nn.Linear
        out_features: !ref <rows>
"""


def tokens(number, path="vocab.txt"):
    write(path, "".join(f"w{n}\n" for n in range(number)))


@pytest.mark.parametrize(
    ("rows", "fits"), [(41, True), (43, True), (48, True), (64, True), (40, False), (50, False)]
)
def test_stated_rows_against_the_vocabulary(rows, fits):
    tokens(41), write("a.yaml", LAYERS.format(rows))
    answer = launch(f"{TRAIN} a.yaml")
    if fits:
        answer.assert_clean()
    else:
        found = answer.only("vocab-size")
        assert (found["severity"], found["data"]["rows"], found["data"]["tokens"]) == ("warning", rows, 41)


@pytest.mark.parametrize(
    "flags",
    [
        "--vocab vocab.txt --vocab_size 500",
        "--vocab vocab.txt --vocab_size 777",
        "--vocab vocab.txt --vocab_size 600 speakers.num_embeddings=4",
        "--vocab vocab.txt --label_vocab tags.txt --vocab_size 600",
        "--src_vocab vocab.txt --tgt_vocab tags.txt --src_vocab_size 600 --tgt_vocab_size 9",
    ],
)
def test_sizes_that_are_meant(flags):
    tokens(600), write("tags.txt", "".join(f"t{n}\n" for n in range(9)))
    launch(f"{TRAIN} {flags}").assert_clean()


def test_each_side_meets_its_own_size():
    tokens(30), write("tags.txt", "".join(f"t{n}\n" for n in range(9)))
    flags = "--src_vocab vocab.txt --tgt_vocab tags.txt --src_vocab_size 9 --tgt_vocab_size 30"
    assert launch(f"{TRAIN} {flags}").only("vocab-size")["data"]["setting"] == "--src_vocab_size"


@pytest.mark.parametrize(
    "asked", ["--resume", "--resume auto", "--auto_resume", "--resume_from_checkpoint True"]
)
def test_a_resume_from_exports_alone(asked):
    line = f"{TRAIN} --output_dir out {asked}"
    first = launch(line)
    first.assert_clean()
    weights(
        "out/2025-01-01/epoch2/adapter_model.safetensors", "out/2025-02-01/epoch2/adapter_model.safetensors"
    )
    write("out/2025-01-01/latest", "global_step7")
    exported = launch(line)
    assert "out/2025-02-01 holds only weights" in exported.only("resume-state")["message"]
    write("out/2025-02-01/latest", "global_step7")
    healthy = launch(line)
    healthy.assert_clean()
    assert healthy.skips("the script picks it")
    assert not any("first run" in text for answer in (first, exported, healthy) for text in answer["checked"])


def test_state_inside_the_files_is_seen():
    model, line = torch.nn.Linear(2, 2), f"{TRAIN} --save_dir out --resume"
    write("out/log.txt")
    torch.save(model.state_dict(), "out/model_1.pt")
    launch(line).only("resume-state")
    launch(f"{line} out").only("resume-state")
    assert not launch(f"{TRAIN} --save_dir out\n{line}").alarms
    assert not launch(f"{line} --eval").alarms
    torch.save(
        {"m": model.state_dict(), "o": torch.optim.Adam(model.parameters()).state_dict()}, "out/run_1.pt"
    )
    launch(line).assert_clean()


def test_weights_that_are_kept_for_a_resume():
    weights("out/latest_net.safetensors")
    launch(f"{TRAIN} --save_dir out --continue_train").assert_clean()


def tensors(path, **shapes):
    write(path)
    save_file({name.replace("__", "."): numpy.ones(shape, "float32") for name, shape in shapes.items()}, path)


def language_model(folder):
    write(f"{folder}/config.json", "{}")
    tensors(f"{folder}/model.safetensors", model__embed_tokens__weight=(6, 4))


def test_a_reward_adapter_needs_its_value_head():
    language_model("base")
    write("rm/adapter_config.json", '{"peft_type": "LORA", "r": 1, "target_modules": ["q"]}')
    tensors("rm/adapter_model.safetensors", q__lora_A__weight=(1, 4), q__lora_B__weight=(4, 1))
    line = "llamafactory-cli train --model_name_or_path base --reward_model rm --stage"
    assert launch(f"{line} ppo").only("missing-keys")["severity"] == "error"
    assert launch(f"{TRAIN} --critic_model_path rm").only("missing-keys")["severity"] == "warning"
    launch(f"{line} sft").assert_clean()
    tensors("rm/value_head.safetensors", v_head__summary__weight=(1, 4))
    launch(f"{line} ppo").assert_clean()


def test_a_language_model_is_no_reward_model():
    language_model("lm"), language_model("scorer")
    tensors("scorer/model.safetensors", model__embed_tokens__weight=(6, 4), score__weight=(1, 4))
    assert launch(f"{TRAIN} --reward_model_path lm").only("missing-keys")["severity"] == "warning"
    launch(f"{TRAIN} --reward_model_path scorer --critic_model_path lm").assert_clean()
    launch("python train_reward.py --reward_model_path lm").assert_clean()
