"""The tokenizers library is the judge of merges, post-processors and special tokens."""

import json
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, processors

from tests.support import ask

IDS = {"<s>": 0, "</s>": 1, "a": 2, "b": 3, "ab": 4, "##b": 5, "\u0120": 6}


def saved(path="tokenizer.json", processor=None, special=("<s>", "</s>"), **model):
    tokenizer = Tokenizer(models.BPE(IDS, []))
    tokenizer.add_special_tokens(list(special))
    tokenizer.post_processor = processor
    document = json.loads(tokenizer.to_str())
    document["model"] |= model
    Path(path).write_text(json.dumps(document))
    return path


@pytest.mark.parametrize(
    "model",
    [
        {"merges": ["a b"]},
        {"merges": [["a", "b"]]},
        {"merges": [["a", "c"]]},
        {"merges": [["b", "a"]]},
        {"merges": ["a b a"]},
        {"merges": [["a", "##b"]], "continuing_subword_prefix": "##"},
        {"merges": [["a", "##b"]]},
    ],
)
def test_merges_are_refused_exactly_where_the_library_refuses_them(model):
    path = saved(**model)
    try:
        Tokenizer.from_file(path)
    except Exception:
        assert ask("vocab", path).rules == ["vocab-malformed"]
    else:
        ask("vocab", path).assert_clean()


def test_a_merges_file_is_named_with_its_line():
    Path("vocab.json").write_text(json.dumps(IDS))
    Path("merges.txt").write_bytes(b"#version: 0.2\r\na b\r\nab b\r\n")
    found = ask("vocab", "vocab.json").only("vocab-malformed")
    assert (found["path"], found["line"]) == ("merges.txt", 3)


@pytest.mark.parametrize("start", [0, 2, 101])
def test_a_post_processor_must_give_the_vocabularys_ids(start):
    template = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", start), ("unused", 999)])
    roberta = processors.RobertaProcessing(("</s>", 1), ("<s>", start))
    for processor in (template, processors.Sequence([processors.ByteLevel(), roberta])):
        path = saved(processor=processor)
        is_right = Tokenizer.from_file(path).encode("a").ids[0] == IDS["<s>"]
        assert ask("vocab", path).rules == ([] if is_right else ["vocab-malformed"])


def test_a_token_that_is_no_longer_special_is_named():
    old, new = saved("old.json"), saved("new.json", special=["<s>"])
    assert [Tokenizer.from_file(path).encode("</s>").ids == [1] for path in (old, new)] == [True, False]
    assert "</s>" in ask("vocab", old, new).only("special-token")["message"]
    ask("vocab", new, old).assert_clean()
