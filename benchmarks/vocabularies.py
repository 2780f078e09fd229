"""`vocab` on two large tokenizers, beside loading both with the `tokenizers` library."""

import random
import sys

from tokenizers import Tokenizer, models

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side

BASELINE = "import sys, tokenizers\nboth = [tokenizers.Tokenizer.from_file(path) for path in sys.argv[1:]]"
TOKENS = 250_000
LETTERS = "abcdefghijklmnopqrstuvwxyzéüñджзийлп"


def write(folder):
    """The second has a hundred tokens in other places, which `vocab` must find."""
    draw, pieces = random.Random(0), {"<unk>": 0.0}
    while len(pieces) < TOKENS:
        word = "".join(draw.choices(LETTERS, k=draw.randint(2, 9)))
        pieces[draw.choice(("▁", "")) + word] = -20 * draw.random()
    old = list(pieces.items())
    paths = []
    for name, scored in (("old", old), ("new", old[:-100] + old[:-101:-1])):
        (folder / name).mkdir()
        paths.append(folder / name / "tokenizer.json")
        Tokenizer(models.Unigram(scored, unk_id=0)).save(str(paths[-1]))
    return paths


def run(folder):
    paths = write(folder)
    ours = Job([*CKPTCHECK, "vocab", *(path.parent for path in paths)])
    costs = side_by_side(ours, Job([sys.executable, "-c", BASELINE, *paths]), rounds=7)
    report("`vocab`, two Unigram tokenizers of 250,000 tokens", *costs, "0.6, 250 MB")
