"""Three failures that people reported, from end to end."""

import argparse
import os
import shlex
import subprocess
from pathlib import Path

from tests.models import LanguageModel, copy_fixtures, hollow, save, words, write, write_dictionary
from tests.support import ask


def test_a_downloaded_model_against_smaller_dictionaries_is_two_findings():
    tensors = {
        "encoder.encoder.embed_tokens.weight": hollow(19025, 256),
        "decoder.embed_tokens.weight": hollow(104960, 256),
        "decoder.fc3.weight": hollow(104960, 256),
        "decoder.fc3.bias": hollow(104960),
    }
    settings = argparse.Namespace(arch="fconv_self_att_wp", data="data-bin/gone")
    save("pretrained.pt", {"model": tensors, "args": settings, "optimizer_history": []})
    write_dictionary("data-bin/dict.prompt.txt", words(3253))
    write_dictionary("data-bin/dict.story.txt", words(51407))
    write("data-bin/train.prompt-story.prompt.idx", "")

    answer = ask("diff", "pretrained.pt", "data-bin")

    assert [
        (f["rule"], f["data"]["checkpoint"], f["data"]["target"], len(f["keys"])) for f in answer.alarms
    ] == [
        ("vocab-size", 19025, 3257, 1),
        ("vocab-size", 104960, 51411, 3),
    ]
    advice = " ".join(fix["title"] for fix in answer.alarms[0]["fixes"])
    for phrase in ("--srcdict", "--tgtdict", "not found", "train the first stage"):
        assert phrase in advice


def test_the_offered_preprocess_line_makes_data_that_fits(fairseq_python):
    copy_fixtures()
    fixes = ask("diff", "old.pt", "data-bin").alarms[0]["fixes"]
    (line,) = [fix["command"] for fix in fixes if (fix["command"] or "").startswith("fairseq-preprocess")]
    path = f"{Path(fairseq_python).parent}{os.pathsep}{os.environ['PATH']}"

    subprocess.run(line, shell=True, check=True, capture_output=True, env={**os.environ, "PATH": path})

    ask("diff", "old.pt", shlex.split(line)[-1]).assert_clean()
    assert ask("vocab", shlex.split(line)[-1], "--checkpoint", "old.pt").status == 0


def test_a_tag_one_past_the_end_is_located_and_explained():
    copy_fixtures()
    finding = ask("vocab", "tagger", "--checkpoint", "tagger/model.pt").only("id-out-of-range")
    assert finding["data"].items() >= {"field": "input_pos.npy", "limit": 71, "max": 71, "count": 2}.items()
    assert "row 137, position 4" in finding["evidence"][0]
    assert "one past the end" in finding["effect"]


def test_a_slightly_wrong_name_suggests_the_file_that_is_there():
    meant = save("stage1/checkpoint_best.pt", LanguageModel())
    for typed in ("stage1/checkpoint.best.pt", "stage_1/checkpoint_best.pt", "checkpoint_best.pt"):
        answer = ask("diff", typed, meant)
        assert (answer.status, answer.only("missing-file")["data"]["suggestion"]) == (2, meant)
    assert ask("inspect", "stage1/zzz").only("missing-file")["data"]["suggestion"] is None
