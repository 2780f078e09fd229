"""`fix` and `reindex`, beside copying the same bytes and waiting for the disk."""

import json
import os

import numpy as np
import torch
from safetensors.torch import save_file

from benchmarks.ids import BLOCK_IDS, ROWS, text_like
from benchmarks.measure import CKPTCHECK, Job, report, side_by_side

TENSOR_BYTES = 850 * 1000 * 4


def write(path, gigabytes, prefix):
    """The data is real, since `cp` would skip holes. One block serves for all of it."""
    block = torch.randn(850, 1000).numpy()
    names = (f"{prefix}layers.{number}.weight" for number in range(gigabytes * 10**9 // TENSOR_BYTES))
    tensors = {name: torch.from_numpy(block) for name in names}
    # torch writes each storage object once, and these are distinct objects.
    torch.save(tensors, path)
    return tensors


def beside_copy(folder, name, words, source, target, rounds):
    out = folder / f"out{source.suffix}"

    def clear():
        out.unlink(missing_ok=True)
        os.sync()

    copy = Job(["sh", "-c", 'cp --reflink=never "$0" "$1" && sync', source, out], before=clear)
    ours = Job([*CKPTCHECK, *words, "-o", out], before=clear)
    report(name, *side_by_side(ours, copy, rounds=rounds), target)
    clear()
    source.unlink()


def rename(folder, gigabytes, name, target, rounds):
    old, spec = folder / "old.pt", folder / "model.json"
    names = write(old, gigabytes, "module.")
    spec.write_text(json.dumps({"tensors": {key.removeprefix("module."): [850, 1000] for key in names}}))
    beside_copy(folder, name, ["fix", old, spec], old, target, rounds)


def vocabularies(folder, size):
    for name, order in (("old", np.arange(size)), ("new", np.random.default_rng(0).permutation(size))):
        (folder / f"{name}.json").write_text(json.dumps({f"w{word}": row for row, word in enumerate(order)}))
    return folder / "old.json", folder / "new.json"


def reorder(folder):
    old, new = vocabularies(folder, 250_000)
    table = folder / "table.safetensors"
    save_file({"embed_tokens.weight": torch.ones(250_000, 2048, dtype=torch.bfloat16)}, table)
    words = ["fix", table, new, "--old-vocab", old]
    beside_copy(folder, "`fix`, reordering the 250,000 rows of a 1 GB table", words, table, "3, 250 MB", 3)


def reindex(folder):
    old, new = vocabularies(folder, ROWS)
    ids = folder / "ids.npy"
    np.save(ids, np.tile(text_like("<u2"), 10**9 // BLOCK_IDS))
    words = ["reindex", ids, "--from", old, "--to", new]
    beside_copy(folder, "`reindex`, a billion ids", words, ids, "2.5, 200 MB", rounds=3)


def run(folder):
    rename(folder, 1, "`fix`, renaming a 1 GB file", "1.5, 200 MB", rounds=3)
    if not os.environ.get("BENCHMARK_SMALL"):
        rename(folder, 10, "the same, 10 GB", "1.5, 200 MB", rounds=1)
    reorder(folder)
    reindex(folder)
