import gzip
import io
import json
import os
import pickle
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.fixes.proofs import GROWN, OLD, refused
from tests.models import copy_fixtures, words, write, write_dictionary, write_vocabulary
from tests.support import ask


def reindexed(*arguments, out):
    answer = ask("reindex", *arguments, "-o", out)
    assert (answer.status, answer["output"]) == (0, out), answer
    return answer


def not_reindexed(*arguments, **expected):
    return refused(*arguments, name="reindex", **expected)


def decoded(ids, tokens):
    return [tokens[index] if index >= 0 else index for index in np.ravel(ids).tolist()]


def as_old(ids):
    return [token if token in (*OLD, -100) else "<unk>" for token in decoded(ids, GROWN)]


@pytest.fixture
def sides():
    return "--from", write_vocabulary("grown.json", GROWN), "--to", write_vocabulary("old.json", OLD)


@pytest.mark.parametrize(("dtype", "order"), [("<i8", "C"), (">i4", "F"), ("<i1", "C")])
def test_an_array_says_the_same_in_the_other_vocabulary(sides, dtype, order):
    ids = np.array([*range(len(GROWN)), 2, 2, -100], dtype).reshape(4, 11).copy(order)
    np.save("ids.npy", ids)
    (note,) = reindexed("ids.npy", *sides, out="out.npy")["findings"]

    copy = np.load("out.npy")
    assert (copy.shape, copy.dtype, decoded(copy, OLD)) == (ids.shape, ids.dtype, as_old(ids))
    assert (note["data"]["count"], note["data"]["types"]) == (8, 6)
    assert note["data"]["unknown"] == pytest.approx(8 / 42, abs=1e-6)
    assert note["data"]["commonest"][0] == {"token": "w100", "count": 3}


def test_a_type_that_is_too_narrow_is_widened(sides):
    large = [*words(300, start=1000), *GROWN]
    np.save("ids.npy", np.arange(len(GROWN), dtype=np.uint8))
    with h5py.File("ids.h5", "w") as file:
        file.create_dataset("tokens", data=np.load("ids.npy"), compression="gzip").attrs["by"] = "me"
    for name in ("ids.npy", "ids.h5"):
        reindexed(name, *sides[:3], write_vocabulary("large.json", large), out=f"out-{name}")

    with h5py.File("out-ids.h5") as file:
        assert decoded(np.load("out-ids.npy"), large) == decoded(file["tokens"], large) == GROWN
        assert (file["tokens"].attrs["by"], file["tokens"].compression) == ("me", "gzip")


def test_only_the_datasets_of_words_change_in_hdf5(sides):
    ids = np.arange(40, dtype=np.int32).reshape(5, 8)
    with h5py.File("data.h5", "w") as file:
        for name in ("train/inputs", "input_pos", "input_lens", "extra"):
            file[name] = ids
        ragged = file.create_dataset("outputs", (2,), h5py.vlen_dtype("i4"))
        ragged[0], ragged[1] = [9, 2, 30], [11]

    assert reindexed("data.h5", *sides, out="out.h5").skips("input_pos")
    reindexed("data.h5", *sides, "--field", "extra", out="named.h5")
    with h5py.File("out.h5") as file, h5py.File("named.h5") as named:
        assert decoded(file["train/inputs"], OLD) == decoded(named["extra"], OLD) == as_old(ids)
        assert decoded(file["outputs"][0], OLD) == as_old([9, 2, 30])
        for untouched in (file["input_pos"], file["input_lens"], file["extra"], named["train/inputs"]):
            assert (untouched[:] == ids).all()


def test_a_folder_gets_the_vocabulary_under_the_name_that_it_had(sides):
    write_vocabulary("data/vocab.json", GROWN)
    write("data/README", "kept")
    np.save("data/train.npy", np.arange(8, 40))
    np.save("data/valid.npy", np.arange(10, 20))
    reindexed("data", "--to", "old.json", out="out")

    assert sorted(os.listdir("out")) == sorted(os.listdir("data"))
    assert Path("out/vocab.json").read_bytes() == Path("old.json").read_bytes()
    assert decoded(np.load("out/valid.npy"), OLD) == GROWN[10:20]


def test_a_megatron_index_keeps_its_documents_when_its_ids_widen():
    large = [*words(70_000, start=1000), *OLD]
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, 2, 2)
    write("text.idx", head + struct.pack("<2i2q2q", 3, 2, 0, 6, 0, 2))
    write("text.bin", np.arange(5, 10, dtype="<u2").tobytes())
    arguments = "--from", write_vocabulary("old.json", OLD), "--to", write_vocabulary("large.json", large)
    reindexed("text.idx", *arguments, out="out")

    assert Path("out/text.idx").read_bytes()[17:] == struct.pack("<BQQ2i2q2q", 4, 2, 2, 3, 2, 0, 12, 0, 2)
    assert decoded(np.fromfile("out/text.bin", "<i4"), large) == OLD[5:10]


def test_one_dictionary_changes_only_its_own_language():
    copy_fixtures()
    reindexed("data-bin", "--to", "old-bin/dict.en.txt", out="out")

    def same(name, folder):
        return Path("out", name).read_bytes() == Path(folder, name).read_bytes()

    assert same("dict.en.txt", "old-bin") and not same("train.de-en.en.bin", "data-bin")
    assert same("dict.de.txt", "data-bin") and same("train.de-en.de.bin", "data-bin")


def test_a_dry_run_reports_the_same_losses():
    copy_fixtures()
    plan = not_reindexed("data-bin", "--to", "old-bin", "--dry-run", status=0)
    assert plan["findings"] == reindexed("data-bin", "--to", "old-bin", out="out")["findings"] != []


@pytest.mark.parametrize(
    ("tokens", "says"),
    [
        ([*OLD, *(f"{word}@@" for word in words(9))], "marked with @@"),
        (["<pad>", "<unk>", *words(40, start=500)], "another language"),
        (["<pad>", *OLD[2:]], "has no id for"),
    ],
)
def test_ids_that_cannot_be_mapped_are_refused(sides, tokens, says):
    np.save("ids.npy", np.arange(len(GROWN)))
    answer = not_reindexed("ids.npy", *sides[:3], write_vocabulary("other.json", tokens))
    assert says in answer.only("data-vocab")["message"]


def test_tokenizers_with_other_merges_cut_text_differently():
    def tokenizer(folder, pieces):
        model = {"type": "BPE", "vocab": {piece: index for index, piece in enumerate(pieces)}, "merges": []}
        return write(f"{folder}/tokenizer.json", json.dumps({"added_tokens": [], "model": model}))

    np.save("ids.npy", np.arange(3))
    present = "--from", tokenizer("a", ["x", "y", "z"])
    finding = not_reindexed("ids.npy", *present, "--to", tokenizer("b", ["x", "y", "z", "xy"])).only(
        "data-vocab"
    )
    assert "Tokenize the raw text again" in finding["fixes"][0]["title"]
    reindexed("ids.npy", *present, "--to", tokenizer("c", ["z", "x", "y"]), out="out.npy")
    assert np.load("out.npy").tolist() == [1, 2, 0]


def test_an_id_past_the_present_vocabulary_is_refused(sides):
    np.save("ids.npy", np.array([3, len(GROWN)]))
    not_reindexed("ids.npy", *sides).only("id-out-of-range")


def test_a_dictionary_that_fairseq_refuses_is_not_reused():
    copy_fixtures()
    write_dictionary("old-bin/dict.en.txt", ["twice", "twice"])
    not_reindexed("data-bin", "--to", "old-bin").only("vocab-malformed")


@pytest.mark.parametrize("out", ["data-bin", "old-bin", "data-bin/inner"])
def test_the_inputs_are_never_replaced(out):
    copy_fixtures()
    assert "the input" in not_reindexed("data-bin", "--to", "old-bin", "--force", out=out, status=2)["reason"]


@pytest.fixture
def folder(sides):
    write_vocabulary("data/vocab.json", GROWN)
    np.save("data/train.npy", np.arange(8, 40))
    return "data", "--to", "old.json"


def npy(*arrays):
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("valid.pkl", pickle.dumps([[8, 8, 9]])),
        ("dump.pkl", pickle.dumps({"features": np.zeros(3), "rows": [[8, 8, 9]]})),
        ("old.pickle", pickle.dumps([[8, 8, 9]], 0)),
        ("valid.ids", b"8 8 9\n10 11\n"),
        ("held-out.csv", b"ids\r\n8,8,9\r\n"),
        ("more.json", b'{"rows": [\n[8, 8, 9]\n]}'),
        ("inner/more.dat", np.arange(8, 40, dtype="<u2").tobytes()),
        ("valid.txt.gz", gzip.compress(b"8 8 9\n")),
        ("valid.npy", npy(np.array([[8, 9], [8]], object))),
        ("valid.npy", npy(np.arange(8, 20), np.arange(8, 20))),
        ("news.npy", npy(np.arange(8, 20))),
        ("labels.npy", npy(np.arange(8, 20).reshape(3, 4))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_file_keeps_old_ids_beside_the_new_vocabulary(folder, name, content):
    write(f"data/{name}", content)
    assert name in not_reindexed(*folder, status=2)["reason"]


def test_a_split_that_is_not_named_does_not_keep_its_old_ids(folder):
    np.save("data/valid.npy", np.arange(8, 20))
    assert "valid.npy" in not_reindexed(*folder, "--field", "train.npy", status=2)["reason"]


def test_files_that_hold_no_ids_are_carried_over(folder):
    write("data/settings.yaml", "depths: [3, 4, 6]\nname: small\nlr: 0.1\nsteps: 100\n")
    write("data/train.txt", "in 1984 it rained\n")
    write("data/cover.png", b"\x89PNG\0\0\0")
    np.save("data/train_features.npy", np.zeros(3))
    np.save("data/train_lengths.npy", np.arange(3))
    np.save("data/labels.npy", np.arange(3))
    reindexed(*folder, out="out")
    assert sorted(os.listdir("out")) == sorted(os.listdir("data"))
