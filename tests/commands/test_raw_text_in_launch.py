"""`launch` prepares raw text as the command's trainer would."""

from pathlib import Path

import pytest
import yaml

from ckptcheck.commands.chats import launching
from ckptcheck.formats.chats.cutting import Masked, cut, kept_ranges
from ckptcheck.records.raw_text import Recipe
from tests.chats import CHATML, chat, write_json, write_model, write_rows
from tests.support import ask

LONG = "sow the beans " * 20
DATA = "data/train.jsonl"


def trl(rows, *flags, task="sft", **model):
    write_model(**model)
    write_rows(rows, DATA)
    named = ["--model_name_or_path", "model", "--dataset_name", "data", "--output_dir", "out"]
    return ask("launch", "--", "trl", task, *named, *flags)


def launched(rows, model=None, **config):
    write_model(**model or {})
    write_rows(rows, DATA)
    Path("sft.yaml").write_text(yaml.safe_dump({"output_dir": "out", **config}))
    return ask("launch", "sft.yaml")


def axolotl(rows, entry=None, model=None, **config):
    datasets = [{"path": DATA, "type": "chat_template", **(entry or {})}]
    return launched(rows, model, base_model="model", datasets=datasets, sequence_len=40, **config)


def llama_factory(rows, entry=None, model=None):
    Path("data").mkdir(exist_ok=True)
    write_json("data/dataset_info.json", {"beans": {"file_name": "train.jsonl", **(entry or {})}})
    return launched(rows, model, model_name_or_path="model", dataset="beans", template="qwen", cutoff_len=40)


def test_trl_passes_healthy_chats():
    answer = trl([chat()])
    answer.assert_clean()
    assert any("through model/tokenizer.json" in what for what in answer["checked"])


@pytest.mark.parametrize(
    ("flags", "status", "rules"),
    [
        ("--max_length 20", 1, ["ignored-labels"]),
        ("--max_length 20 --completion_only_loss false", 0, ["too-long"]),
        ("--max_length 20 --truncation_mode keep_end", 0, []),
        ("--max_length 20 --packing --packing_strategy wrapped", 0, []),
        ("--max_length None", 0, []),
    ],
)
def test_trl_cuts_by_its_flags(flags, status, rules):
    answer = trl([{"prompt": LONG, "completion": " early"}], *flags.split())
    assert (answer.status, answer.rules) == (status, rules)


def test_trl_cuts_at_its_default_and_only_in_the_split_that_it_trains_on():
    write_rows([chat(LONG * 30, "early")], "data/test.jsonl")
    trl([chat()]).assert_clean()
    assert trl([chat()], "--eval_strategy", "epoch").only("too-long")["data"]["limit"] == 1024


def test_trl_takes_a_template_file():
    Path("own.jinja").write_text(CHATML)
    trl([chat()], template=None).only("chat-template")
    trl([chat()], "--chat_template_path", "own.jinja", template=None).assert_clean()


def test_trl_masks_chats_only_by_generation_blocks():
    finding = trl([chat()], "--assistant_only_loss").only("chat-template")
    assert (finding["severity"], "generation" in finding["message"]) == ("warning", True)


def test_trl_keeps_sharegpts_roles_and_refuses_alpaca():
    turns = [{"from": "human", "value": "how"}, {"from": "gpt", "value": "early"}]
    assert "role 'human'" in trl([{"conversations": turns}]).only("chat-template")["message"]
    assert trl([{"instruction": "how", "output": "early"}]).only("broken-file")["severity"] == "error"


def test_rows_in_no_known_layout_never_pass():
    rows = [{"question": "how do I sow", "answer": "early"}] * 2
    assert not trl(rows)["complete"]
    assert "question and answer" in axolotl(rows).only("broken-file")["message"]


def test_dpo_drops_a_pair_whose_prompt_fills_the_length():
    pairs = [{"prompt": prompt, "chosen": " a", "rejected": " the"} for prompt in (LONG, "how")]
    assert trl(pairs, "--max_length", 20, task="dpo").only("ignored-labels")["data"]["count"] == 1


def test_more_text_than_the_bound_is_a_gap_with_its_command(monkeypatch):
    monkeypatch.setattr(launching, "MAX_ENCODED_BYTES", 10)
    commands = [gap["command"] for gap in trl([chat()])["skipped"] if gap["matters"]]
    assert "ckptcheck vocab data --checkpoint model --max-length 1024" in commands


def test_axolotl_drops_long_rows_and_is_only_approximated():
    answer = axolotl([chat("how", LONG)])
    assert (answer.status, "approximates axolotl" in answer.only("too-long")["effect"]) == (0, True)


def test_axolotl_needs_a_template_from_somewhere():
    bare = {"template": None}
    assert axolotl([chat()], model=bare).only("chat-template")["severity"] == "error"
    axolotl([chat()], model=bare, chat_template="chatml").assert_clean()
    axolotl([chat()], model=bare, chat_template_jinja=CHATML).assert_clean()


def test_axolotl_maps_columns_and_roles_and_adds_tokens():
    row = {"talk": [{"who": "me", "says": "how"}, {"who": "bot", "says": "early"}]}
    entry = {
        "field_messages": "talk",
        "message_property_mappings": {"role": "who", "content": "says"},
        "roles": {"user": ["me"], "assistant": ["bot"]},
    }
    model = {"template": CHATML.replace("im_end", "eot")}
    answer = axolotl([row], entry, model, special_tokens={"eos_token": "<|eot|>"})
    answer.assert_clean()
    assert any(what.startswith("1 row of") for what in answer["checked"])


def test_llama_factory_keeps_a_short_answer_after_a_long_prompt():
    entry = {"columns": {"prompt": "q", "response": "a"}}
    llama_factory([{"q": LONG, "a": "early"}], entry, {"template": None}).assert_clean()
    assert llama_factory([{"q": "how", "a": LONG}], entry).only("too-long")["severity"] == "warning"


def test_llama_factory_may_replace_an_end_token_that_is_no_stop():
    answer = llama_factory([{"instruction": "how", "output": "early"}], model={"end": "</s>"})
    answer.assert_clean()
    assert [f["rule"] for f in answer.of("note")] == ["special-token"]


@pytest.mark.parametrize(
    ("prompt", "answer", "kept"), [(30, 2, (8, 2)), (2, 30, (2, 8)), (30, 20, (6, 4)), (6, 4, (6, 4))]
)
def test_a_prompt_and_its_answer_share_the_room(prompt, answer, kept):
    sequence = Masked([7] * (prompt + answer), bytes(prompt) + b"\1" * answer)
    mask = cut(sequence, kept_ranges(sequence, Recipe(10, "share"))).mask
    assert (mask.count(0), mask.count(1)) == kept
