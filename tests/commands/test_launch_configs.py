"""Configs and command lines as projects other than the known trainers write them."""

import json

import pytest

from ckptcheck.config.hydra_process import HydraProcess
from ckptcheck.files.yaml_text import parse_commented_json, parse_yaml
from tests.shell.files import launch, weights, write

TRAIN = "python train.py"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9000\n"


def gaps(answer):
    return [f"{gap['what']} {gap['why']}" for gap in answer["skipped"] if gap["matters"]]


def test_tagged_references_follow_the_flags():
    write("a.yaml", "root: !PLACEHOLDER\nsub: {n: 2}\ninit_ckpt: !ref <root>/<sub[n]>/w.safetensors\n")
    weights("here/2/w.safetensors")
    launch(f"{TRAIN} a.yaml --root here").assert_clean()
    absent = launch(f"{TRAIN} a.yaml --root there").only("missing-file")
    assert absent["data"]["file"] == "there/2/w.safetensors"
    unfilled = launch(f"{TRAIN} a.yaml")
    unfilled.assert_clean()
    assert unfilled.skips("root")


@pytest.mark.parametrize("value", ["!ref <n> * 2", "!ref <n>//2", "!ref <n>+1", "!join [a, /b.pt]"])
def test_what_a_tag_computes_stays_open(value):
    assert "${!" in parse_yaml(f"n: 4\nm: {value}", 10, 100)["m"]


@pytest.mark.parametrize("part", ["<run>", "{run}", "{{ run }}", "%(run)s", "%04d", "${run}", "$run"])
def test_a_path_with_a_placeholder_is_a_gap(part):
    write("a.yaml", f"init_ckpt: 'saves/{part}/w.pt'")
    answer = launch(f"{TRAIN} --config a.yaml")
    answer.assert_clean()
    assert any("init_ckpt" in gap for gap in gaps(answer))


def test_a_folder_that_is_really_named_so_is_no_placeholder():
    weights("{old}/other.safetensors")
    launch(f"{TRAIN} --init_ckpt '{{old}}/w.pt'").only("missing-file")


@pytest.mark.parametrize(
    "tail",
    [
        "SOLVER.BATCH 2 OUTPUT_DIR out MODEL.WEIGHTS {}",
        "--opts solver.batch 2 MODEL.WEIGHTS {}",
        "--eval-only MODEL.WEIGHTS {} SEED 1",
        "--cfg-options SOLVER.BATCH=2 MODEL.WEIGHTS={}",
    ],
)
def test_trailing_overrides_are_settings(tail):
    write("a.yaml", "MODEL:\n  DEPTH: 2\n")
    weights("w.safetensors")
    line = f"{TRAIN} --config-file a.yaml {tail}"
    healthy = launch(line.format("w.safetensors"))
    healthy.assert_clean()
    assert not healthy.skips("does not exist")
    assert launch(line.format("gone.pth")).only("missing-file")["message"].startswith("MODEL.WEIGHTS names")


COMMENTED = '{\n\t"site": "http://a//b", // a "remark"\n\t"init_ckpt": "gone.pth", "lr": 1e-4,\n}\n'


def test_commented_json_keeps_its_texts():
    assert parse_commented_json(COMMENTED, 9, 99) == {
        "site": "http://a//b",
        "init_ckpt": "gone.pth",
        "lr": 1e-4,
    }


@pytest.mark.parametrize("text", ['{"a": 1 "b": 2}', '{"a": True}', "{a: 1}", '{"a": [1 2]}', "a: 1", ""])
def test_other_departures_from_json_are_refused(text):
    with pytest.raises(ValueError):
        parse_commented_json(text, 9, 99)


def test_commented_json_is_read_as_the_program_would():
    write("a.json", COMMENTED)
    line = f"{TRAIN} --opt a.json"
    assert launch(line).skips("comments or trailing commas")
    write("train.py", "from tools import reading")
    write("tools/reading.py", "import json\njson.loads(text.split('//')[0])")
    taken = launch(line)
    assert taken.only("missing-file")["line"] == 3 and not taken.skips("comments")
    write("train.py", "import json\njson.load(file)")
    strict = launch(line)
    assert "missing-file" not in strict.rules and strict.skips("not valid JSON")


def test_a_models_config_must_be_plain_json():
    write("config.json", '{"architectures": ["Net"], "init_ckpt": "gone.pth",}')
    answer = launch(f"{TRAIN} --config config.json")
    assert "missing-file" not in answer.rules and answer.skips("not valid JSON")


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize("key", ["pretrained_model_path", "painter"])
def test_each_part_of_a_pipeline_in_a_list_of_runs_is_intact(runs, key):
    parts = {"unet": ["diffusers", "UNet2DModel"], "text_encoder": ["transformers", "CLIPTextModel"]}
    write("sd/model_index.json", json.dumps({"_class_name": "Pipeline", **parts}))
    for part, name in (("unet", "diffusion_pytorch_model"), ("text_encoder", "model")):
        write(f"sd/{part}/config.json", "{}"), weights(f"sd/{part}/{name}.safetensors")
    write("a.yaml", f"- steps: 2\n  {key}: ./sd\n" * runs)
    launch("python paint.py --config a.yaml").assert_clean()
    write("sd/unet/diffusion_pytorch_model.safetensors", POINTER)
    assert launch("python paint.py --config a.yaml").only("broken-file")["line"] == 2


def test_a_script_named_tune_is_not_torchtune():
    write("tune.py", "import torch")
    effect = launch("python tune.py --resume gone/w.pt").only("missing-file")
    assert "torchtune" not in json.dumps(effect)


@pytest.mark.parametrize("defaults", ["", "defaults: [_self_]\n"])
def test_an_override_of_no_key(defaults, monkeypatch):
    write("train.py", "import hydra\n@hydra.main(config_path='conf', config_name='a')\ndef main(c): pass")
    write("conf/a.yaml", f"{defaults}m:\n  width: 2\n")
    launch(f"{TRAIN} m.typo=3").only("broken-file")

    monkeypatch.setattr(HydraProcess, "ask", lambda *_: None)
    monkeypatch.setattr(HydraProcess, "obstacle", "Hydra is not installed")
    assert launch(f"{TRAIN} m.typo=3").skips("m.typo")
    assert not launch(f"{TRAIN} m.width=3 +m.depth=1").skips("Hydra")


GET_CONFIG = """
    def get_config():
        config = ConfigDict()
        config.model = model = ConfigDict()
        model.init_ckpt = 'gone.pth'
        config.resume = pick()
        return config
"""


@pytest.mark.parametrize(
    ("flag", "name", "text", "line"),
    [
        ("--config", "a.ini", "[model]\nwidth = 2\ninit_ckpt = gone.pth ; a remark", 3),
        ("--gin_file", "a.gin", "START = 'gone.pth'\ntrain.init_ckpt = %START\ntrain.net = @Net()", 2),
        ("--config", "a.py", GET_CONFIG, 4),
    ],
)
def test_configs_in_other_languages(flag, name, text, line):
    write(name, text)
    found = launch(f"{TRAIN} {flag} {name}").only("missing-file")
    assert (found["path"], found["line"], found["data"]["file"]) == (name, line, "gone.pth")


def test_an_override_of_get_config():
    write("a.py", GET_CONFIG), weights("w.safetensors")
    launch(f"{TRAIN} --config=a.py:small --config.model.init_ckpt=w.safetensors").assert_clean()


@pytest.mark.parametrize("ending", [":encoder:encoder", "#500"])
def test_a_selector_is_no_part_of_the_path(ending):
    weights("w.safetensors")
    launch(f"{TRAIN} --init_param w.safetensors{ending}").assert_clean()
    assert launch(f"{TRAIN} --init_param v.pth{ending}").only("missing-file")["data"]["file"] == "v.pth"


def test_each_of_a_repeated_flags_files_is_needed():
    write("dump/text", "a b")
    answer = launch(
        f"{TRAIN} --train_data_and_type dump/wav.scp,speech,sound --train_data_and_type dump/text,a,b"
    )
    assert answer.only("missing-file")["data"]["file"] == "dump/wav.scp" and not gaps(answer)


def test_the_folders_of_a_data_config():
    write("sets.toml", "[[sets]]\n[[sets.parts]]\nimage_dir = 'pictures/cats'\nending = '.txt'")
    line = f"{TRAIN} --dataset_config sets.toml"
    found = launch(line).only("missing-file")
    assert (found["path"], found["line"]) == ("sets.toml", 3)
    write("pictures/cats/0.txt", "a cat")
    launch(line).assert_clean()


def test_a_file_that_the_loader_fetches_is_not_missing():
    write(
        "a.yaml",
        "start: !new:Loader\n  loadables: {lm: x}\n  paths: {lm: org/net/lm.ckpt, tokenizer: org/net/t.ckpt}",
    )
    answer = launch(f"{TRAIN} a.yaml")
    answer.assert_clean()
    assert answer.skips("org/net it is taken for a name on the Hub")


def test_a_checkpoint_named_without_its_ending():
    write("start/best.pdparams", "x")
    launch(f"{TRAIN} -o Global.pretrained_model=start/best").assert_clean()


def test_the_parts_of_a_pipeline_without_its_index():
    for part in ("unet", "vae"):
        write(f"sd/{part}/config.json", "{}"), weights(f"sd/{part}/diffusion_pytorch_model.safetensors")
    launch(f"{TRAIN} --painter sd").assert_clean()
    write("sd/vae/diffusion_pytorch_model.safetensors", POINTER)
    launch(f"{TRAIN} --painter sd").only("broken-file")


def test_a_pattern_for_names_is_no_input():
    write("a.yaml", "teacher_file: 'runs/{name}/t.pt'\nkeep: '{epoch}.ckpt'\nstart_token: <s>")
    assert [gap.split()[0] for gap in gaps(launch(f"{TRAIN} -c a.yaml"))] == ["teacher_file"]


@pytest.mark.parametrize(
    ("text", "is_hub_name", "is_mentioned"),
    [
        ("callbacks: {model_checkpoint: {monitor: val/acc}}", False, False),
        ("metric_for_best_model: val/acc", False, False),
        ("model: {watch: val/acc}", False, True),
        ("validation: val/acc", False, True),
        ("model: {name: val/acc}", True, True),
        ("model: {backbone: val/acc}", True, True),
        ("data: {train: val/acc}", True, True),
        ("teacher: val/acc", True, True),
    ],
)
def test_a_value_is_a_hub_name_only_where_its_key_says_so(text, is_hub_name, is_mentioned):
    write("a.yaml", f"lr: 0.1\n{text}\n")
    answer = launch(f"{TRAIN} --config a.yaml")
    assert answer.alarms == []
    assert answer.skips("Hub") == is_hub_name, answer
    assert ("val/acc" in str(answer)) == is_mentioned, answer
