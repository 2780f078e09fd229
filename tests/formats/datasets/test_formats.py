import gzip
import json
import struct
from pathlib import Path

import datasets
import h5py
import numpy as np
import pyarrow
import pytest
import torch

from tests.formats.datasets import writers
from tests.formats.datasets.writers import NESTED, PADDED, RAGGED
from tests.models import write
from tests.support import ask

LIMIT = 50


def rows_of(lengths, low=-2, high=LIMIT + 3, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(low, high, length).tolist() for length in lengths]


def assert_found(answer, rows):
    """The finding says what a plain loop over the rows says."""
    flat = [np.ravel(row).tolist() for row in rows]
    bad = [(r, p, id_) for r, row in enumerate(flat) for p, id_ in enumerate(row) if not 0 <= id_ < LIMIT]
    data = answer.only("id-out-of-range")["data"]
    assert (data["count"], data["max"]) == (len(bad), max(max(row, default=0) for row in flat))
    assert [(place["row"], place["position"], place["value"]) for place in data["first"]] == bad[:3]


def with_late_faults(rows):
    for number in (19, 20, 38):
        rows[number][-1] = LIMIT + number
    return rows


@pytest.mark.parametrize("name", [*RAGGED, *PADDED])
@pytest.mark.usefixtures("tiny_pieces")
def test_every_format_finds_the_bad_ids_and_the_idle_rows(name):
    lengths = [9] * 40 if name in PADDED else [number % 13 for number in range(1, 41)]
    lengths[38] = 9
    columns = {"input_ids": rows_of(lengths, 0, LIMIT), "labels": rows_of(lengths, 0, 3)}
    save, limits = (RAGGED | PADDED)[name], ("--field", f"input_ids={LIMIT}", "--field", "labels=3")
    for number, row in enumerate(columns["labels"]):
        row[:-1] = [-100] * len(row[:-1])
        row[-1:] = [-100] if number in (7, 31) else row[-1:]
    healthy = ask("vocab", save(columns), *limits)
    healthy.assert_clean()
    assert f"all {2 * sum(lengths)} ids of 2 fields against their limits" in healthy["checked"]
    (idle,) = healthy.of("note")
    assert (idle["data"]["count"], idle["evidence"]) == (2, ["row 7", "row 31"])
    for rows in (with_late_faults(columns["input_ids"]), rows_of(lengths)):
        assert_found(ask("vocab", save({**columns, "input_ids": rows}), *limits), rows)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(40, 9), (40, 2, 3)])
@pytest.mark.usefixtures("tiny_pieces")
def test_an_array_is_read_by_rows_in_either_order(order, shape):
    ids = np.zeros(shape, ">i4", order)
    ids[22, 1], ids[30, 0] = LIMIT, -1
    np.save("ids.npy", ids)
    assert_found(ask("vocab", "ids.npy", "--field", f"ids.npy={LIMIT}"), ids)


@pytest.mark.parametrize("documents", [None, [0, 20, 40]])
@pytest.mark.usefixtures("tiny_pieces")
def test_the_indexes_of_fairseq_and_megatron_are_told_apart(documents):
    rows = with_late_faults(rows_of(range(1, 41), 0, LIMIT))
    writers.indexed("train", rows, documents)
    for path in ("train.bin", "train.idx", "."):
        assert_found(ask("vocab", path, "--field", f"train.idx={LIMIT}"), rows)


@pytest.mark.parametrize("name", [*NESTED, "hdf5", "torch"])
@pytest.mark.usefixtures("tiny_pieces")
def test_rows_may_hold_several_sequences(name):
    rows = [rows_of([4, 4], seed=seed) for seed in range(20)]
    assert_found(ask("vocab", (NESTED | PADDED)[name]({"ids": rows}), "--field", f"ids={LIMIT}"), rows)


@pytest.mark.parametrize("name", NESTED)
@pytest.mark.usefixtures("tiny_pieces")
def test_nulls_are_counted_and_shift_no_row(name):
    columns = {"ids": [[1, 2]] * 9 + [None, [3, None, 4], [], [5, LIMIT]], "label": [0, None] * 6 + [2]}
    answer = ask("vocab", NESTED[name](columns), "--field", f"ids={LIMIT}", "--field", "label=2")
    found = {(f["data"]["field"], f["severity"]): f for f in answer.alarms}
    assert found["ids", "warning"]["evidence"] == ["row 9", "row 10"]
    assert found["label", "warning"]["data"]["count"] == 6
    assert [found[field, "error"]["data"]["first"][0]["row"] for field in columns] == [12, 12]


@pytest.mark.parametrize("name", NESTED)
def test_a_member_of_a_struct_is_a_field(name):
    rows = rows_of([5] * 20)
    path = NESTED[name]({"pair": [{"text": "a", "ids": row} for row in rows]})
    assert_found(ask("vocab", path, "--field", f"pair.ids={LIMIT}"), rows)


@pytest.mark.parametrize("kind", [pyarrow.large_list(pyarrow.int16()), pyarrow.list_(pyarrow.int64(), 5)])
@pytest.mark.parametrize("name", ["arrow", "parquet"])
@pytest.mark.usefixtures("tiny_pieces")
def test_other_kinds_of_list_are_read(kind, name):
    rows = rows_of([5] * 20)
    path = NESTED[name]({"ids": pyarrow.array(rows, kind)})
    assert_found(ask("vocab", path, "--field", f"ids={LIMIT}"), rows)


@pytest.mark.parametrize(
    ("wrap", "name"),
    [
        (torch.tensor, "data.pt"),
        (lambda rows: list(map(torch.tensor, rows)), "data.pt"),
        (lambda rows: torch.utils.data.TensorDataset(torch.tensor(rows), torch.zeros(20)), "0"),
        (lambda rows: {"train": {"ids": torch.tensor(rows)}}, "ids"),
    ],
)
def test_tensors_are_found_in_the_usual_holders(wrap, name):
    rows = rows_of([5] * 20)
    assert_found(ask("vocab", writers.by_torch(wrap(rows)), "--field", f"{name}={LIMIT}"), rows)


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n\n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.usefixtures("tiny_pieces")
def test_json_lines_are_read_as_people_save_them(ending, encoding):
    rows = with_late_faults(rows_of([5] * 40, 0, LIMIT))
    text = Path(writers.jsonl({"ids": rows})).read_text()
    write("data.jsonl", text.replace("\n", ending).rstrip().encode(encoding))
    assert_found(ask("vocab", "data.jsonl", "--field", f"ids={LIMIT}"), rows)


@pytest.mark.usefixtures("tiny_pieces")
def test_a_bad_line_is_named_and_the_lines_after_it_are_scanned():
    write("data.jsonl", '{"ids": [1]}\n' * 30 + '{"ids": [1, \n{"ids": [99]}\n')
    answer = ask("vocab", "data.jsonl", "--field", f"ids={LIMIT}")
    assert answer.rules == ["broken-file", "id-out-of-range"]
    assert "line 31" in answer.alarms[0]["message"]
    assert answer.alarms[1]["data"]["first"][0]["row"] == 31


@pytest.mark.usefixtures("tiny_pieces")
def test_a_column_that_starts_late_is_listed_and_can_be_named():
    write("data.jsonl", '{"ids": [1]}\n' * 30 + '{"ids": [1], "extra": [99]}\n')
    assert ask("vocab", "data.jsonl", "--field", "ids=5").skips("--field extra=LIMIT")
    assert ask("vocab", "data.jsonl", "--field", "extra=5").of("error")[0]["data"]["max"] == 99


def test_an_id_too_large_for_any_type_is_out_of_range():
    write("data.jsonl", f'{{"ids": [1, {10**30}]}}\n')
    assert ask("vocab", "data.jsonl", "--field", "ids=5").only("id-out-of-range")["data"]["count"] == 1


@pytest.mark.parametrize("name", ["gzip", "parquet", "arrow", "feather", "hdf5", "npz", "torch"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_damaged_shard_is_named_and_the_others_are_still_scanned(name, kept):
    rows = rows_of([9] * 40)
    path = Path((RAGGED | PADDED)[name]({"ids": rows}))
    raw, good = path.read_bytes(), path.rename(f"good-{path}")
    write(f"cut-{path}", raw[: int(len(raw) * kept) | bool(kept)])
    answer = ask("vocab", ".", "--field", f"ids={LIMIT}")
    assert answer.rules == ["broken-file", "id-out-of-range"]
    assert answer.alarms[0]["path"] == f"cut-{path}"
    assert (
        answer.alarms[1]["data"]["count"]
        >= ask("vocab", good, "--field", "ids=50").alarms[0]["data"]["count"]
    )
    assert not any(line.startswith("all ") for line in answer["checked"])


@pytest.mark.parametrize("name", ["gzip", "jsonl", "parquet", "arrow", "feather", "npz compressed", "torch"])
def test_no_changed_byte_ends_in_a_traceback(name):
    path = Path((RAGGED | PADDED)[name]({"ids": rows_of([3] * 9, 0, LIMIT)}))
    raw = path.read_bytes()
    for place in range(0, len(raw), len(raw) // 40):
        write(path, raw[:place] + bytes([raw[place] ^ 0x55]) + raw[place + 1 :])
        assert ask("vocab", path, "--field", f"ids={LIMIT}").status in (0, 1, 2)


def test_an_array_that_fails_its_checksum_is_broken_as_for_numpy():
    path = Path(writers.npz({"ids": [[1] * 99]}))
    write(path, path.read_bytes().replace(struct.pack("<qq", 1, 1), struct.pack("<qq", 1, 2), 1))
    ask("vocab", path, "--field", "ids=5").only("broken-file")


def test_an_index_whose_offsets_disagree_with_its_lengths_is_broken():
    writers.indexed("train", [[1, 2, 3], [4, 5], [6]])
    write(
        "train.idx",
        Path("train.idx").read_bytes().replace(struct.pack("<ii", 3, 2), struct.pack("<ii", 3, 1)),
    )
    assert ask("vocab", ".", "--field", "tokens=9").only("broken-file")["path"] == "train.idx"


@pytest.fixture
def saved():
    splits = {name: datasets.Dataset.from_dict({"ids": rows_of([5] * 12)}) for name in ("train", "held_out")}
    datasets.DatasetDict(splits).save_to_disk("saved", num_shards={"train": 3})
    return sum(not 0 <= id_ < LIMIT for row in rows_of([5] * 12) for id_ in row)


def test_a_saved_folder_counts_all_splits_and_no_cache_file(saved):
    writers.in_arrow({"ids": [[99]]}, "saved/train/cache-0123.arrow")
    assert (
        ask("vocab", "saved", "--field", f"ids={LIMIT}").only("id-out-of-range")["data"]["count"] == 2 * saved
    )


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: write(path, path.read_bytes()[:-8])])
def test_a_saved_folder_needs_each_shard_whole(saved, damage):
    damage(shard := Path("saved/train/data-00001-of-00003.arrow"))
    assert ask("vocab", "saved", "--field", "ids=999").alarms[0]["path"] == str(shard)


def test_numbered_files_are_one_field_and_a_gap_is_mentioned():
    for number in (0, 2):
        np.save(f"train-0000{number}-of-00003.npy", [1, LIMIT])
    answer = ask("vocab", ".", "--field", f"*.npy={LIMIT}")
    assert answer.only("id-out-of-range")["data"]["count"] == 2
    assert answer.skips("train-00001-of-00003.npy")


def test_the_groups_of_an_hdf5_file_are_splits():
    with h5py.File("data.h5", "w") as file:
        file["train/ids"], file["test/ids"], file["loop"] = [[1, LIMIT]], [[LIMIT, 1]], file["/"]
    assert ask("vocab", "data.h5", "--field", f"ids={LIMIT}").only("id-out-of-range")["data"]["count"] == 2
    assert (
        ask("vocab", "data.h5", "--field", f"test/ids={LIMIT}").only("id-out-of-range")["data"]["count"] == 1
    )


@pytest.mark.parametrize("start", [[65535, 65535], [0x0280], [0x315B], [0x8B1F], [7, 0, 0, 0, 123]])
def test_bare_ids_may_start_like_another_format(start):
    np.array([*start, *range(99)], "<u2").tofile("train.bin")
    answer = ask("vocab", "train.bin", "--field", "train.bin=65536")
    answer.assert_clean()
    assert answer.skips("read as uint16")


@pytest.mark.parametrize("dtype", ["uint32", "int64"])
def test_wide_bare_ids_are_not_passed_as_halves(dtype):
    np.arange(0, 70_001, 70, dtype).tofile("train.bin")
    unsure = ask("vocab", "train.bin", "--field", "train.bin=70000")
    assert (unsure.status, unsure.only("data-vocab")["data"]["dtype"]) == (2, dtype)
    told = ask("vocab", "train.bin", "--field", "train.bin=70000", "--dtype", dtype)
    assert told.only("id-out-of-range")["data"]["max"] == 70_000


def test_the_header_of_llm_c_is_no_ids():
    write("train.bin", struct.pack("<3i", 20240520, 1, 3).ljust(1024, b"\0") + struct.pack("<3H", 1, 2, 3))
    ask("vocab", "train.bin", "--field", "train.bin=4").assert_clean()


def test_floats_are_not_passed_as_ids():
    answer = ask("vocab", writers.in_parquet({"input_ids": [[1.5]]}), write("vocab.txt", "a\nb\n"))
    assert answer.skips("input_ids it holds double values")
    assert not any("ids of" in line for line in answer["checked"])


@pytest.mark.parametrize("name", ["train.txt", "corpus.gz"])
def test_raw_text_gives_its_share_of_unknown_words(name):
    raw = b"the cat sat on the mat\nthe dog dog dog\n"
    write(name, gzip.compress(raw) if name.endswith(".gz") else raw)
    ask("vocab", write("vocab.txt", "<unk>\nthe\ncat\nsat\ndog\n"), name).assert_clean()
    finding = ask("vocab", write("vocab.txt", "<unk>\nthe\n"), name).only("data-vocab")
    assert (finding["data"]["unknown"], finding["evidence"][0]) == (0.7, "'dog'  3 times")


@pytest.mark.parametrize("save", [writers.by_torch, writers.by_pickle])
def test_a_file_may_hold_both_the_data_and_its_vocabulary(save):
    path = save({"vocab": {"a": 0, "b": 1}, "counts": [90, 9], "train": np.array([[0, 2]])})
    assert ask("vocab", path).only("id-out-of-range")["data"]["limit"] == 2


def test_settings_on_one_line_are_not_taken_for_data():
    write("sizes.json", '{"dims": [512, 64]}\n')
    write("vocab.txt", "a\nb\n")
    ask("vocab", ".").assert_clean()


def test_values_that_an_hdf5_file_only_declares_are_not_passed():
    with h5py.File("virtual.h5", "w") as file:
        layout = h5py.VirtualLayout((4,), "int32")
        layout[:] = h5py.VirtualSource("absent.h5", "ids", (4,))
        file.create_virtual_dataset("ids", layout)
    with h5py.File("endless.h5", "w") as file:
        file.create_dataset("ids", (10**15,), "int32", chunks=(9,))
    for path in ("virtual.h5", "endless.h5"):
        assert ask("vocab", path, "--field", "ids=5").status == 2


@pytest.mark.parametrize("stray", [float("nan"), "n/a", 1.5, True])
def test_a_stray_value_is_reported_and_its_column_still_scanned(stray):
    answer = ask("vocab", writers.jsonl({"ids": [[stray, 1, 2], [stray], [1, 9]]}), "--field", "ids=5")
    assert [(f["severity"], f["data"]["count"]) for f in answer.alarms] == [("error", 1), ("warning", 2)]


@pytest.mark.parametrize("name", ["train.json", "train.jsonl"])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_records_is_skipped_aloud(name, indent):
    write(f"data/{name}", json.dumps([{"text": "a b", "input_ids": [1, 99]}], indent=indent))
    write("data/vocab.json", '{"a": 0, "b": 1}')
    answer = ask("vocab", "data")
    assert (answer.alarms, answer.skips("a record on each line")) == ([], True)
    assert ask("vocab", f"data/{name}").status == 2


@pytest.mark.parametrize("opening", ["// words\n", "```json\n"])
def test_damaged_json_is_not_taken_for_a_list_of_tokens(opening):
    answer = ask("vocab", write("vocab.json", opening + '{"a":0,"b":1}'))
    assert (answer.status, "not valid JSON" in str(answer)) == (2, True)


@pytest.mark.parametrize(
    ("hidden", "why"),
    [
        ({f"doc{n}": [1, 99] for n in range(300)}, "more than 256 keys"),
        ({"a": {"b": {"c": {"d": {"e": [[1, 99]]}}}}}, "levels down"),
    ],
)
def test_what_a_pickle_hides_past_a_limit_is_skipped_aloud(hidden, why):
    torch.save({"input_ids": torch.tensor([[1, 2]]), "more": hidden}, "data.pt")
    assert ask("vocab", "data.pt", "--field", "input_ids=5").skips(why)
