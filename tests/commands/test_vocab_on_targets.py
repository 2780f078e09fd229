"""What the labels of encoded text would teach a language model."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from ckptcheck.formats.datasets import columns, lines, parquet
from tests.formats.datasets import writers
from tests.support import ask

PAD, START, END, SKIP = 0, 1, 2, -100
TEXT = [START, 5, 6, 7, END]
ANSWER = [SKIP, SKIP, 6, 7, END]


def check(inputs, labels=None, write=writers.jsonl, **settings):
    """Nine healthy rows go first where `inputs` has one, so that it lies in a later block."""
    Path("model").mkdir(exist_ok=True)
    save_file({"model.embed_tokens.weight": torch.zeros(10, 2)}, "model/model.safetensors")
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 10}
    config |= {"pad_token_id": PAD, "bos_token_id": START, "eos_token_id": END, "max_position_embeddings": 8}
    Path("model/config.json").write_text(json.dumps(config | settings))
    before = 9 * (len(inputs) == 1)
    table = {"input_ids": [TEXT] * before + inputs}
    if labels:
        table["labels"] = [ANSWER] * before + labels
    return ask("vocab", write(table), "--checkpoint", "model")


@pytest.fixture(params=["jsonl", "in_parquet"])
def write(request, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 300)
    monkeypatch.setattr(lines, "BATCH_BYTES", 100)
    monkeypatch.setattr(parquet, "BATCH_BYTES", 80)
    monkeypatch.setattr(columns, "PIECE_IDS", 3)
    return getattr(writers, request.param)


def test_healthy_rows_are_quiet_with_masked_padding(write):
    assert check([[*TEXT, PAD, PAD]], [[*ANSWER, SKIP, SKIP]], write)["findings"] == []


@pytest.mark.parametrize(
    ("inputs", "labels", "rule", "field"),
    [
        ([START, *TEXT], None, "special-token", "input_ids"),
        ([*TEXT, PAD, PAD], [*ANSWER, PAD, PAD], "special-token", "labels"),
        ([PAD, PAD, *TEXT], [PAD, PAD, *TEXT], "special-token", "labels"),
        (TEXT, ANSWER[1:], "shape-mismatch", "labels"),
    ],
)
def test_one_faulty_row_is_counted(write, inputs, labels, rule, field):
    found = check([inputs], labels and [labels], write).only(rule)
    assert (found["data"]["field"], found["data"]["count"]) == (field, 1)


def test_an_end_that_is_masked_as_padding_is_never_trained(write):
    found = check([[*TEXT, END]] * 2, [[*TEXT[:-1], SKIP, SKIP]] * 2, write, pad_token_id=END)
    assert "attention mask" in str(found.only("special-token")["fixes"])


def test_answers_without_an_end_are_a_warning_and_plain_text_a_note():
    check([TEXT[:-1]] * 2, [ANSWER[:-1]] * 2).only("special-token")
    assert [found["severity"] for found in check([TEXT[:-1]] * 2, [TEXT[:-1]] * 2)["findings"]] == ["note"]


def test_any_token_that_stops_generation_counts_as_an_end():
    assert check([TEXT[:-1]] * 2, [ANSWER[:-1]] * 2, eos_token_id=[END, 7])["findings"] == []


def test_other_kinds_of_model_have_other_labels():
    seq2seq = {"architectures": ["T5ForConditionalGeneration"], "is_encoder_decoder": True}
    check([TEXT] * 2, [[6, END]] * 2, **seq2seq).assert_clean()
    check([TEXT] * 2, [[SKIP, 5, SKIP, SKIP, SKIP]] * 2, architectures=["RobertaForMaskedLM"]).assert_clean()


def test_lengths_past_a_rotary_models_are_graded():
    def severities(length, **settings):
        return [found["severity"] for found in check([[5] * length], **settings)["findings"]]

    assert [severities(length) for length in (8, 9, 33)] == [[], ["note"], ["warning"]]
    assert severities(33, rope_scaling={"rope_type": "linear", "factor": 8.0}) == []


def test_mpt_stops_past_its_max_seq_len():
    assert check([[5] * 7], model_type="mpt", max_seq_len=6).only("too-long")["severity"] == "error"


def test_doubled_starts_are_counted_past_the_rows_that_are_glanced_at():
    assert check([[START, *TEXT], TEXT] * 300).only("special-token")["data"]["count"] == 300
