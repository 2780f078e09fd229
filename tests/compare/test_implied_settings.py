"""Settings that the shapes show, against a config or flags, where the checkpoint saved none."""

import json

import pytest
import torch

from tests import true_sizes
from tests.models import save, write
from tests.support import ask

pytestmark = pytest.mark.usefixtures("_in_empty_folder")

BLOCK = {"norm1.weight": (12,), "attn.qkv.weight": (36, 12), "mlp.fc2.weight": (12, 40)}
BLOCK |= {"attn.qkv.lora_A.weight": (2, 12), "attn.qkv.lora_B.weight": (36, 2)}
SHAPES = {f"blocks.{layer}.{name}": shape for layer in range(3) for name, shape in BLOCK.items()}
SHAPES |= {"pos_embed": (1, 17, 12), "patch_embed.proj.weight": (12, 3, 8, 8), "head.weight": (37, 12)}
CONFIG = {"depth": 3, "embed_dim": 12, "mlp_dim": 40, "img_size": 32, "patch_size": 8, "in_chans": 3}
CONFIG |= {"num_classes": 37, "lora_rank": 2}


@pytest.fixture(autouse=True)
def _checkpoint(_in_empty_folder):
    save("old.pth", {name: torch.zeros(shape) for name, shape in SHAPES.items()})


def diff(config, *words):
    return ask("diff", "old.pth", write("new.json", json.dumps(config)), *words)


def test_inspect_gives_them():
    assert ask("inspect", "old.pth")["checkpoint"]["implied"] == {
        "layers": 3,
        "width": 12,
        "feed_forward": 40,
        "classes": 37,
        "image_size": 32,
        "patch_size": 8,
        "input_channels": 3,
        "lora_rank": 2,
    }


def test_shapes_that_agree_are_quiet_and_never_complete_the_answer():
    answer = diff({"model": CONFIG})
    answer.assert_clean()
    assert "8 sizes in new.json against the shapes" in answer["checked"] and not answer["complete"]


@pytest.mark.parametrize("name", CONFIG)
def test_each_size_that_differs_is_one_warning(name):
    finding = diff({"model": CONFIG | {name: CONFIG[name] * 4}}).only("shape-mismatch")
    assert finding["severity"] == "warning"
    assert finding["data"] == {"setting": name, "checkpoint": CONFIG[name], "target": CONFIG[name] * 4}


def test_another_part_a_background_class_and_an_allowed_tensor_are_quiet():
    diff({"depth": 3, "decoder_depth": 8, "neck": {"in_channels": 5}, "num_classes": 36}).assert_clean()
    diff({"depth": 3, "num_classes": 2}, "--allow", "head.*").assert_clean()


@pytest.mark.parametrize(
    ("script", "flags", "alarms"),
    [
        ("model.load_state_dict(state)", "--num-classes 2 --pretrained", 1),
        ("model.load_state_dict(state)\nmodel.head = Linear(12, 2)", "--num-classes 2 --pretrained", 0),
        ("model.load_state_dict(state, strict=False)", "--num-classes 2 --pretrained", 0),
        ("main()", "--num-classes 2 --initial-checkpoint", 1),
        ("main()", "--num-classes 2 --resume", 1),
        ("main()", "--img-size 64 --finetune", 1),
        ("interpolate_pos_embed(model, state)", "--img-size 64 --finetune", 0),
        ("main()", "--lora_rank 8 --per_device_train_batch_size 2 --init-from", 1),
        ("main()", "--depth 9 --teacher-ckpt", 0),
    ],
)
def test_launch_is_quiet_where_the_script_adapts_the_weights(script, flags, alarms):
    write("train.py", script)
    assert len(ask("launch", "--", "python", "train.py", *flags.split(), "old.pth").alarms) == alarms


def test_a_recurrent_model_shows_its_layers_and_width():
    save("rnn.pth", torch.nn.ModuleDict({"rnn": torch.nn.LSTM(5, 7, 2, bidirectional=True)}).state_dict())
    assert ask("inspect", "rnn.pth")["checkpoint"]["implied"] == {"layers": 2, "width": 7}


@pytest.mark.parametrize("family", ["gpt2", "bert", "mixtral", "vit", "swin", "bart", "clip", "resnet"])
def test_what_is_read_off_a_real_model_is_true(family):
    reading = true_sizes.read(true_sizes.LIBRARIES["transformers"][1](family))
    assert (reading.wrong, reading.alarms) == ([], [])
    assert reading.right or family == "clip"
