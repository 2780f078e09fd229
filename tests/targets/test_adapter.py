"""Adapters that real PEFT saved, against bases and adapter configs."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import tokenizers
import transformers

from tests.families import without_transformers
from tests.models import words, write
from tests.support import ask, invoke

pytestmark = pytest.mark.usefixtures("one_import")

SIZES = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1}


def base(class_name="LlamaForCausalLM", folder="base", **settings):
    kind = getattr(transformers, class_name)
    kind(kind.config_class(**SIZES | settings)).save_pretrained(folder)
    return folder


def adapt(config=None, class_name="AutoModelForCausalLM", **settings):
    model = getattr(transformers, class_name).from_pretrained("base", **settings)
    peft.get_peft_model(model, config or peft.LoraConfig(r=3)).save_pretrained("adapter")


@pytest.mark.parametrize(
    ("saved_as", "loaded_as", "options"),
    [
        ("LlamaForCausalLM", "AutoModelForCausalLM", {"target_modules": "all-linear", "use_dora": True}),
        ("LlamaForCausalLM", "AutoModelForCausalLM", {"target_modules": ["embed_tokens", "lm_head"]}),
        (
            "LlamaForCausalLM",
            "AutoModelForCausalLM",
            {"layers_to_transform": [1], "rank_pattern": {"v_proj": 5}},
        ),
        ("LlamaForCausalLM", "AutoModel", {"target_modules": r".*\.(up|down)_proj"}),
        ("GPT2Model", "AutoModelForCausalLM", {"target_modules": ["c_attn", "c_fc", "lm_head"]}),
        ("BertForMaskedLM", "AutoModelForSequenceClassification", {"task_type": "SEQ_CLS", "bias": "all"}),
        (
            "BertForMaskedLM",
            "AutoModelForSequenceClassification",
            {"task_type": "SEQ_CLS", "target_modules": ["dense"]},
        ),
        ("ViTModel", "AutoModel", {"target_modules": ["q_proj", "projection"]}),
    ],
)
def test_an_adapter_fits_its_own_base_and_not_a_wider_one(saved_as, loaded_as, options):
    base(saved_as)
    adapt(peft.LoraConfig(r=3, **options), loaded_as, num_labels=5)
    ask("diff", "adapter").assert_clean()
    assert ask("diff", "adapter", base(saved_as, "wide", hidden_size=32)).rules == ["shape-mismatch"]


@pytest.mark.parametrize(
    "config", [peft.IA3Config(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=4)]
)
def test_other_kinds_of_adapter_say_what_was_skipped(config):
    base(), adapt(config)
    answer = ask("diff", "adapter", "base")
    answer.assert_clean()
    assert answer.skips("only for plain LoRA")


@pytest.mark.parametrize(("layers", "rule"), [(1, "unexpected-keys"), (3, "missing-keys")])
def test_a_base_of_another_depth_is_an_error_though_peft_carries_on(layers, rule):
    base(), adapt()
    assert len(ask("diff", "adapter", base(folder="other", num_hidden_layers=layers)).only(rule)["keys"]) == 4


def test_a_base_without_the_target_modules_says_which_it_has():
    base(), adapt()
    with without_transformers():
        finding = ask("diff", "adapter", base("GPT2Model", "other")).only("nothing-loads")
    assert "q_proj and v_proj" in finding["message"]
    assert "c_attn" in str(finding["evidence"])


def test_a_config_alone_serves_as_the_base():
    base(), adapt()
    answer = ask("diff", "adapter", "base/config.json")
    answer.assert_clean()
    assert any("8 tensors" in line for line in answer["checked"])


@pytest.mark.parametrize("has_base", [True, False])
@pytest.mark.parametrize("change", [{"lora_alpha": 64}, {"r": 6}, {"target_modules": ["q_proj"]}])
def test_a_changed_adapter_config_is_one_finding(change, has_base):
    base(), adapt()
    config = json.loads(Path("adapter/adapter_config.json").read_text())
    write("new/adapter_config.json", json.dumps(config | change | {"lora_dropout": 0.3}))
    if not has_base:
        shutil.rmtree("base")
    answer = ask("diff", "adapter", "new")
    assert [finding["data"]["setting"] for finding in answer.alarms] == list(change)
    assert answer.skips("pass --base") != has_base


def test_a_base_named_as_on_the_hub_is_found_in_its_cache(monkeypatch):
    base(), adapt()
    config = Path("adapter/adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"base_model_name_or_path": "org/tiny"}))
    monkeypatch.setenv("HF_HUB_CACHE", "cache")
    assert "org/tiny was not found on this machine; pass --base" in invoke("diff", "adapter").output
    write("cache/models--org--tiny/refs/main", "abc")
    shutil.copytree("base", "cache/models--org--tiny/snapshots/abc")
    ask("diff", "adapter").assert_clean()


def test_the_tokenizer_saved_with_an_adapter_must_have_rows_in_the_base():
    base(), adapt()
    ids = {word: index for index, word in enumerate(words(50))}
    model = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "w0"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=model).save_pretrained("adapter")
    ask("diff", "adapter").assert_clean()
    smaller = ask("diff", "adapter", base(folder="smaller", vocab_size=46)).only("vocab-size")
    assert (smaller["data"]["checkpoint"], smaller["data"]["target"]) == (46, 50)
    assert len(smaller["fixes"]) == 1
    wider = base(folder="wider", vocab_size=46, hidden_size=32)
    assert ask("diff", "adapter", wider).rules == ["shape-mismatch"]
    ask("diff", "adapter", "base/config.json").assert_clean()


def test_a_vocabulary_is_set_against_the_base_under_the_adapter():
    base(), adapt()
    write("vocab.txt", "\n".join(words(60)))
    assert ask("diff", "adapter", "vocab.txt").only("vocab-size")["data"]["checkpoint"] == 50
    shutil.move("base", "elsewhere")
    assert ask("diff", "adapter", "vocab.txt", "--base", "elsewhere").rules == ["vocab-size"]
    assert ask("diff", "elsewhere", "vocab.txt", "--base", "elsewhere").status == 2


def test_inspect_shows_what_an_adapter_is():
    base(), adapt()
    rows = [line.split() for line in invoke("inspect", "adapter").stdout.splitlines()]
    assert all(
        row in rows for row in (["r", "3"], ["peft_type", "LORA"], ["base_model_name_or_path", "base"])
    )
