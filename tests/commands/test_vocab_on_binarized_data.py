import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.models import copy_fixtures, write
from tests.support import ask


@pytest.fixture(autouse=True)
def _fixtures(_in_empty_folder):
    copy_fixtures()


def keep_lines(path, number):
    write(path, "".join(Path(path).read_text().splitlines(keepends=True)[:number]))


def test_a_healthy_data_bin_passes_with_its_checkpoint():
    ask("vocab", "old-bin", "--checkpoint", "old.pt").assert_clean()


def test_ids_past_a_shortened_dictionary_are_counted_over_all_splits():
    keep_lines("data-bin/dict.en.txt", 50)
    ids = np.concatenate([np.fromfile(path, "<u2") for path in Path("data-bin").glob("*.en.bin")])
    data = ask("vocab", "data-bin").only("id-out-of-range")["data"]
    assert (data["limit"], data["max"], data["count"]) == (54, ids.max(), (ids >= 54).sum())


def test_the_older_layout_gives_the_same_finding(fairseq_python):
    flags = (
        "-s de -t en --trainpref text/new.train --validpref text/new.valid --destdir lazy --dataset-impl lazy"
    )
    subprocess.run(
        [fairseq_python, "-m", "fairseq_cli.preprocess", *flags.split()], check=True, capture_output=True
    )
    ask("vocab", "lazy").assert_clean()
    found = []
    for folder in ("lazy", "data-bin"):
        keep_lines(f"{folder}/dict.en.txt", 50)
        data = ask("vocab", folder).only("id-out-of-range")["data"]
        found.append((data["max"], data["count"]))
    assert found[0] == found[1]


def test_a_dictionary_copied_over_the_right_one_is_a_warning():
    shutil.copy("data-bin/dict.en.txt", "old-bin/dict.en.txt")
    assert ask("vocab", "old-bin").only("data-vocab")["severity"] == "warning"


def test_a_dictionary_that_only_grew_at_its_end_is_healthy():
    with open("data-bin/dict.en.txt", "a") as dictionary:
        dictionary.write("<extra> 1\n")
    ask("vocab", "data-bin").assert_clean()


def test_a_cut_shard_is_named_and_the_others_are_still_scanned():
    write("data-bin/train.de-en.de.bin", Path("data-bin/train.de-en.de.bin").read_bytes()[:-2])
    keep_lines("data-bin/dict.en.txt", 50)
    answer = ask("vocab", "data-bin")
    assert answer.rules == ["broken-file", "id-out-of-range"]
    assert answer.alarms[0]["path"] == "data-bin/train.de-en.de.bin"


def test_sentences_past_the_saved_limit_stop_validation():
    saved = torch.load("old.pt", weights_only=False)
    saved["cfg"]["task"]["max_source_positions"] = 9
    torch.save(saved, "short.pt")
    lines = [line for path in Path("text").glob("old.*.de") for line in path.read_text().splitlines()]
    finding = ask("vocab", "old-bin", "--checkpoint", "short.pt").only("too-long")
    too_long = sum(len(line.split()) + 1 > 9 for line in lines)
    assert (finding["severity"], finding["data"]["max"], finding["data"]["count"]) == ("error", 10, too_long)


@pytest.mark.parametrize("dtype", ["int8", "uint16", ">i4", "int64"])
@pytest.mark.parametrize("limit", ["71", "tagger/pos_vocab.pkl", "pos_embedder.weight"])
def test_a_bad_id_in_the_last_chunk_is_found_under_any_limit(dtype, limit):
    ids = np.zeros(2_500_000, dtype)
    ids[-1] = 71
    np.save("ids.npy", ids)
    answer = ask("vocab", "ids.npy", "--checkpoint", "tagger/model.pt", "--field", f"ids.npy={limit}")
    assert answer.only("id-out-of-range")["data"]["first"][0]["position"] == len(ids) - 1


def test_data_with_nothing_to_set_it_against_is_not_a_pass():
    np.save("things.npy", np.arange(9))
    answer = ask("vocab", "things.npy")
    assert answer.status == 2
    assert answer.skips("--field things.npy=")
