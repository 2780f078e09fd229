"""`same --outputs`, on real torch and transformers models."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from ckptcheck.commands.same import running
from ckptcheck.probe import outputs, weightless
from tests.support import ask, invoke

CODE = """
import torch
from torch import nn
from settings import ACTIVATION

class Net(nn.Module):
    def __init__(self, fused=False):
        super().__init__()
        self.first, self.act, self.drop = nn.Linear(4, 6), getattr(nn, ACTIVATION)(), nn.Dropout(0.5)
        self.parts = nn.ModuleList([nn.Linear(6, 10)] if fused else [nn.Linear(6, 5), nn.Linear(6, 5)])
        self.last, self.spare = nn.Linear(10, 3), nn.Linear(7, 7)

    def forward(self, x):
        x = self.drop(self.act(self.first(x.flatten(1))))
        return self.last(torch.cat([part(x) for part in self.parts], -1))
"""
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 3, "num_attention_heads": 2}
TEXT = {**SIZES, "vocab_size": 40, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SPEECH = {
    "d_model": 16,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "max_source_positions": 10,
}
SPEECH |= {"encoder_layers": 1, "decoder_layers": 1, "vocab_size": 40, "pad_token_id": 0, "eos_token_id": 2}


@pytest.fixture
def _in_this_process(monkeypatch):
    """Saves importing torch for each test."""

    def asked(_builder, question, *_):
        Path("scratch").mkdir(exist_ok=True)
        text = json.dumps({**question, "scratch": "scratch"}, default=str)
        return json.loads(json.dumps(outputs.answer(json.loads(text))))

    monkeypatch.setattr(running, "ask", asked)
    monkeypatch.setattr(weightless, "without_devices", nullcontext)
    for name in ("argv", "dont_write_bytecode"):
        monkeypatch.setattr(sys, name, getattr(sys, name))


quick = pytest.mark.usefixtures("_in_this_process")


def project(name, activation="ReLU", code=CODE):
    Path(name).mkdir()
    Path(name, "net.py").write_text(code)
    Path(name, "settings.py").write_text(f"ACTIVATION = {activation!r}")
    return f"{name}/net.py:Net"


def weights():
    torch.manual_seed(0)
    sizes = {"first": (6, 4), "parts.0": (5, 6), "parts.1": (5, 6), "last": (3, 10), "spare": (7, 7)}
    made = {f"{name}.weight": torch.randn(size) for name, size in sizes.items()}
    return made | {f"{name}.bias": torch.randn(size[0]) for name, size in sizes.items()}


def fused(old, order):
    new = {name: tensor for name, tensor in old.items() if "parts" not in name}
    return new | {
        f"parts.0.{own}": torch.cat([old[f"parts.{n}.{own}"] for n in order]) for own in ("weight", "bias")
    }


def run(old, new, old_model, new_model, *flags):
    torch.save(old, "old.pt")
    torch.save(new, "new.pt")
    np.savez("x.npz", x=np.random.default_rng(0).normal(size=(8, 4)))
    models = ("--old-model", old_model, "--new-model", new_model)
    return ask("same", "old.pt", "new.pt", "--outputs", *models, "--input", "x.npz", *flags)


def llama(**settings):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**TEXT, initializer_range=0.3, tie_word_embeddings=True, **settings)
    return transformers.LlamaForCausalLM(config)


def saved(model, folder):
    model.save_pretrained(folder)
    return folder


def test_two_versions_of_a_project_run_apart_and_contained():
    code = f"{CODE}\nopen('old.pt', 'w').close() if ACTIVATION == 'Tanh' else None\nopen('litter', 'w')"
    answer = run(weights(), weights(), project("v1", code=code), project("v2", "Tanh", code))
    assert answer.only("outputs-differ")["data"]["module"] == "act"
    assert not Path("litter").exists()
    assert torch.load("old.pt").keys() == weights().keys()


@quick
def test_outputs_tell_a_right_fusion_from_a_wrong_one():
    old, model = weights(), project("v1")
    right = run(old, fused(old, (0, 1)), model, model, "--new-arg", "fused=True")
    right.assert_clean()
    assert right["complete"]
    wrong = run(old, fused(old, (1, 0)), model, model, "--new-arg", "fused=True").only("outputs-differ")
    assert wrong["data"]["module"] == "last"
    assert "what it is given already differs" in wrong["effect"]
    x = torch.tensor(np.load("x.npz")["x"]).float()
    hidden = (x @ old["first.weight"].T + old["first.bias"]).relu()
    a, b = (hidden @ old[f"parts.{n}.weight"].T + old[f"parts.{n}.bias"] for n in (0, 1))
    change = (torch.cat([a, b], -1) - torch.cat([b, a], -1)) @ old["last.weight"].T
    assert wrong["data"]["max"] == pytest.approx(change.abs().max().item(), rel=1e-4)


@quick
def test_a_config_that_names_its_class_is_built():
    old, model = weights(), project("v1")
    Path("v1/train.yaml").write_text("model:\n  class_path: net.Net\n  init_args: {fused: true}\n")
    assert run(old, fused(old, (0, 1)), model, "v1/train.yaml")["complete"]
    assert run(old, fused(old, (1, 0)), model, "v1/train.yaml").rules == ["outputs-differ"]


@quick
def test_outputs_settle_no_layout_that_the_input_does_not_reach():
    old, model = weights(), project("v1")
    answer = run(old, old | {"spare.weight": old["spare.weight"].T}, model, model)
    assert answer.skips("the new layout of spare.weight")
    assert not answer["complete"]


@quick
def test_a_cast_gives_no_alarm_and_hides_no_small_difference():
    saved(llama(), "old")
    cast = ask("same", "old", saved(llama().to(torch.bfloat16), "cast"), "--outputs")
    cast.assert_clean()
    assert cast["complete"]
    other = ask("same", "old", saved(llama(rms_norm_eps=1e-3).to(torch.bfloat16), "other"), "--outputs")
    found = other.only("outputs-differ")["data"]
    assert found["module"] == "model.layers.0.input_layernorm"
    assert found["max"] < 0.05 * found["largest"]


@quick
def test_the_error_is_drawn_by_depth_from_the_module_that_goes_astray():
    model = llama()
    saved(model, "old")
    weight = model.model.layers[1].self_attn.o_proj.weight
    weight.data = weight.data.T.contiguous()
    lines = invoke("same", "old", saved(model, "new"), "--outputs").output.splitlines()
    rows = {line.split()[0]: line for line in lines if line.startswith("    model.")}
    assert "█" not in rows["model.layers.0"]
    assert rows["model.layers.1.self_attn.o_proj"].endswith("█  <- first")
    assert "█" in rows["model.layers.2"]


@quick
@pytest.mark.parametrize(
    ("family", "settings", "setting"),
    [
        ("ViTModel", {**SIZES, "image_size": 8, "patch_size": 4}, "hidden_act"),
        ("Wav2Vec2Model", {**SIZES, "conv_dim": [4] * 7}, "hidden_act"),
        ("WhisperModel", SPEECH, "activation_function"),
    ],
)
def test_image_and_audio_models_need_no_input(family, settings, setting):
    kind = getattr(transformers, family)
    model = kind(kind.config_class(**settings))
    words = ("same", saved(model, "old"), saved(model, "new"), "--outputs")
    assert ask(*words)["complete"]
    assert ask(*words, "--new-arg", f"{setting}=sigmoid").rules == ["outputs-differ"]


@quick
def test_what_stops_a_run_is_named():
    old, model = weights(), project("v1")
    assert "lacks parts.1.weight" in run(*[fused(old, (0,))] * 2, model, model)["reason"]
    narrow = project("v2", code=CODE.replace("x.flatten(1)", "x[:, :3]"))
    reason = run(old, old, model, narrow)["reason"]
    assert "v2/net.py:Net failed on the input" in reason
    assert "v2/net.py:14" in reason


@quick
def test_a_lost_tensor_is_still_an_answer_where_the_copy_does_not_load():
    old, model = weights(), project("v1")
    answer = run(old, {name: tensor for name, tensor in old.items() if name != "last.bias"}, model, model)
    assert (answer.status, answer.only("values-moved")["keys"]) == (1, ["last.bias"])


def test_what_cannot_be_run_is_refused_before_anything_starts(monkeypatch):
    monkeypatch.setattr(running, "available_memory", lambda: 1000)
    model = project("v1")
    assert "needs about 1.5 kB of memory" in run(weights(), weights(), model, model)["reason"]
    files, models = ("same", "old.pt", "new.pt"), ("--old-model", model, "--new-model", model)
    assert "--old-model" in ask(*files, "--outputs")["reason"]
    assert "pass --outputs" in ask(*files, *models)["reason"]
    assert "--input" in ask(*files, "--outputs", *models)["reason"]
    Path("words.txt").write_text("some words")
    assert "tokenizer" in ask(*files, "--outputs", *models, "--input", "words.txt")["reason"]


def test_a_changed_setting_that_moves_no_output_is_named():
    config = transformers.ViTConfig(**SIZES, image_size=8, patch_size=4)
    model = transformers.ViTModel(config)
    old = saved(model, "old")
    model.config.layer_norm_eps = 2e-12
    report = ask("same", old, saved(model, "new"), "--outputs")
    assert "that layer_norm_eps (1e-12, now 2e-12) made no difference for this input" in report["checked"]
