"""Hugging Face configs as targets, with `from_pretrained` as the judge."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.families import try_family, without_transformers
from tests.models import write
from tests.support import ask, spawn

pytestmark = pytest.mark.usefixtures("one_import")

SIZES = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2}


def saved(class_name, folder="old", **settings):
    kind = getattr(transformers, class_name)
    model = kind(kind.config_class(**SIZES | settings))
    model.save_pretrained(folder)
    return model


def new_config(**changes):
    return write("new/config.json", json.dumps(json.loads(Path("old/config.json").read_text()) | changes))


def edit_weights(edit):
    weights = edit(load_file("old/model.safetensors"))
    save_file(weights, "old/model.safetensors", metadata={"format": "pt"})


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama", "mixtral", "t5", "vit", "llava", "whisper"])
def test_a_family_is_quiet_against_its_own_config_and_gives_one_finding_for_one_size(family):
    outcome = try_family(family)
    assert (outcome.own, outcome.unbuilt, len(outcome.changed)) == ([], [], 1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("BertForPreTraining", "AutoModelForMaskedLM"),
        ("BertForPreTraining", "AutoModel"),
        ("BertForMaskedLM", "AutoModelForSequenceClassification"),
        ("BertModel", "BertForTokenClassification"),
        ("LlamaModel", "AutoModelForCausalLM"),
        ("LlamaForCausalLM", "AutoModelForSequenceClassification"),
        ("MixtralForCausalLM", "AutoModel"),
        ("ViTForImageClassification", "AutoModel"),
    ],
)
def test_another_class_alarms_about_exactly_what_would_start_random(old, new):
    saved(old)
    _, report = getattr(transformers, new).from_pretrained("old", output_loading_info=True)
    answer = ask("diff", "old", "old", "--class", new)
    assert {key for finding in answer.alarms for key in finding["keys"]} == set(report["missing_keys"])
    allowed = [word for key in report["missing_keys"] for word in ("--allow", key)]
    ask("diff", "old", "old", "--class", new, *allowed).assert_clean()


def test_layers_that_would_be_dropped_are_an_error_that_names_the_setting():
    saved("LlamaForCausalLM")
    finding = ask("diff", "old", new_config(num_hidden_layers=1), "--class", "AutoModel").only(
        "unexpected-keys"
    )
    assert (finding["data"]["setting"], len(finding["keys"])) == ("num_hidden_layers", 9)


@pytest.mark.parametrize("change", [{"hidden_act": "relu"}, {"rms_norm_eps": 0.1}])
def test_a_setting_that_moves_the_outputs_and_no_shape_is_an_error(change):
    model, ids = saved("LlamaForCausalLM"), torch.arange(8)[None]
    config = transformers.AutoConfig.from_pretrained(new_config(**change))
    assert not torch.equal(model(ids).logits, model.from_pretrained("old", config=config)(ids).logits)
    assert ask("diff", "old", "new").only("setting-changed")["data"]["setting"] in change


def test_settings_of_training_alone_are_quiet():
    saved("LlamaForCausalLM")
    changes = {"attention_dropout": 0.2, "use_cache": False, "max_position_embeddings": 9000}
    ask("diff", "old", new_config(**changes, initializer_range=1.0, dtype="bfloat16")).assert_clean()


def test_a_resized_vocabulary_is_named_as_the_file_names_it():
    saved("GPT2Model")
    answer = ask("diff", "old", "old", "--class", "GPT2LMHeadModel", "--arg", "vocab_size=60")
    assert answer.only("vocab-size")["keys"] == ["wte.weight"]


def test_labels_in_another_order_are_caught_with_and_without_transformers():
    saved("BertForSequenceClassification", id2label={0: "no", 1: "maybe", 2: "yes"})
    new_config(id2label={0: "yes", 1: "maybe", 2: "no"})
    assert ask("diff", "old", "new").only("vocab-order")["data"]["moved"] == 2
    with without_transformers():
        assert ask("diff", "old", "new").only("vocab-order")["data"]["moved"] == 2


@pytest.mark.parametrize("wrap", [lambda n: f"_orig_mod.{n}", lambda n: n.replace("model.", "model.module.")])
def test_a_wrappers_name_is_not_taken_for_a_head(wrap):
    saved("LlamaForCausalLM")
    edit_weights(lambda weights: {wrap(name): value for name, value in weights.items()})
    assert ask("diff", "old", "old").rules == ["renamed-keys"]


def test_one_absent_expert_tensor_is_one_finding():
    model = saved("MixtralForCausalLM")
    edit_weights(
        lambda weights: {n: v for n, v in weights.items() if "0.block_sparse_moe.experts.3.w1" not in n}
    )
    with pytest.raises(RuntimeError):
        model.from_pretrained("old")
    assert ask("diff", "old", "old").only("missing-keys")["keys"] == [
        "model.layers.0.mlp.experts.gate_up_proj"
    ]


@pytest.mark.parametrize("name", ["GPTNeoXForCausalLM", "MixtralForCausalLM", "LlamaForCausalLM"])
def test_a_resume_is_judged_by_the_trainers_loader(name):
    model = saved(name)
    write("old/trainer_state.json", json.dumps({"global_step": 1, "max_steps": 5}))
    lost = model.load_state_dict(load_file("old/model.safetensors"), strict=False).missing_keys
    findings = [f for f in ask("diff", "old", "old", "--resume").alarms if f["rule"] != "resume-state"]
    assert [set(f["data"]["mapping"].values()) for f in findings] == ([set(lost)] if lost else [])
    ask("diff", "old", "old").assert_clean()


@pytest.mark.parametrize("setting", ["vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"])
def test_without_transformers_the_sizes_are_set_against_bare_weights(setting):
    saved("LlamaForCausalLM")
    new_config(**{setting: SIZES[setting] * 4})
    Path("old/config.json").unlink()
    with without_transformers():
        answer = ask("diff", "old", "new")
    (finding,) = answer.alarms
    assert (finding["data"]["checkpoint"], finding["data"]["target"]) == (SIZES[setting], SIZES[setting] * 4)
    assert answer.skips("transformers is not installed")


def test_a_spec_of_the_config_accepts_what_save_pretrained_writes():
    saved("MixtralForCausalLM", tie_word_embeddings=True)
    assert ask("spec", new_config(), "-o", "model.yaml").status == 0
    ask("diff", "old", "model.yaml").assert_clean()


@pytest.mark.parametrize("family", ["llama", "our_own"])
def test_a_repositorys_code_is_never_run(family):
    saved("LlamaForCausalLM")
    own = {"AutoConfig": "code.Config", "AutoModelForCausalLM": "code.Model"}
    new_config(model_type=family, auto_map=own)
    for name in ("code", "transformers", "torch"):
        write(f"new/{name}.py", f"open({str(Path('ran').resolve())!r}, 'w')")
    result = spawn("diff", "../old", ".", "--class", "AutoModelForCausalLM", cwd="new")
    assert not Path("ran").exists()
    assert ("its repository's code" in result.stdout) == (family == "our_own"), result


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (("--class", "AutoModelForLove"), "no model class AutoModelForLove"),
        (("--class", "AutoModelForCTC"), "has no model of the type llama"),
        (("--arg", "depth=3"), "LlamaConfig has no setting depth"),
    ],
)
def test_a_class_or_setting_that_does_not_exist_is_refused(words, says):
    saved("LlamaForCausalLM")
    result = spawn("diff", "old", "old", *words)
    assert (result.returncode, says in result.stdout + result.stderr) == (2, True), result


def timm_folder(folder, **changes):
    config = {"architecture": "resnet18", "num_classes": 3, "label_names": ["ant", "bee", "cat"]}
    write(f"{folder}/config.json", json.dumps({**config, "pretrained_cfg": {"classifier": "fc"}, **changes}))
    weights = {
        "conv1.weight": torch.ones(8, 3, 7, 7),
        "fc.weight": torch.ones(3, 8),
        "fc.bias": torch.ones(3),
    }
    save_file(weights, f"{folder}/model.safetensors")


def test_timm_names_the_head_that_it_replaces():
    timm_folder("old")
    ask("diff", "old", "old").assert_clean()
    finding = ask("diff", "old", "old", "--arg", "num_classes=10").only("shape-mismatch")
    assert (finding["severity"], set(finding["keys"])) == ("warning", {"fc.weight", "fc.bias"})
    ask("diff", "old", "old", "--arg", "num_classes=10", "--allow", "fc.*").assert_clean()


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"architecture": "resnet50"}, "setting-changed"),
        ({"label_names": ["bee", "ant", "cat"]}, "vocab-order"),
    ],
)
def test_timm_with_another_network_or_label_order_is_an_error(change, rule):
    timm_folder("old"), timm_folder("new", **change)
    assert ask("diff", "old", "new").only(rule)["severity"] == "error"
