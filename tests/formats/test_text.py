import json
import os
import tracemalloc

import pytest

from ckptcheck.files.text import MAX_CONFIG_BYTES, head_text, read_document, read_text, read_toml
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from tests.models import write
from tests.support import ask


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_is_honoured(encoding):
    source = Source(write("words.txt", "\ufeffcafé\r\nb\rc\n".encode(encoding)))
    assert read_text(source) == head_text(source) == "café\nb\nc\n"


def test_small_numbers_are_not_taken_for_wide_text():
    assert head_text(Source(write("ids", b"a\0b\0c\0"))) is None


def test_another_encoding_is_refused_with_its_line():
    with pytest.raises(CannotCheck, match=r"not UTF-8 text \(line 3\)"):
        read_text(Source(write("words.txt", b"a\nb\ncaf\xe9\n")))


@pytest.mark.parametrize(
    ("name", "read"),
    [("a.toml", read_toml), ("a.toml", read_document), ("a.yaml", read_document), ("a", read_document)],
)
def test_an_oversized_config_is_refused_unread(name, read):
    os.truncate(write(name, "[tool.a]\n" * 1000), MAX_CONFIG_BYTES + 1)
    tracemalloc.start()
    try:
        with pytest.raises(CannotCheck, match=f"limit of {MAX_CONFIG_BYTES}"):
            read(Source(name))
        assert tracemalloc.get_traced_memory()[1] < MAX_CONFIG_BYTES // 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("bad", [None, "3", 3.5])
@pytest.mark.parametrize("key", [None, "word2idx"])
def test_a_json_vocabulary_with_one_bad_id_names_it(bad, key):
    ids = {"<pad>": 0, "<unk>": 1, "the": 2, "cat": bad, "sat": 4}
    answer = ask("vocab", write("vocab.json", json.dumps({key: ids} if key else ids)))
    assert f"gives 'cat' the id {json.dumps(bad)}" in answer.only("vocab-malformed")["message"]


@pytest.mark.parametrize("spelled", [str, float])
def test_ids_that_are_all_spelled_as_something_else_are_named(spelled):
    ids = {token: spelled(index) for index, token in enumerate("abcd")}
    assert ask("vocab", write("vocab.json", json.dumps(ids))).only("vocab-malformed")["data"]["count"] == 4
