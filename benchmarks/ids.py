"""`vocab` on encoded data, beside the few lines that would find only the largest id.

`BENCHMARK_SMALL=1` leaves out the runs at ten times the size, which need 20 GB of disk.
"""

import json
import os
import struct
import sys

import numpy as np
import pyarrow
from pyarrow import ipc, parquet

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side

ROWS = 50_257
BLOCK_IDS = 5_000_000
SEQUENCE = 500

MEMMAP = "import sys, numpy; print(numpy.memmap(sys.argv[1], 'uint16', 'r').max())"
PARQUET = """
import sys, pyarrow.compute as pc, pyarrow.parquet as pq
for batch in pq.ParquetFile(sys.argv[1]).iter_batches(10_000, columns=["input_ids"]):
    print(pc.min_max(pc.list_flatten(batch[0])))
"""
ARROW = """
import glob, sys, pyarrow as pa, pyarrow.compute as pc
for path in glob.glob(sys.argv[1] + "/*.arrow"):
    print(pc.min_max(pc.list_flatten(pa.ipc.open_stream(pa.memory_map(path)).read_all()["input_ids"])))
"""


def text_like(dtype):
    """Ids whose frequencies fall as those of words do."""
    return (ROWS ** np.random.default_rng(0).random(BLOCK_IDS)).astype(dtype)


def write_model(folder):
    """A model folder with a tokenizer, so that every default check runs."""
    folder.mkdir()
    table = {"dtype": "U8", "shape": [ROWS, 1], "data_offsets": [0, ROWS]}
    header = json.dumps({"transformer.wte.weight": table}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(ROWS))
    config = {"model_type": "gptj", "vocab_size": ROWS, "n_positions": 1024}
    (folder / "config.json").write_text(json.dumps(config))
    model = {"type": "BPE", "vocab": {f"t{index}": index for index in range(ROWS)}, "merges": []}
    (folder / "tokenizer.json").write_text(json.dumps({"added_tokens": [], "model": model}))
    return folder


def write_stream(path, blocks):
    block = text_like("<u2").tobytes()
    with open(path, "wb") as file:
        for _ in range(blocks):
            file.write(block)
        os.fsync(file.fileno())


def write_index(path, sentences):
    with open(path, "wb") as file:
        file.write(struct.pack("<9sQBQ", b"MMIDIDX\0\0", 1, 8, sentences))
        np.full(sentences, SEQUENCE, "<i4").tofile(file)
        np.arange(0, 2 * SEQUENCE * sentences, 2 * SEQUENCE, "<i8").tofile(file)
        os.fsync(file.fileno())


def table():
    starts = np.arange(0, BLOCK_IDS + 1, SEQUENCE, dtype="int32")
    columns = {"input_ids": text_like("int32"), "attention_mask": np.ones(BLOCK_IDS, "int8")}
    return pyarrow.table({name: pyarrow.ListArray.from_arrays(starts, ids) for name, ids in columns.items()})


def compare(name, words, baseline, path, target, rounds):
    ours, theirs = Job([*CKPTCHECK, "vocab", *words]), Job([sys.executable, "-c", baseline, path])
    report(f"`vocab`, {name}", *side_by_side(ours, theirs, rounds=rounds), target)


def binary(folder, model, scale, rounds):
    data, size, target = folder / "train.bin", f"{2 * scale} GB", "1.25, 200 MB"
    write_stream(data, 200 * scale)
    compare(f"{size} of bare ids, a number", [data, "--field", f"*.bin={ROWS}"], MEMMAP, data, target, rounds)
    compare(f"{size} of bare ids, a model", [data, "--checkpoint", model], MEMMAP, data, target, rounds)
    if scale == 1:
        write_index(folder / "train.idx", 200 * BLOCK_IDS // SEQUENCE)
        (folder / "dict.txt").write_text("".join(f"t{index} 1\n" for index in range(ROWS)))
        compare(f"a data-bin of {size} and 2 million sentences", [data], MEMMAP, data, target, rounds)
        (folder / "train.idx").unlink()
    data.unlink()


def tables(folder, model, scale, rounds):
    block, data, size = table(), folder / "train.parquet", f"{200 * scale} million ids"
    with parquet.ParquetWriter(data, block.schema) as writer:
        for _ in range(40 * scale):
            writer.write_table(block)
    compare(f"Parquet, {size}", [data, "--checkpoint", model], PARQUET, data, "1.0", rounds)
    data.unlink()
    (data := folder / "arrow").mkdir(exist_ok=True)
    shards = [data / f"data-{number}.arrow" for number in range(2 * scale)]
    for shard in shards:
        with ipc.new_stream(shard, block.schema) as writer:
            for _ in range(20):
                writer.write_table(block, max_chunksize=1000)
    compare(f"Arrow, {size}", [data, "--checkpoint", model], ARROW, data, "1.0", rounds)
    for shard in shards:
        shard.unlink()


def run(folder):
    model = write_model(folder / "model")
    for scale in (1,) if os.environ.get("BENCHMARK_SMALL") else (1, 10):
        rounds = 11 if scale == 1 else 2
        binary(folder, model, scale, rounds)
        tables(folder, model, scale, rounds)
