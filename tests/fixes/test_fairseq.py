"""fairseq itself trains from the fixed checkpoint, and on the reindexed data."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.fixes.proofs import assert_follows, fixed, load
from tests.models import copy_fixtures
from tests.support import ask

TRAINING = (
    "--arch transformer --encoder-layers 2 --decoder-layers 2 --encoder-embed-dim 8 --decoder-embed-dim 8 "
    "--encoder-ffn-embed-dim 16 --decoder-ffn-embed-dim 16 --encoder-attention-heads 2 "
    "--decoder-attention-heads 2 --optimizer adam --lr 0.01 --max-tokens 400 --cpu --num-workers 0"
)


@pytest.fixture
def fairseq(fairseq_python):
    def run(tool, flags):
        command = [fairseq_python, "-m", f"fairseq_cli.{tool}", *flags.split()]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout + done.stderr

    copy_fixtures()
    return run


def tokens(path):
    return [
        "<s>",
        "<pad>",
        "</s>",
        "<unk>",
        *(line.split()[0] for line in Path(path).read_text().splitlines()),
    ]


@pytest.mark.parametrize("start", ["--finetune-from-model", "--restore-file"])
def test_fairseq_trains_from_the_fixed_checkpoint(fairseq, start):
    is_resumed = start == "--restore-file"
    fixed("old.pt", "data-bin", *["--resume"] * is_resumed)

    old, new = load("old.pt"), load("out.pt")
    updates = old["optimizer_history"][-1]["num_updates"] * is_resumed
    log = fairseq("train", f"data-bin {TRAINING} {start} out.pt --no-save --max-update {updates + 2}")
    assert f"@ {updates} updates)" in log
    for name, language in (("encoder.embed_tokens", "de"), ("decoder.output_projection", "en")):
        sides = (tokens(f"{folder}/dict.{language}.txt") for folder in ("old-bin", "data-bin"))
        assert_follows(old["model"][f"{name}.weight"], new["model"][f"{name}.weight"], *sides)
    assert new["cfg"]["task"]["data"] == "data-bin"


@pytest.mark.parametrize("layout", ["mmap", "lazy"])
def test_reindexed_data_equals_what_preprocess_makes_from_the_text(fairseq, layout):
    flags = f"-s de -t en --trainpref text/new.train --validpref text/new.valid --dataset-impl {layout}"
    fairseq(
        "preprocess", f"{flags} --srcdict old-bin/dict.de.txt --tgtdict old-bin/dict.en.txt --destdir truth"
    )
    data = "data-bin" if layout == "mmap" else "lazy-bin"
    if layout == "lazy":
        fairseq("preprocess", f"{flags} --destdir {data}")
    assert ask("reindex", data, "--to", "old-bin", "-o", "reused").status == 0

    copy, truth = ({file.name: file.read_bytes() for file in Path(f).iterdir()} for f in ("reused", "truth"))
    del truth["preprocess.log"]
    # A word of valid that the new train lacks was stored as <unk>, though the old dictionary has it.
    dtype, unknown = ("<u2", 3) if layout == "mmap" else ("<i4", 4)
    stored = np.fromfile(f"{data}/valid.de-en.de.bin", dtype)
    known = np.frombuffer(truth["valid.de-en.de.bin"], dtype)
    truth["valid.de-en.de.bin"] = np.where(stored == unknown, stored, known).tobytes()
    assert copy == truth
    if layout == "mmap":
        assert "@ 0 updates)" in fairseq(
            "train", f"reused {TRAINING} --finetune-from-model old.pt --no-save --max-update 2"
        )
