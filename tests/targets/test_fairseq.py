"""fairseq's flags as the target: built by real fairseq, or only read."""

import os
import shutil
import subprocess

import pytest

from tests.models import copy_fixtures, words, write, write_dictionary
from tests.support import ask

SIZES = "--{0}-layers 2 --{0}-embed-dim 8 --{0}-ffn-embed-dim 16 --{0}-attention-heads 2"
LANGUAGES = "-s de -t en"
FLAGS = {
    "transformer": f"--arch transformer {SIZES.format('encoder')} {SIZES.format('decoder')} {LANGUAGES}",
    "roberta": f"--task masked_lm --arch roberta {SIZES.format('encoder')} --max-positions 32",
    "bart": f"--arch bart_base {SIZES.format('encoder')} {SIZES.format('decoder')} -s de -t de",
    "fconv": f"--arch fconv --encoder-layers [(8,3)] --decoder-layers [(8,3)] {LANGUAGES}",
}
SAVE = """
import sys, torch
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
for name, flags in zip(sys.argv[1::2], sys.argv[2::2]):
    args = options.parse_args_and_arch(options.get_training_parser(), ["data", *flags.split()])
    cfg = convert_namespace_to_omegaconf(args)
    model = tasks.setup_task(cfg.task).build_model(cfg.model)
    torch.save({"model": model.state_dict(), "args": args, "optimizer_history": []}, name + ".pt")
"""


@pytest.fixture(scope="module")
def saved(fairseq_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fairseq")
    for name in ("dict.de.txt", "dict.en.txt", "dict.txt", "input0/dict.txt"):
        write_dictionary(folder / "data" / name, words(21 if "en" in name else 30))
    write_dictionary(folder / "data/label/dict.txt", ["0", "1"])
    pairs = [word for pair in FLAGS.items() for word in pair]
    subprocess.run([fairseq_python, "-c", SAVE, *pairs], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def diff(saved, fairseq_python):
    shutil.copytree(saved, ".", dirs_exist_ok=True)
    return lambda name, more="": ask(
        "diff", f"{name}.pt", "data", "--python", fairseq_python, "--", *FLAGS[name].split(), *more.split()
    )


@pytest.mark.parametrize("name", ["transformer", "roberta", "fconv"])
def test_the_same_model_trained_otherwise_is_quiet(diff, name):
    answer = diff(name, "--dropout 0.3 --lr 0.1 --max-tokens 99 --fp16")
    answer.assert_clean()
    assert any("names, shapes and dtypes" in line for line in answer["checked"])
    assert not answer.skips("repairs")


@pytest.mark.parametrize(
    ("more", "rule", "setting"),
    [
        ("--encoder-layers 3", "missing-keys", "encoder_layers"),
        ("--encoder-ffn-embed-dim 24", "shape-mismatch", "encoder_ffn_embed_dim"),
        ("--activation-fn gelu", "setting-changed", "activation_fn"),
        ("--decoder-normalize-before", "missing-keys", "decoder_normalize_before"),
        ("--share-decoder-input-output-embed", "setting-changed", "share_decoder_input_output_embed"),
    ],
)
def test_one_changed_flag_is_one_finding(diff, more, rule, setting):
    assert diff("transformer", more).only(rule)["data"]["setting"] == setting


def test_layers_that_are_pruned_on_purpose_are_a_note(diff):
    answer = diff("roberta", "--encoder-layers-to-keep 1")
    answer.assert_clean()
    dropped = [key for f in answer.of("note") if f["rule"] == "unexpected-keys" for key in f["keys"]]
    assert [key for key in dropped if key.endswith("fc1.bias")] == [
        "encoder.sentence_encoder.layers.0.fc1.bias"
    ]


def test_a_head_that_fairseq_leaves_random_is_an_error(diff):
    answer = diff("roberta", "--task sentence_prediction --criterion sentence_prediction --num-classes 2")
    assert all(key.startswith("classification_heads.") for key in answer.only("missing-keys")["keys"])


def test_a_grown_dictionary_is_one_finding(diff):
    write_dictionary("data/dict.en.txt", words(40))
    assert diff("transformer").only("vocab-size")["data"]["target"] == 44


def test_the_mask_row_that_bart_cuts_off_is_no_alarm(diff):
    write_dictionary("data/dict.de.txt", words(29))
    answer = diff("bart")
    answer.assert_clean()
    assert answer.skips("fairseq reshapes")


def test_an_architecture_from_a_user_dir_is_built(diff):
    code = """
from fairseq.models import register_model_architecture, transformer
@register_model_architecture("transformer", "transformer_ours")
def ours(args):
    args.no_scale_embedding = True
    transformer.base_architecture(args)
"""
    write("ours/__init__.py", code)
    answer = diff("transformer", "--user-dir ours --arch transformer_ours")
    assert answer.only("setting-changed")["data"]["setting"] == "no_scale_embedding"
    assert os.listdir("ours") == ["__init__.py"]


def test_a_flag_that_fairseq_refuses_is_named(diff):
    answer = diff("transformer", "--encoder-depth 3")
    assert (answer.status, "unrecognized arguments: --encoder-depth" in str(answer)) == (2, True)


def test_without_fairseq_the_flags_are_set_against_the_saved_settings():
    copy_fixtures()
    answer = ask("diff", "old.pt", "old-bin", "--", "--arch", "lstm", "--lr", "0.5")
    assert answer.only("setting-changed")["data"]["target"] == "lstm"
    assert answer.skips("fairseq is not installed")
