"""`vocab` on chats and text that are not yet encoded."""

import csv
import gzip
import json
import sys
from pathlib import Path

import pyarrow
import pytest
from pyarrow import feather, parquet

import ckptcheck
from ckptcheck.formats.datasets import lines
from ckptcheck.reports.shown_rows import shown_rows
from tests.chats import (
    CHATML,
    WITH_BLOCKS,
    chat,
    labelled,
    trained_text,
    turns,
    write_json,
    write_model,
    write_rows,
)
from tests.support import ask, invoke

LONG = "sow the beans " * 20
COMPLETIONS = [{"prompt": f'how do I sow "{n}",\nand é', "completion": " water them" * n} for n in (1, 2, 3)]


def vocab(*words, path="chats.jsonl"):
    return ask("vocab", path, "--checkpoint", "model", *words)


def checked(rows, *words, **model):
    write_model(**model)
    write_rows(rows)
    return vocab(*words)


def write_csv(path, rows, delimiter=",", encoding="utf-8"):
    with open(path, "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def test_healthy_chats_pass_completely_with_their_answers_trained():
    answer = checked([chat("how", "early", "and", "in spring")], "--show", 1)
    answer.assert_clean()
    assert answer["complete"]
    assert trained_text(answer["shown"][0]) == ["early<|im_end|>\n", "in spring<|im_end|>\n"]
    ids, labels = labelled(answer["shown"][0])
    assert answer["data"] == {"rows": 1, "tokens": len(ids), "trained_tokens": len(ids) - labels.count(-100)}


@pytest.mark.parametrize(
    "row",
    [
        {"conversations": [{"from": "human", "value": "how\nleeks"}, {"from": "gpt", "value": "early"}]},
        {"instruction": "how", "input": "leeks", "output": "early"},
        {"prompt": turns("how\nleeks"), "completion": turns("", "early")[1:]},
        {"id": 7, "messages": json.dumps(turns("how\nleeks", "early"))},
    ],
)
def test_each_layout_of_a_chat_gives_the_same_row(row):
    expected = checked([chat("how\nleeks", "early")], "--show", 1)["shown"]
    assert checked([row], "--show", 1)["shown"] == expected


WRITERS = {
    "array.json": lambda path: write_json(path, COMPLETIONS),
    "one-line.txt": lambda path: Path(path).write_text(json.dumps(COMPLETIONS), "utf-16"),
    "windows.json": lambda path: Path(path).write_bytes(
        "\r\n\r\n".join(map(json.dumps, COMPLETIONS)).encode("utf-8-sig")
    ),
    "rows.jsonl.gz": lambda path: Path(path).write_bytes(gzip.compress(Path("chats.jsonl").read_bytes())),
    "rows.csv": lambda path: write_csv(path, COMPLETIONS),
    "excel.csv": lambda path: write_csv(path, COMPLETIONS, ";", "utf-8-sig"),
    "rows.parquet": lambda path: parquet.write_table(pyarrow.Table.from_pylist(COMPLETIONS), path, 2),
    "rows.arrow": lambda path: feather.write_feather(pyarrow.Table.from_pylist(COMPLETIONS), path),
}


@pytest.mark.parametrize("path", WRITERS)
def test_each_format_gives_the_same_ids(path, monkeypatch):
    expected = checked(COMPLETIONS, "--show", 3)["shown"]
    WRITERS[path](path)
    monkeypatch.setattr(lines, "BATCH_BYTES", 7)
    answer = vocab("--show", 3, path=path)
    answer.assert_clean()
    assert list(map(labelled, answer["shown"])) == list(map(labelled, expected))


def test_a_folder_is_read_split_by_split():
    write_model()
    write_rows([chat()] * 2, "data/train.jsonl")
    write_rows([chat(), chat("how", "")], "data/test.jsonl")
    Path("data/README.md").write_text("Chats")
    answer = vocab(path="data")
    assert (answer["data"]["rows"], answer["complete"]) == (4, True)
    assert [answer.only("ignored-labels")[key] for key in ("path", "line")] == ["data/test.jsonl", 2]


def test_lines_are_counted_across_chunks_and_blank_lines(monkeypatch):
    write_model()
    good = json.dumps(COMPLETIONS[0])
    Path("chats.jsonl").write_text("\n".join([*[good, ""] * 30, good[:-5], good, "[1]", good]))
    monkeypatch.setattr(lines, "CHUNK_BYTES", 500)
    answer = vocab()
    assert (answer.status, answer.only("broken-file")["data"]["lines"]) == (1, [61, 63])


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.json", b'[\n{"text": "a"},\n{"text": "b"}\n{"text": "c"}]', 4),
        ("a.json", b'[\n{"text": "a"},\n{"text": "b', 3),
        ("a.json", b'[\n{"text": "a"}]\n[\n{"text": "b"}]', 3),
        ("a.jsonl", b'{"text": "a\n{"text": "b"}\n', 1),
        ("a.jsonl", b'{"text": "a"}\n{"text": "caf\xe9"}\n', 2),
        ("a.jsonl", b'{"text": "a"}\n{"text": null}\n', 2),
        ("a.csv", b'prompt,completion\n"a\nb",c\nd,e,f\n', 4),
    ],
)
def test_damage_is_named_with_its_line(name, content, line):
    write_model()
    Path(name).write_bytes(content)
    assert vocab(path=name).only("broken-file")["line"] == line


def test_cut_answers_are_counted_with_the_length_that_would_keep_them():
    answer = checked([chat(), chat(LONG, "early"), chat("how", LONG), chat()], "--max-length", 40)
    by_rule = {finding["rule"]: finding for finding in answer.of("warning")}
    assert {rule: f["data"]["lines"] for rule, f in by_rule.items()} == {
        "ignored-labels": [2],
        "too-long": [3],
    }
    enough = by_rule["too-long"]["data"]["length_for_99_percent"]
    vocab("--max-length", enough).assert_clean()
    assert "limit 40" in invoke("vocab", "chats.jsonl", "--checkpoint", "model", "--max-length", 40).stdout


def test_cutting_every_answer_off_is_an_error():
    answer = checked([chat(LONG, "early")] * 2, "--max-length", 20)
    assert (answer.status, answer.only("ignored-labels")["data"]["count"]) == (1, 2)


def test_only_the_line_break_after_the_end_token_may_be_cut():
    length = checked([chat()])["data"]["tokens"]
    vocab("--max-length", length - 1).assert_clean()
    vocab("--max-length", length - 2).only("too-long")


@pytest.mark.parametrize(
    ("template", "status", "rows", "words"),
    [
        (None, 1, 2, "no chat template"),
        ("{% for m in messages %}", 1, 2, "does not parse"),
        ("{% if messages[2] %}{{ raise_exception('no') }}{% endif %}" + CHATML, 1, 1, "refuses"),
        ("{{ messages.__class__.__mro__ }}", 1, 2, "refuses"),
        (CHATML.replace("in messages", "in messages if m.role != 'system'"), 0, 1, "the system message"),
    ],
)
def test_faults_of_the_template(template, status, rows, words):
    answer = checked([chat(), chat(system="be a bean")], template=template)
    finding = answer.only("chat-template")
    assert (answer.status, finding["data"]["count"], words in finding["message"]) == (status, rows, True)


def test_a_template_file_takes_the_place_of_the_models():
    Path("own.jinja").write_text(CHATML)
    checked([chat()], "--template", "own.jinja", template=None).assert_clean()


def test_a_template_that_rewrites_earlier_turns_is_healthy_and_masked_right():
    template = CHATML.replace("m.content", "m.content if loop.last else m.content.split('</think>')[-1]")
    answer = checked(
        [chat("how", "so</think>early", "and", "so</think>late")], "--show", 1, template=template
    )
    answer.assert_clean()
    assert trained_text(answer["shown"][0]) == ["early<|im_end|>\n", "so</think>late<|im_end|>\n"]


@pytest.mark.parametrize(
    ("template", "limit"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "seconds"),
        ("{% for a in range(99999) %}{{ 'x' * 99999 }}{% endfor %}", "characters"),
        pytest.param(
            "{{ messages[0].role * 9999999999 }}",
            "GiB",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's memory"),
        ),
    ],
)
def test_a_template_is_stopped_at_its_limits(template, limit):
    answer = checked([chat()], template=template)
    assert (answer.status, limit in answer["reason"]) == (2, True)


@pytest.mark.parametrize(
    ("row", "model", "words"),
    [
        ({"text": "<s>how"}, {}, "<s> is doubled"),
        (chat(), {"end": "</s>"}, "stops only at </s>"),
        (chat(), {"template": CHATML.replace("im_end", "eot_id")}, "no token for <|eot_id|>"),
        (
            chat(),
            {
                "template": WITH_BLOCKS.replace(
                    "<|im_end|>{% endgeneration %}", "{% endgeneration %}<|im_end|>"
                )
            },
            "<|im_end|> is not trained",
        ),
    ],
)
def test_faults_of_special_tokens(row, model, words):
    assert words in checked([row], **model).only("special-token")["message"]


@pytest.mark.parametrize(
    "model",
    [
        {"end": "</s>", "stops": ["</s>", "<|im_end|>"]},
        {"template": CHATML.replace("<|im_start|>{{ m.role }}", "[INST]<|{{ m.role }}|>")},
        {"untrained": ["</s>"]},
    ],
)
def test_healthy_look_alikes_of_special_tokens(model):
    checked([chat("what is <|eot_id|>", "a"), chat(), chat()], **model).assert_clean()


def test_a_tokenizer_is_compared_with_its_template_without_any_chats():
    write_model(CHATML + "{% if tools %}<|tool_call|>{% endif %}")
    ask("vocab", "model").assert_clean()
    write_model(CHATML.replace("im_", "turn_"))
    assert ask("vocab", "model").only("special-token")["data"]["markers"] == [
        "<|turn_start|>",
        "<|turn_end|>",
    ]


def test_markers_whose_rows_were_never_trained():
    finding = checked([chat()], untrained=["<|im_start|>"]).only("bad-values")
    assert "<|im_start|>" in finding["message"]
    assert "<|im_start|>" in ask("inspect", "model", "--values").only("bad-values")["message"]


def test_the_ids_meet_the_embedding():
    answer = checked([chat()], vocab_size=270)
    assert (answer.status, answer.only("id-out-of-range")["data"]["limit"]) == (1, 270)


def test_images_leave_the_answer_incomplete():
    assert not checked([{**chat(), "images": ["leek.png"]}])["complete"]


def test_raw_text_without_a_tokenizer_says_what_is_needed():
    write_rows([chat()])
    answer = ask("vocab", "chats.jsonl")
    assert (answer.status, "--checkpoint" in answer["reason"]) == (2, True)


def test_text_in_unknown_columns_is_refused_with_the_known_ones():
    answer = checked([{"question": "how do I sow", "answer": "early"}] * 2)
    assert (answer.status, "question and answer" in answer["reason"]) == (2, True)


@pytest.mark.parametrize("header", ["Prompt,Completion", "Exported today\nprompt,completion"])
def test_a_csv_header_that_does_not_serve_is_named(header):
    write_model()
    Path("rows.csv").write_text(f"{header}\nhow,early\n")
    assert "must name the columns" in vocab(path="rows.csv")["reason"]


def test_a_role_in_another_spelling_is_a_warning():
    row = chat()
    row["messages"][0]["role"] = "User"
    assert "'User'" in checked([row]).only("chat-template")["message"]


def test_shown_rows_are_marked_with_colour_and_without_and_stay_text():
    checked([chat("\x1b[2J", "early")])
    report = ckptcheck.vocab("chats.jsonl", checkpoint="model", show=1)
    assert "⟦early<|im_end|>\\n⟧" in str(report)
    assert "\\x1b[2J" in str(report)
    assert "\x1b[32m⟦early" in shown_rows(report, colour=True)


def test_encoded_rows_are_decoded_with_their_labels():
    (raw,) = checked([chat()], "--show", 1)["shown"]
    ids, labels = labelled(raw)
    write_rows([{"input_ids": ids, "labels": labels, **chat()}] * 2)
    assert [row["pieces"] for row in vocab("--show", 1)["shown"]] == [raw["pieces"]]


def test_the_gate_takes_the_options():
    checked([chat(LONG, "early")])
    entry = (
        '[[vocab]]\npaths = ["chats.jsonl"]\ncheckpoint = "model"\nmax_length = 20\ntrain_on = "answers"\n'
    )
    Path("ckptcheck.toml").write_text(entry)
    assert ask("check").rules == ["ignored-labels"]


def test_a_cluster_gives_the_same_report():
    from distributed import LocalCluster

    expected = checked([chat(), chat("how", LONG)], "--max-length", 40)
    with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        assert vocab("--max-length", 40, "--scheduler", cluster.scheduler_address) == expected
