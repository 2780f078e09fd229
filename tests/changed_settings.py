"""Change each setting of a tiny model, and see whether its outputs move and what `diff` says.

The tests take a sample; scripts/sweep-settings takes every setting of every model here.
"""

import json
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

import peft
import torch
import transformers

from tests.families import in_process
from tests.support import ask

_SIZES = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
_SIZES |= {"num_attention_heads": 2, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
_DECODER = _SIZES | {"num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 32}
_EXPERTS = _DECODER | {"num_experts_per_tok": 2}
_SEQ2SEQ = {"vocab_size": 50, "d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 24}
_SEQ2SEQ |= {"decoder_ffn_dim": 24, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
MODELS = {
    "LlamaForCausalLM": _DECODER,
    "MistralForCausalLM": _DECODER | {"sliding_window": 4},
    "Qwen2ForCausalLM": _DECODER,
    "Gemma2ForCausalLM": _DECODER | {"sliding_window": 4},
    "GraniteForCausalLM": _DECODER,
    "PhiForCausalLM": _DECODER,
    "MixtralForCausalLM": _EXPERTS | {"num_local_experts": 4},
    "Qwen3MoeForCausalLM": _EXPERTS | {"num_experts": 4, "moe_intermediate_size": 12},
    "GPT2LMHeadModel": {"vocab_size": 50, "n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 32},
    "GPTNeoXForCausalLM": _SIZES | {"hidden_size": 32},
    "OPTForCausalLM": _SIZES | {"ffn_dim": 24, "max_position_embeddings": 32},
    "BertForMaskedLM": _SIZES,
    "RobertaForMaskedLM": _SIZES,
    "DebertaV2Model": _SIZES,
    "BartModel": _SEQ2SEQ,
    "T5Model": {"vocab_size": 50, "d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2},
    "ViTForImageClassification": _SIZES | {"image_size": 8, "patch_size": 4},
}
ADAPTER = "LoRA"
_OTHER_WORDS = {
    "silu": "relu",
    "relu": "gelu",
    "none": "all",
    "absolute": "relative_key",
    "default": "linear",
}
# Below this, a change of the outputs is rounding.
_TOLERANCE = 1e-5


class Trial(NamedTuple):
    setting: str
    # Whether the outputs move, or a tensor does not load.
    harms: bool
    severities: list

    @property
    def is_missed(self):
        return self.harms and not self.severities

    @property
    def is_false_error(self):
        return not self.harms and "error" in self.severities


def trials(name, sample=None):
    """One for each setting whose other value the framework accepts."""
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch, in_process():
        old, new = Path(scratch, "old"), Path(scratch, "new")
        file, outputs = _adapter(old, new) if name == ADAPTER else _model(name, old, new)
        table = json.loads((old / file).read_text())
        new.mkdir()
        (new / file).write_text(json.dumps(table))
        before = outputs()
        changes = list(_changes(table))
        if sample:
            changes = random.Random(name).sample(changes, sample)
        for setting, changed in changes:
            (new / file).write_text(json.dumps(changed))
            try:
                after = outputs()
            except Exception:
                continue
            harms = after is None or after.shape != before.shape or (after - before).abs().max() > _TOLERANCE
            yield Trial(
                setting, bool(harms), [each["severity"] for each in ask("diff", old, new / file).alarms]
            )


def _changes(table):
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from ((f"{name}.{inner}", table | {name: other}) for inner, other in _changes(value))
        elif (other := _another(name, value)) is not None:
            yield name, table | {name: other}


def _another(name, value):
    if name == "alpha_pattern":
        return {"v_proj": 32}
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value * 2 if value > 1 else value + 3
    if isinstance(value, float):
        return value * 100 if value > 1 else 0.4
    if isinstance(value, str):
        return "relu" if "gelu" in value else _OTHER_WORDS.get(value)
    if isinstance(value, list) and len(value) > 1:
        return value[:1] if name.endswith("modules") else value[::-1]
    return None


def _randomized(model):
    """Fresh weights are so small, or zero, that a real change would be lost in rounding."""
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model


def _run(model):
    ids = torch.arange(3, 15)[None]
    if model.main_input_name == "pixel_values":
        return model(torch.linspace(-1, 1, 192).reshape(1, 3, 8, 8))[0].detach()
    inputs = {"decoder_input_ids": ids} if hasattr(model, "decoder") else {}
    return _main_output(model(input_ids=ids, **inputs))


def _main_output(outputs):
    """A loss may come first."""
    return outputs["logits" if "logits" in outputs else "last_hidden_state"].detach()


def _model(name, old, new):
    kind = getattr(transformers, name)
    config = kind.config_class()
    # A setting that its class does not have would be saved, and never read.
    sizes = {key: value for key, value in MODELS[name].items() if hasattr(config, key)}
    _randomized(kind(kind.config_class(**sizes))).save_pretrained(old)

    def outputs():
        config = transformers.AutoConfig.from_pretrained(new)
        model, report = kind.from_pretrained(
            old, config=config, output_loading_info=True, ignore_mismatched_sizes=True
        )
        return None if any(report.values()) else _run(model)

    return "config.json", outputs


def _adapter(old, new):
    kind, base = transformers.LlamaForCausalLM, old.with_name("base")
    _randomized(kind(kind.config_class(**_DECODER))).save_pretrained(base)
    config = peft.LoraConfig(r=4, init_lora_weights=False, task_type="CAUSAL_LM")
    peft.get_peft_model(kind.from_pretrained(base), config).save_pretrained(old)

    def outputs():
        config = peft.LoraConfig.from_pretrained(new)
        model = peft.PeftModel.from_pretrained(kind.from_pretrained(base), old, config=config)
        saved = peft.load_peft_weights(old).keys()
        return _run(model.eval()) if saved == peft.get_peft_model_state_dict(model).keys() else None

    return "adapter_config.json", outputs
