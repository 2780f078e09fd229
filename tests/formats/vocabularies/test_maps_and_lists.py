import collections
import json
import pickle

import numpy as np
import pytest
import torch

from ckptcheck.formats.vocabularies import read_vocabularies
from ckptcheck.records.source import Source
from tests.models import write
from tests.support import ask

TOKENS = ["<pad>", "the", "café", "7", "猫"]
IDS = {token: index for index, token in enumerate(TOKENS)}
BACK = dict(enumerate(TOKENS))


class Vocab:
    def __init__(self):
        self.freqs = collections.Counter(dict.fromkeys(TOKENS, 1) | {"the": 3, "7": 2, "猫": 4, "café": 5})
        self.stoi = collections.defaultdict(int, IDS)
        self.itos = TOKENS


def read(path):
    return read_vocabularies(Source(path))


@pytest.mark.parametrize(
    "document",
    [IDS, BACK, TOKENS, {"images": [{"id": 1}], "ix_to_word": BACK}, {"data": {"stoi": IDS, "itos": TOKENS}}],
    ids=["token to id", "id to token", "list", "nested", "both directions"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_in_any_arrangement_gives_the_same_ids(document, encoding):
    text = json.dumps(document, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    assert [v.ids for v in read(write("words.dat", text.encode(encoding)))] == [IDS]


@pytest.mark.parametrize(
    "value",
    [IDS, BACK, TOKENS, (IDS, BACK), Vocab(), {token: np.int64(index) for token, index in IDS.items()}],
    ids=["dict", "inverse", "list", "pair", "object", "numpy ids"],
)
@pytest.mark.parametrize("protocol", [0, 1, 2, 5])
def test_a_pickle_in_any_arrangement_gives_the_same_ids(value, protocol):
    assert [v.ids for v in read(write("v.pkl", pickle.dumps(value, protocol)))] == [IDS]


def test_python_2_pickles_are_read_even_with_windows_line_ends():
    data = b"(dp0\nS'a'\np1\nI0\nsS'caf\\xc3\\xa9'\np2\nL1L\ns."
    assert read(write("v.pkl", data.replace(b"\n", b"\r\n")))[0].ids == {"a": 0, "café": 1}


def test_a_torch_file_may_hold_several_vocabularies():
    torch.save({"src": Vocab(), "tgt": Vocab()}, "vocab.pt")
    assert [(v.name, v.ids) for v in read("vocab.pt")] == [("src", IDS), ("tgt", IDS)]


def test_ids_from_one_need_one_more_row():
    assert read(write("v.json", '{"1": "a", "2": "b"}'))[0].size == 3


@pytest.mark.parametrize(
    "text", ["[PAD]\nb\nc\n", "\ufeff[PAD]\r\nb \r\nc", "[PAD] 0\nb 1\nc 2\n", "[PAD]\nb\nc\n\n"]
)
def test_one_token_a_line_survives_the_ways_it_is_saved(text):
    (vocabulary,) = read(write("tokens.txt", text))
    assert (vocabulary.ids, vocabulary.size) == ({"[PAD]": 0, "b": 1, "c": 2}, 3)


def test_two_tokens_with_one_id_are_a_warning():
    shared = {f"w{index}": index for index in range(9)} | {"late": 4}
    finding = ask("vocab", write("v.json", json.dumps(shared))).only("vocab-malformed")
    assert "'w4' and 'late'" in finding["message"]


def test_directions_that_disagree_are_a_warning():
    write("v.pkl", pickle.dumps((IDS, BACK | {1: "a"})))
    assert "disagree on 'the'" in ask("vocab", "v.pkl").only("vocab-malformed")["message"]


@pytest.mark.parametrize(
    "text", ['{"dim": 512, "layers": 6}', '{"a": 0, "b": ', "This is a page of prose, is it not?\n"]
)
def test_what_is_no_vocabulary_is_refused_by_name(text):
    answer = ask("vocab", write("thing.json", text))
    assert answer.status == 2
    assert "thing.json" in answer["reason"]
