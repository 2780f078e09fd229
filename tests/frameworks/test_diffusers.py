"""Bare LoRA files, against the models that they go on."""

import pytest
import torch
from safetensors.torch import save_file

from ckptcheck.frameworks.diffusers.module_names import module_name
from tests.models import write
from tests.support import ask

DIFFUSERS = "down_blocks.1.attentions.0.transformer_blocks.0.attn2.to_k"
ORIGINAL = "input_blocks.4.1.transformer_blocks.0.attn2.to_k"
KOHYA = ("lora_down.weight", "lora_up.weight")


def lora(module, endings=KOHYA, more=None):
    down, up = (f"{module}.{ending}" for ending in endings)
    save_file({down: torch.zeros(2, 6), up: torch.zeros(4, 2), **(more or {})}, "lora.safetensors")
    return "lora.safetensors"


def base(module, width=6):
    save_file({f"{module}.weight": torch.zeros(4, width)}, "base.safetensors")
    return "base.safetensors"


@pytest.mark.parametrize("layer", [DIFFUSERS, f"model.diffusion_model.{ORIGINAL}"])
@pytest.mark.parametrize(
    ("module", "endings"),
    [
        (f"unet.{DIFFUSERS}", ("lora_A.weight", "lora_B.weight")),
        (f"unet.{DIFFUSERS}", ("lora.down.weight", "lora.up.weight")),
        (DIFFUSERS.replace("to_k", "processor.to_k_lora"), ("down.weight", "up.weight")),
        (f"lora_unet_{DIFFUSERS.replace('.', '_')}", KOHYA),
        (f"lora_unet_{ORIGINAL.replace('.', '_')}", KOHYA),
    ],
)
def test_every_spelling_meets_its_layer(layer, module, endings):
    file = lora(module, endings)
    ask("diff", file, base(layer)).assert_clean()
    wrong = ask("diff", file, base(layer, 10)).only("shape-mismatch")
    assert (wrong["data"]["checkpoint"], wrong["data"]["target"]) == (6, 10)


def test_a_text_encoder_that_the_base_lacks_is_a_gap():
    more = {"lora_te_text_model_encoder_layers_0_mlp_fc1.lora_up.weight": torch.zeros(4, 2)}
    answer = ask("diff", lora(f"unet.{DIFFUSERS}", more=more), base(DIFFUSERS))
    assert answer.alarms == []
    assert answer.skips("holds no text encoder")


def test_a_block_that_the_base_lacks_is_named():
    more = {f"unet.{DIFFUSERS.replace('blocks.1', 'blocks.3')}.lora_up.weight": torch.zeros(4, 2)}
    ask("diff", lora(f"unet.{DIFFUSERS}", more=more), base(DIFFUSERS)).only("unexpected-keys")


def test_names_that_are_not_translated_get_no_verdict():
    file = lora("lora_unet_double_blocks_0_img_attn_proj")
    assert ask("diff", file, base("transformer_blocks.0.attn.to_out.0")).status == 2


def test_the_original_names_are_translated_as_diffusers_translates_them():
    single_file = pytest.importorskip("diffusers.loaders.single_file_utils")
    resnet = ["in_layers.2", "out_layers.3", "emb_layers.1", "skip_connection"]
    names = ["input_blocks.0.0", "out.2", "time_embed.0", "time_embed.2", "middle_block.1.proj_in"]
    names += [f"middle_block.{place}.{part}" for place in (0, 2) for part in resnet]
    names += ["input_blocks.3.0.op", "output_blocks.2.2.conv"]
    for block in [*(f"input_blocks.{n}" for n in (1, 2, 4, 5)), *(f"output_blocks.{n}" for n in range(6))]:
        names += [f"{block}.1.proj_in", *(f"{block}.0.{part}" for part in resnet)]
    weights = {f"model.diffusion_model.{name}.{leaf}": name for name in names for leaf in ("weight", "bias")}
    config = {"layers_per_block": 2, "class_embed_type": None, "addition_embed_type": None}
    converted = single_file.convert_ldm_unet_checkpoint(weights, {**config, "num_class_embeds": None})
    theirs = {old: new[:-7].replace(".", "_") for new, old in converted.items() if new.endswith(".weight")}
    assert {name: module_name(name, 3).name for name in names} == {name: theirs[name] for name in names}


PIPELINE_SCRIPT = """\
from diffusers import StableDiffusionPipeline
pipe = StableDiffusionPipeline.from_single_file("base.safetensors")
pipe.load_lora_weights({})
"""


@pytest.mark.parametrize(
    "line",
    [
        "train.py --pretrained_model_name_or_path base.safetensors --network_weights lora.safetensors",
        "gen_img.py --ckpt base.safetensors --network_weights lora.safetensors",
        "tune.py --base base.safetensors --lora_path lora.safetensors --vae vae.safetensors",
        "by_file.py",
        "by_folder.py",
    ],
)
def test_launch_compares_a_lora_with_the_base_of_its_command(line):
    write("by_file.py", PIPELINE_SCRIPT.format('"lora.safetensors"'))
    write("by_folder.py", PIPELINE_SCRIPT.format('".", weight_name="lora.safetensors"'))
    save_file({"decoder.conv_in.weight": torch.zeros(2, 2)}, "vae.safetensors")
    lora(f"lora_unet_{DIFFUSERS.replace('.', '_')}")
    base(DIFFUSERS)
    answer = ask("launch", "--", "python", *line.split())
    assert answer.alarms == []
    assert "names, shapes and dtypes of 2 tensors in base.safetensors" in answer["checked"]
    base(DIFFUSERS, 10)
    ask("launch", "--", "python", *line.split()).only("shape-mismatch")


def test_launch_does_not_guess_which_of_two_bases_a_lora_is_for():
    line = f"python tune.py --first {base(DIFFUSERS, 10)} --second other.safetensors"
    save_file({f"{DIFFUSERS}.weight": torch.zeros(4, 6)}, "other.safetensors")
    answer = ask("launch", "--", *line.split(), "--lora", lora(f"unet.{DIFFUSERS}"))
    assert answer.alarms == []
    assert answer.skips("--lora")
