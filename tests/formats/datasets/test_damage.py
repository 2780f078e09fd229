"""Damage that once ended the process, and data that was passed over."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pyarrow
import pytest
from pyarrow import ipc, parquet

from ckptcheck.formats.datasets import binary, find_fields
from ckptcheck.records.errors import Fault
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source
from tests.models import write
from tests.support import ask

FLIP_THE_FOOTER = """
import pathlib, ckptcheck
file = pathlib.Path("ids.parquet")
intact = file.read_bytes()
for at in range(len(intact) - 8 - int.from_bytes(intact[-8:-4], "little"), len(intact)):
    file.write_bytes(intact[:at] + bytes([intact[at] ^ 2]) + intact[at + 1 :])
    ckptcheck.vocab("ids.parquet", fields={"input_ids": 10})
"""


def test_a_flipped_bit_in_a_parquet_footer_does_not_end_the_process():
    parquet.write_table(pyarrow.table({"input_ids": [[1, 2], [3]]}), "ids.parquet", store_schema=False)
    done = subprocess.run([sys.executable, "-c", FLIP_THE_FOOTER], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def write_arrow(path, ids):
    table = pyarrow.table({"ids": ids})
    with ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=4096)


@pytest.mark.parametrize(("name", "save"), [("ids.npy", np.save), ("ids.arrow", write_arrow)])
def test_data_that_is_cut_during_a_scan_is_damage(name, save, monkeypatch):
    monkeypatch.setattr(binary, "WINDOW_BYTES", 1 << 15)
    save(name, np.full(1 << 14, 7))
    (shard,) = find_fields(Source(name), Log())[0].shards
    pieces = (ids for block in shard.chunks[0].blocks([shard.column], lambda _: None) for ids in block.ids)
    first = next(pieces)
    os.truncate(name, 0)
    assert first.min() == 7
    with pytest.raises(Fault, match="cut short"):
        list(pieces)


def test_a_pickled_split_in_a_folder_is_read():
    write("data/valid.pkl", pickle.dumps([[1, 2, 50]]))
    assert ask("vocab", "data", "--field", "*=10").only("id-out-of-range")["data"]["max"] == 50


def test_what_a_folder_search_leaves_unread_is_listed():
    write("data/dump.pkl", pickle.dumps([[1, 2, 50]]))
    write("data/test.ids", "1 2 50\n")
    write("data/test.en", "a few words\n")
    with open("data/train.npy", "wb") as file:
        np.save(file, [1, 2])
        np.save(file, [50])
    answer = ask("vocab", "data", "--field", "*=10")
    assert all(map(answer.skips, ("dump.pkl", "test.ids", "after the first array")))
    assert not answer.skips("test.en")
