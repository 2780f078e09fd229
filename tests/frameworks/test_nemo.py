"""A `.nemo` archive is read where it lies, with its config and its tokenizer."""

import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest
import sentencepiece
import torch

from tests.support import ask, invoke

CONFIG = "encoder: {d_model: 8}\ntokenizer: {type: bpe, model_path: 'nemo:ab_tokenizer.model'}\n"


def tokenizer(prefix, letters):
    Path(prefix).parent.mkdir(exist_ok=True)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([letters]),
        model_prefix=prefix,
        model_type="char",
        vocab_size=len(set(letters)) + 4,
        minloglevel=2,
    )
    Path(prefix).with_name("vocab.txt").write_text("".join(f"##{letter}\n" for letter in set(letters)))
    return str(Path(prefix).parent)


def pack(name="asr.nemo", mode="w"):
    with tarfile.open(name, mode) as archive:
        archive.add("unpacked", ".")


@pytest.fixture(autouse=True)
def archive(_in_empty_folder):
    tokenizer("unpacked/ab_tokenizer", "aaabbc")
    Path("unpacked/model_config.yaml").write_text(CONFIG)
    weights = {"encoder.out.weight": torch.ones(8, 8), "decoder.decoder_layers.0.weight": torch.ones(8, 8, 1)}
    torch.save(weights, "unpacked/model_weights.ckpt")
    pack()


@pytest.mark.parametrize("name", ["asr.nemo", "asr.tar"])
def test_an_archive_has_the_values_of_its_weights(name):
    pack(name)
    assert ask("inspect", name, "--values")["checkpoint"]["format"] == "nemo"
    ask("diff", name, "unpacked/model_weights.ckpt", "--values").assert_clean()


@pytest.mark.parametrize("path", ["asr.nemo", "unpacked"])
@pytest.mark.parametrize(
    ("letters", "rules"), [("aaabbc", []), ("cccbba", ["vocab-order"]), ("aaaabbbccd", ["vocab-size"])]
)
def test_a_new_tokenizer_is_compared_with_the_one_inside(path, letters, rules):
    assert ask("diff", path, tokenizer("new/tokenizer", letters)).rules == rules


def test_a_command_must_keep_the_archives_sizes():
    words = ("--", "python", "train.py", "+init_from_nemo_model=asr.nemo")
    assert ask("launch", *words, "model.encoder.d_model=8").alarms == []
    assert "d_model" in ask("launch", *words, "model.encoder.d_model=16").alarms[0]["message"]


@pytest.mark.parametrize("length", [600, 2048, 6000])
def test_a_cut_archive_is_broken(length):
    os.truncate("asr.nemo", length)
    ask("inspect", "asr.nemo").only("broken-file")


def test_a_file_that_the_config_names_must_be_there():
    os.remove("unpacked/ab_tokenizer.model")
    pack()
    assert "ab_tokenizer.model" in ask("inspect", "asr.nemo").only("broken-file")["message"]


def test_a_gzipped_archive_gets_the_command_that_makes_it_readable():
    pack("old asr.nemo", "w:gz")
    assert ask("launch", "--", "python", "train.py", "+init_from_nemo_model=old asr.nemo").skips("is gzipped")
    refusal = invoke("inspect", "old asr.nemo")
    assert refusal.exit_code == 2
    subprocess.run(re.search("gzip -dc.*'", refusal.output)[0], shell=True, check=True)
    ask("diff", "old asr.plain.nemo", "asr.nemo").assert_clean()


def test_a_placeholder_for_the_vocabularys_size_is_no_change():
    config = "encoder: {{d_model: 8}}\ndecoder: {{_target_: asr.ConvASRDecoder, num_classes: {}}}\n"
    Path("unpacked/model_config.yaml").write_text(config.format(7))
    Path("train.yaml").write_text(config.format(-1))
    assert ask("diff", "unpacked", "train.yaml").alarms == []
