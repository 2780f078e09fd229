import json
import os
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

from tests.models import as_torch_sees, described, save, write
from tests.support import ask


def tiny(seed=0):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=20, **sizes))


@pytest.fixture
def sharded():
    tiny().save_pretrained("model", max_shard_size="2kB")
    return sorted(Path("model").glob("model-*"))


def edit_index(change):
    index = Path("model/model.safetensors.index.json")
    table = json.loads(index.read_text())
    change(table["weight_map"])
    index.write_text(json.dumps(table))


@pytest.mark.parametrize("path", ["model", "model/model.safetensors.index.json"])
def test_shards_are_one_model(sharded, path):
    answer = ask("inspect", path)
    answer.assert_clean()
    assert described(answer) == as_torch_sees(tiny().state_dict())
    assert answer["checkpoint"]["settings"]["model_type"] == "llama"


def test_one_shard_alone_says_that_there_are_more(sharded):
    assert [finding["rule"] for finding in ask("inspect", sharded[0]).of("note")] == ["partial-checkpoint"]


@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 600)])
def test_a_missing_or_cut_shard_is_named(sharded, damage):
    damage(sharded[1])
    assert sharded[1].name in ask("inspect", "model").only("broken-file")["message"]


def test_an_index_is_known_by_its_name_where_its_start_says_nothing(sharded):
    index = Path("model/model.safetensors.index.json")
    index.write_text(json.dumps({"notes": "x" * 5000} | json.loads(index.read_text())))
    ask("inspect", "model").assert_clean()
    index.write_text(f"// edited\n{index.read_text()}")
    assert "not valid JSON" in ask("inspect", "model").only("broken-file")["message"]


def test_shards_without_their_index_are_broken(sharded):
    os.remove("model/model.safetensors.index.json")
    assert "index" in ask("inspect", "model").only("broken-file")["message"]


def test_a_listed_tensor_that_no_shard_holds_is_broken(sharded):
    edit_index(lambda places: places.update({"extra.weight": sharded[0].name}))
    assert ask("inspect", "model").only("broken-file")["keys"] == ["extra.weight"]


@pytest.mark.parametrize(
    "name", ["../other.pt", "{}/other.pt", "..\\other.pt", "a/../../other.pt", "C:other.pt"]
)
def test_an_index_may_not_point_outside_its_folder(sharded, name):
    save("other.pt", {"extra.weight": torch.ones(2)})
    edit_index(lambda places: places.update({"extra.weight": name.format(Path.cwd())}))
    assert "outside its folder" in ask("inspect", "model").only("broken-file")["message"]


def test_a_config_may_not_point_outside_its_folder():
    tiny().save_pretrained("model")
    write("model/config.json", json.dumps({"transformers_weights": f"../{save('other.pt', tiny())}"}))
    assert "outside its folder" in ask("inspect", "model").only("broken-file")["message"]


def test_links_into_the_hub_cache_are_followed(sharded):
    os.makedirs("snapshots/abc")
    os.mkdir("blobs")
    for number, file in enumerate(Path("model").iterdir()):
        file.rename(f"blobs/{number}")
        os.symlink(f"../../blobs/{number}", f"snapshots/abc/{file.name}")
    assert described(ask("inspect", "snapshots/abc")) == as_torch_sees(tiny().state_dict())


def test_a_variant_is_taken_only_where_nothing_else_is():
    tiny().half().save_pretrained("model", variant="fp16")
    assert described(ask("inspect", "model"))["lm_head.weight"][1] == "float16"
    tiny().save_pretrained("model")
    answer = ask("inspect", "model")
    assert described(answer)["lm_head.weight"][1] == "float32"
    assert answer.skips("model.fp16.safetensors")


@pytest.mark.parametrize("flags", [(), ("--values",)])
def test_an_old_whole_file_beside_new_shards_is_stale(flags):
    tiny(0).save_pretrained("model")
    tiny(1).save_pretrained("model", max_shard_size="2kB")
    loaded = transformers.AutoModelForCausalLM.from_pretrained("model")
    assert loaded.lm_head.weight.equal(tiny(0).lm_head.weight)
    assert "takes model.safetensors" in ask("inspect", "model", *flags).only("stale-file")["message"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_same_weights_in_two_formats_are_healthy(dtype):
    tiny().to(dtype).save_pretrained("model")
    save("model/pytorch_model.bin", tiny())
    assert ask("inspect", "model").skips("same weights")
    answer = ask("inspect", "model", "--values")
    answer.assert_clean()
    assert not answer.skips("same weights")


def test_two_model_folders_show_what_training_changed():
    model = tiny()
    model.save_pretrained("before")
    model.lm_head.weight.data += 1
    model.save_pretrained("after", max_shard_size="2kB")
    answer = ask("diff", "before", "after", "--values")
    assert [f["keys"] for f in answer["findings"] if f["data"].get("state") == "moved"] == [
        ["lm_head.weight"]
    ]


def test_an_adapter_folder():
    import peft

    peft.get_peft_model(tiny(), peft.LoraConfig(r=2, target_modules=["q_proj"])).save_pretrained("adapter")
    answer = ask("inspect", "adapter")
    answer.assert_clean()
    assert described(answer) == as_torch_sees(
        safetensors.torch.load_file("adapter/adapter_model.safetensors")
    )
    assert answer["checkpoint"]["settings"]["r"] == 2


def test_a_pipeline_is_its_components():
    import diffusers

    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    unet = diffusers.UNet2DModel(block_out_channels=[8], norm_num_groups=2, **blocks)
    diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()).save_pretrained("pipe")
    expected = as_torch_sees(unet.state_dict())
    assert described(ask("inspect", "pipe")) == {f"unet.{name}": facts for name, facts in expected.items()}
    assert described(ask("inspect", "pipe", "--key", "unet")) == expected
    os.remove("pipe/unet/diffusion_pytorch_model.safetensors")
    assert "no weights" in ask("inspect", "pipe").only("broken-file")["message"]
    shutil.rmtree("pipe/unet")
    assert "not there" in ask("inspect", "pipe").only("broken-file")["message"]
