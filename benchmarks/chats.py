"""`vocab` on raw chats, beside `datasets.map(apply_chat_template)`. It downloads SmolLM2's tokenizer.

`BENCHMARK_SMALL=1` leaves out the run at ten times the size.
"""

import json
import os
import random
import shutil
import struct
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = 20_000
# Four messages of this many words make about 340 tokens.
WORDS = 58

MAP = """
import sys, datasets, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[2])
data = datasets.load_dataset("json", data_files=sys.argv[1], cache_dir=sys.argv[3])["train"]
data.map(lambda row: tokenizer.apply_chat_template(row["messages"]), load_from_cache_file=False)
"""


def write_model(folder):
    shutil.copytree(snapshot_download(MODEL, allow_patterns=["config.json", "*token*.json"]), folder)
    rows = json.loads((folder / "config.json").read_text())["vocab_size"]
    table = {"dtype": "U8", "shape": [rows, 1], "data_offsets": [0, rows]}
    header = json.dumps({"model.embed_tokens.weight": table}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(rows))
    return folder


def write_chats(path, number):
    rng, words = random.Random(0), (Path(__file__).parent.parent / "LICENSE").read_text().lower().split()
    with path.open("w") as file:
        for _ in range(number):
            roles = ("user", "assistant") * 2
            messages = [{"role": role, "content": " ".join(rng.choices(words, k=WORDS))} for role in roles]
            file.write(json.dumps({"messages": messages}) + "\n")
    return path


def run(folder):
    model, chats = write_model(folder / "model"), write_chats(folder / "chats.jsonl", CHATS)
    ours = Job([*CKPTCHECK, "vocab", chats, "--checkpoint", model])
    theirs = Job([sys.executable, "-c", MAP, chats, model, folder / "cache"])
    cost, baseline = side_by_side(ours, theirs, rounds=3)
    report(f"{CHATS:,} chats, against datasets.map", cost, baseline, "0.6, 300 MB")
    if not os.environ.get("BENCHMARK_SMALL"):
        write_chats(chats, 10 * CHATS)
        report("ten times the chats, against that run", side_by_side(ours, rounds=1)[0], cost, "10, 300 MB")
