"""Write the same columns in each format, with the library that people write it with."""

import gzip
import json
import pickle
import struct
from pathlib import Path

import h5py
import numpy as np
import pyarrow
import torch
from pyarrow import feather, parquet


def jsonl(columns, path="data.jsonl", opener=open):
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    with opener(path, "wt") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def in_parquet(columns, path="data.parquet"):
    parquet.write_table(pyarrow.table(columns), path, row_group_size=7)
    return path


def in_feather(columns):
    feather.write_feather(pyarrow.table(columns), "data.feather", chunksize=7)
    return "data.feather"


def in_arrow(columns, path="data.arrow"):
    table = pyarrow.table(columns)
    with pyarrow.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)
    return path


def ragged_hdf5(columns):
    with h5py.File("data.h5", "w") as file:
        for name, rows in columns.items():
            dataset = file.create_dataset(name, (len(rows),), h5py.vlen_dtype("int32"))
            for number, row in enumerate(rows):
                dataset[number] = row
    return "data.h5"


def hdf5(columns, dtype="int32", userblock=0, **options):
    with h5py.File("data.h5", "w", userblock_size=userblock) as file:
        for name, rows in columns.items():
            file.create_dataset(name, data=np.array(rows, dtype), **options)
    return "data.h5"


def npz(columns, save=np.savez, **options):
    save("data.npz", **{name: np.array(rows, **options) for name, rows in columns.items()})
    return "data.npz"


def by_torch(value, **options):
    torch.save(value, "data.pt", **options)
    return "data.pt"


def by_pickle(value):
    Path("data.pkl").write_bytes(pickle.dumps(value))
    return "data.pkl"


def examples(columns, make):
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, map(make, row), strict=True)) for row in rows]


def indexed(prefix, rows, documents=None):
    """fairseq's mmap layout, or with `documents` Megatron's."""
    lengths = np.array([len(row) for row in rows], "<i4")
    offsets = 2 * (np.cumsum(lengths, dtype="<i8") - lengths)
    head = struct.pack("<9sQBQ", b"MMIDIDX\0\0", 1, 8, len(rows))
    marks = b"" if documents is None else np.array(documents, "<i8").tobytes()
    head += b"" if documents is None else struct.pack("<Q", len(documents))
    Path(f"{prefix}.idx").write_bytes(head + lengths.tobytes() + offsets.tobytes() + marks)
    np.concatenate(rows).astype("<u2").tofile(f"{prefix}.bin")
    return f"{prefix}.bin"


NESTED = {"jsonl": jsonl, "parquet": in_parquet, "arrow": in_arrow, "feather": in_feather}
RAGGED = {
    **NESTED,
    "gzip": lambda columns: jsonl(columns, "data.jsonl.gz", gzip.open),
    "json lines as .json": lambda columns: jsonl(columns, "data.json"),
    "parquet by content": lambda columns: in_parquet(columns, "data"),
    "ragged hdf5": ragged_hdf5,
    "torch examples": lambda columns: by_torch(examples(columns, lambda row: torch.tensor(row).long())),
    "torch lists": by_torch,
    "pickled arrays": lambda columns: by_pickle(examples(columns, lambda row: np.array(row, int))),
}
PADDED = {
    "hdf5": hdf5,
    "hdf5 big-endian": lambda columns: hdf5(columns, ">i2"),
    "hdf5 after a user block": lambda columns: hdf5(columns, userblock=512),
    "hdf5 compressed": lambda columns: hdf5(columns, compression="gzip"),
    "npz": npz,
    "npz compressed": lambda columns: npz(columns, np.savez_compressed),
    "npz by column": lambda columns: npz(columns, np.savez_compressed, order="F"),
    "torch": lambda columns: by_torch({name: torch.tensor(rows) for name, rows in columns.items()}),
    "torch transposed": lambda columns: by_torch(
        {name: torch.from_numpy(np.array(rows, order="F")) for name, rows in columns.items()}
    ),
    "torch legacy": lambda columns: by_torch(
        {name: torch.tensor(rows) for name, rows in columns.items()}, _use_new_zipfile_serialization=False
    ),
}
