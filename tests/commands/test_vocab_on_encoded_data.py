"""Where a real model can run the data, it is the judge."""

import json
import pickle
import subprocess
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
import transformers
from torch import nn

from ckptcheck.formats.datasets import scan
from tests.formats.datasets import writers
from tests.models import copy_fixtures, save, words, write
from tests.support import ask, invoke

SMALL = {"vocab_size": 40, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
BERT = {**SMALL, "intermediate_size": 8, "max_position_embeddings": 12}
BART = {
    "vocab_size": 40,
    "d_model": 16,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "max_position_embeddings": 12,
}
GPT2 = {**SMALL, "n_positions": 12, "bos_token_id": 0, "eos_token_id": 0}
FAMILIES = {
    "BertForMaskedLM": BERT,
    "BertForTokenClassification": {**BERT, "num_labels": 3},
    "RobertaForMaskedLM": {**BERT, "type_vocab_size": 1},
    "GPT2LMHeadModel": GPT2,
    "OPTForCausalLM": {**SMALL, "ffn_dim": 8, "max_position_embeddings": 12},
    "LlamaForCausalLM": BERT,
    "BartForConditionalGeneration": {**BART, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8},
}


def saved_model(name, **settings):
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**settings)).eval()
    model.save_pretrained("model")
    return model


def runs(model, example):
    try:
        model(**{name: torch.tensor([ids]) for name, ids in example.items()})
    except (IndexError, RuntimeError):
        return False
    return True


def check(columns, *more):
    return ask("vocab", writers.jsonl(columns), "--checkpoint", "model", *more)


@pytest.mark.parametrize("name", FAMILIES)
def test_an_example_fails_exactly_where_the_model_raises(name):
    model = saved_model(name, **FAMILIES[name])
    examples = [{"input_ids": [5, id_]} for id_ in (-100, -1, 0, 39, 40)]
    examples += [{"input_ids": [5] * length, "labels": [2] * length} for length in range(9, 15)]
    examples += [{"input_ids": [5, 5, 5], "labels": [2, 2, id_]} for id_ in (-100, -1, 2, 3, 39, 40)]
    if "Bert" in name or "Roberta" in name or "GPT2" in name:
        examples += [{"input_ids": [5, 5], "token_type_ids": [0, id_]} for id_ in (0, 1, 2, 39, 40)]
    for example in examples:
        answer = check({column: [ids] for column, ids in example.items()})
        assert bool(answer.alarms) == answer.status == (not runs(model, example)), example
        assert len(answer.alarms) <= 1 + model.config.is_encoder_decoder


def test_padding_takes_no_position_in_roberta():
    model = saved_model("RobertaForMaskedLM", **FAMILIES["RobertaForMaskedLM"])
    padded, full = [5] * 10 + [1] * 2, [5] * 11 + [1]
    assert runs(model, {"input_ids": padded}) and not runs(model, {"input_ids": full})
    data = check({"input_ids": [padded, full, padded]}).only("too-long")["data"]
    assert (data["limit"], data["max"], data["count"]) == (10, 11, 1)


def test_each_choice_of_a_row_has_the_positions_to_itself():
    saved_model("BertForMaskedLM", **BERT)
    check({"input_ids": [[[5] * 12] * 4]}).assert_clean()
    assert check({"input_ids": [[[5]], [[5], [5] * 13]]}).only("too-long")["evidence"] == ["row 1  13 tokens"]


def test_labels_that_copy_the_inputs_are_no_second_cause():
    saved_model("GPT2LMHeadModel", **GPT2)
    finding = check({"input_ids": [[5, 41]], "labels": [[-100, 41]]}).only("id-out-of-range")
    assert (finding["data"]["field"], finding["evidence"][-1]) == ("input_ids", "and in labels  1 id")


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"input_ids": [[5, 40]]}, "one past the end"),
        ({"input_ids": [[41, 42]]}, "added without a resize"),
        ({"input_ids": [[900, 5, 900]]}, "end or pad token"),
        ({"input_ids": [[900, 500]]}, "larger vocabulary"),
        ({"input_ids": [[5, -100]]}, "only in labels"),
        ({"labels": [[1, 2, 3]]}, "numbered from 1"),
        ({"labels": [[0, 4]]}, "has 5 classes"),
        ({"labels": [[0, -1]]}, "skips only -100"),
    ],
)
def test_the_likely_cause_is_named(columns, cause):
    saved_model("BertForTokenClassification", **BERT, num_labels=3)
    assert cause in check(columns).only("id-out-of-range")["effect"]


@pytest.mark.parametrize(("idle", "severity"), [(1, "note"), (3, "warning"), (4, "error")])
def test_rows_that_teach_nothing_weigh_by_their_share(idle, severity):
    saved_model("GPT2LMHeadModel", **GPT2)
    (finding,) = check({"labels": [[-100, -100]] * idle + [[-100, 5]] * (4 - idle)})["findings"]
    assert (finding["rule"], finding["severity"], finding["data"]["count"]) == (
        "ignored-labels",
        severity,
        idle,
    )


def test_a_score_or_a_head_that_is_yet_to_come_limits_no_label():
    for name, settings in (("BertForSequenceClassification", {"num_labels": 1}), ("BertForMaskedLM", {})):
        saved_model(name, **BERT, **settings)
        answer = check({"input_ids": [[5]], "label": [99]})
        answer.assert_clean()
        assert answer.skips("--field label=LIMIT")


def classified(names, **splits):
    features = datasets.Features({"label": datasets.ClassLabel(names=names)})
    parts = {name: datasets.Dataset.from_dict({"label": ids}, features) for name, ids in splits.items()}
    datasets.DatasetDict(parts).save_to_disk("saved")
    return ask("vocab", "saved", "--checkpoint", "model")


def test_class_names_are_set_against_those_of_the_head():
    saved_model("BertForSequenceClassification", **BERT, id2label={0: "NO", 1: "MAYBE", 2: "YES"})
    classified(["no", "maybe", "yes"], train=[0, 2], test=[-1, -1]).assert_clean()
    assert classified(["yes", "maybe", "no"], train=[0, 2]).only("vocab-order")["data"]["moved"] == 2
    label2id = {"NO": 0, "MAYBE": 1, "YES": 2}
    datasets.load_from_disk("saved").align_labels_with_mapping(label2id, "label").save_to_disk("aligned")
    ask("vocab", "aligned", "--checkpoint", "model").assert_clean()
    classified(["no", "maybe", "yes"], train=[0, -1]).only("id-out-of-range")
    classified(["no", "maybe"], train=[0, 1]).only("vocab-size")
    renamed = classified(["neg", "neutral", "pos"], train=[0, 2])
    renamed.assert_clean()
    assert renamed.skips("does not name neg")


def test_of_several_tag_columns_only_the_heads_own_goes_with_it():
    saved_model("BertForTokenClassification", **BERT, id2label={0: "O", 1: "PER"})
    names = {"pos_tags": words(9), "ner_tags": ["PER", "O"]}
    features = datasets.Features({k: datasets.List(datasets.ClassLabel(names=v)) for k, v in names.items()})
    datasets.Dataset.from_dict({"pos_tags": [[8]], "ner_tags": [[1]]}, features).to_parquet("data.parquet")
    answer = ask("vocab", "data.parquet", "--checkpoint", "model")
    assert answer.only("vocab-order")["data"]["field"] == "ner_tags"


def test_columns_that_only_look_like_ids_raise_no_alarm():
    saved_model("BertForMaskedLM", **BERT)
    others = ("word_ids", "attention_mask", "offset_mapping", "start_positions", "input_length", "doc_ids")
    answer = check({"input_ids": [[5]], "idx": [999], "id": [999], **{name: [[999]] for name in others}})
    answer.assert_clean()
    assert all(map(answer.skips, others))


def tokenizer_of(size, folder):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words(size - 5)]
    transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(
        folder
    )


def test_a_bad_id_is_shown_among_its_tokens_and_in_a_histogram():
    saved_model("BertForMaskedLM", **BERT)
    tokenizer_of(42, "model")
    finding = check({"input_ids": [[2, 6, 41, 3]]}).only("id-out-of-range")
    assert finding["evidence"] == ["row 0, position 2  id 41 in: [CLS] w1 >>w36<< [SEP]"]
    assert "not resized" in finding["effect"]
    lines = [
        line.split() for line in invoke("vocab", "data.jsonl", "--checkpoint", "model").stdout.splitlines()
    ]
    mark = lines.index(["limit", "40", "-", "-" * 30])
    assert lines[mark + 1] == ["40", "to", "41", "1", "█" * 15]
    assert check({"input_ids": [[2, 6, 41, 3]]}, "model").only("vocab-size")["data"]["target"] == 42


def test_the_histogram_of_healthy_data_is_shown_on_request():
    np.save("ids.npy", [0, 0, 1])
    assert "█" not in invoke("vocab", "ids.npy", "--field", "ids.npy=2").stdout
    assert f"1  {'█' * 15}\n" in invoke("vocab", "ids.npy", "--field", "ids.npy=2", "--histogram").stdout


def test_data_that_is_full_of_reserved_tokens_is_another_tokenizers():
    tokens = ["[PAD]", *(f"[unused{n}]" for n in range(99)), "[UNK]", "[CLS]", "[SEP]", *words(99)]
    write("vocab.txt", "\n".join(tokens))
    ask("vocab", "vocab.txt", writers.jsonl({"input_ids": [[101, 1, 150, 2, 102]] * 9})).assert_clean()
    ask("vocab", "vocab.txt", writers.jsonl({"input_ids": [list(range(1, 200))]})).only("data-vocab")


def test_an_id_in_the_spare_rows_has_no_token():
    saved_model("BertForMaskedLM", **BERT)
    tokenizer_of(30, "model")
    check({"input_ids": [[29]]}).assert_clean()
    assert check({"input_ids": [[30]]}).only("data-vocab")["severity"] == "warning"


@pytest.mark.parametrize(
    ("dtype", "size", "rules"),
    [("uint16", 65_536, []), ("uint16", 65_537, ["data-vocab"]), ("int16", 40_000, ["id-out-of-range"])],
)
def test_a_type_too_narrow_for_the_vocabulary_is_named(dtype, size, rules):
    np.save("ids.npy", np.arange(size - 9, size).astype(dtype))
    answer = ask("vocab", "ids.npy", "--field", f"ids.npy={size}")
    assert answer.rules == rules
    assert all(dtype in finding["message"] + finding["effect"] for finding in answer.alarms)


@pytest.mark.parametrize("given", [["data.h5"], ["."], ["data.h5", "--checkpoint", "run/model.pt"]])
def test_words_and_tags_in_one_file_each_find_their_own_limit(given):
    for name, size in (("parse_vocab_rules", 150), ("pos_vocab", 71)):
        ids = {token: index for index, token in enumerate(words(size))}
        write(f"{name}.pkl", pickle.dumps((ids, {index: token for token, index in ids.items()})))
    sizes = {"embedder": 150, "pos_embedder": 71, "position_enc": 100}
    save("run/model.pt", nn.ModuleDict({name: nn.Embedding(size, 4) for name, size in sizes.items()}))
    largest = {"inputs": 149, "outputs": 149, "input_pos": 71, "output_pos": 70, "reordering_input": 999}
    writers.hdf5({"input_lens": [999], **{name: [[0, id_]] for name, id_ in largest.items()}})
    answer = ask("vocab", *given)
    data = answer.only("id-out-of-range")["data"]
    assert (data["field"], data["limit"]) == ("input_pos", 71)
    assert "all 8 ids of 4 fields against their limits" in answer["checked"]
    assert answer.skips("--field reordering_input=LIMIT")


def test_a_field_finds_the_vocabulary_of_its_name():
    write("word_vocab.json", json.dumps(words(30)))
    write("lemma_vocab.json", json.dumps(words(9)))
    answer = ask("vocab", writers.npz({"tokens": [[29]], "lemma_ids": [[9]]}))
    assert answer.only("id-out-of-range")["data"]["field"] == "lemma_ids"


def test_a_misspelt_field_is_refused_with_the_right_name():
    answer = ask("vocab", writers.npz({"input_ids": [[1]]}), "--field", "inputs_id=5")
    assert answer.status == 2 and "write input_ids" in answer["reason"]


@pytest.mark.parametrize(("made_with", "rules"), [("own", []), ("reused", []), ("other", ["data-vocab"])])
def test_a_train_split_too_long_to_count_is_still_traced_to_its_dictionary(monkeypatch, made_with, rules):
    monkeypatch.setattr(scan, "MAX_COUNTED_BYTES", 1 << 12)
    monkeypatch.setattr(scan, "SAMPLE_BYTES", 1 << 15)
    counts = 30_000 // np.arange(1, 201)
    recorded = counts if made_with == "own" else (40_000 / np.arange(1, 201) ** 1.2).astype(int)
    write("bin/dict.txt", "".join(f"w{index} {number}\n" for index, number in enumerate(recorded)))
    random = np.random.default_rng(0)
    ids = random.permutation(
        np.repeat(np.arange(4, 204), random.permutation(counts) if made_with == "reused" else counts)
    )
    writers.indexed("bin/train", [[*row, 2] for row in np.array_split(ids, 999)])
    assert ask("vocab", "bin").rules == rules


def preprocess(python, flags):
    subprocess.run([python, "-m", "fairseq_cli.preprocess", *flags.split()], check=True, capture_output=True)


def test_the_raw_layout_of_fairseq_is_read_as_its_binary_one(fairseq_python):
    copy_fixtures()
    texts = "-s de -t en --trainpref text/old.train --validpref text/old.valid"
    preprocess(fairseq_python, f"{texts} --destdir raw --dataset-impl raw")
    saved = torch.load("old.pt", weights_only=False)
    saved["cfg"]["task"]["max_source_positions"] = 9
    torch.save(saved, "short.pt")
    raw, binary = (ask("vocab", folder, "--checkpoint", "short.pt") for folder in ("raw", "old-bin"))
    assert raw.only("too-long")["data"] == binary.only("too-long")["data"]
    write("raw/dict.de.txt", Path("raw/dict.en.txt").read_text())
    ask("vocab", "raw").only("data-vocab")


def test_the_classes_of_a_sentence_task_are_its_labels_less_the_special_tokens(fairseq_python):
    write("text", "a b\nb c\nc a\n")
    write("known", "yes\nno\nyes\n")
    write("new", "no\nmaybe\nyes\n")
    preprocess(fairseq_python, "--only-source --trainpref text --validpref text --destdir bin/input0")
    preprocess(fairseq_python, "--only-source --trainpref known --validpref new --destdir bin/label")
    data = ask("vocab", "bin").only("id-out-of-range")["data"]
    assert (data["field"], data["limit"], data["count"], data["first"][0]["row"]) == ("label", 2, 1, 1)
    for path in Path("bin/label").glob("valid.*"):
        path.unlink()
    ask("vocab", "bin").assert_clean()


def test_ids_in_range_are_not_taken_to_prove_which_vocabulary_encoded_them():
    save("m.pt", {"embed_tokens.weight": torch.zeros(9, 2)})
    np.save("input_ids.npy", np.arange(8).reshape(2, 4))
    write("vocab.txt", "\n".join(words(9)))
    alone = ask("vocab", "input_ids.npy", "--checkpoint", "m.pt")
    alone.assert_clean()
    assert alone.skips("vocabulary encoded input_ids")
    assert not ask("vocab", "input_ids.npy", "vocab.txt", "--checkpoint", "m.pt").skips("vocabulary encoded")
