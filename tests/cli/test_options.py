"""Each option is declared once, and means the same on the command line, in a gate and in Python."""

import inspect

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ckptcheck
from ckptcheck.cli import main
from ckptcheck.records import option_kinds as kinds
from ckptcheck.records.options import (
    DiffOptions,
    FixOptions,
    LaunchOptions,
    ReindexOptions,
    VocabOptions,
    filled,
    flags_of,
    options_of,
)
from tests.support import invoke, spawn

WORDS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5) | st.sampled_from(
    ["--", "-x", "--help", "a=b", "1", "None", "'a'", "[1]"]
)
NAMES = WORDS.filter(lambda word: word and "=" not in word)
LITERALS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | WORDS,
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)
VALUES = {
    kinds.TEXT: WORDS,
    kinds.PATH: WORDS,
    kinds.SWITCH: st.booleans(),
    kinds.COUNT: st.integers(1, 10**6),
    kinds.NUMBER: st.floats(0.001, 1000),
    kinds.BYTE_SIZE: st.integers(1, 10**14),
    kinds.TEXTS: st.lists(WORDS, max_size=2).map(tuple),
    kinds.RULE_NAMES: st.lists(st.sampled_from(kinds.RULE_NAMES.choices()), max_size=2).map(tuple),
    kinds.TRAILING_WORDS: st.lists(WORDS, max_size=2).map(lambda words: ("--arch", *words)),
    kinds.TABLE: st.dictionaries(NAMES, WORDS, max_size=2),
    kinds.LITERAL_TABLE: st.dictionaries(NAMES, LITERALS, max_size=2),
}


def parsed(name, words):
    return main.commands[name].make_context(name, list(words)).params


@pytest.mark.parametrize(
    ("line", "holders"),
    [
        ("diff a b", [DiffOptions]),
        ("vocab a", [VocabOptions]),
        ("launch a", [LaunchOptions]),
        ("fix a b -o c", [DiffOptions, FixOptions]),
        ("reindex a --to b -o c", [ReindexOptions]),
    ],
)
@given(data=st.data())
def test_options_spelled_as_words_are_read_back_the_same(line, holders, data):
    name, *words = line.split()
    values = {
        field: VALUES[one.kind] if one.kind in VALUES else st.sampled_from(one.kind.choices())
        for field, one in options_of(name).items()
    }
    drawn = data.draw(st.fixed_dictionaries({}, optional=values))
    options = [filled(holder, drawn) for holder in holders]
    read = parsed(name, [*words, *flags_of(*options)])
    assert [vars(filled(holder, read)) for holder in holders] == list(map(vars, options))


def test_words_leave_out_defaults_and_what_the_command_does_not_take():
    assert flags_of(DiffOptions(may_start_framework=False), FixOptions()) == []
    options = DiffOptions(values=True, flags=("a=1",)), FixOptions(force=True)
    assert flags_of(*options, command="fix", then=["-o", "out"]) == ["--force", "-o", "out", "--", "a=1"]


@pytest.mark.parametrize("name", ["inspect", "diff", "vocab"])
def test_the_keywords_of_a_function_are_the_options_of_its_command(name):
    parameters = inspect.signature(getattr(ckptcheck, name)).parameters.values()
    keywords = {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}
    options = options_of(name)
    assert set(keywords) == set(options)
    for field, one in options.items():
        assert one.kind.from_python(keywords[field]) == one.default, field
    arguments = [one.name for one in main.commands[name].own if isinstance(one, click.Argument)]
    assert [one.name for one in parameters if one.name not in keywords] == arguments


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("diff a b --world-size 0", "'--world-size': '0' is not a whole number above 0"),
        ("diff a b --arg depth", "'depth' is not of the form NAME=VALUE"),
        ("diff a b c", "unexpected extra argument (c)"),
        ("diff a b --ignore vocab-sise", "the nearest is vocab-size"),
        ("check --fail-on note", '"error" or "warning"'),
        ("fix a b -o c --shard-size 0.1", "not a size"),
    ],
)
def test_a_wrong_value_is_refused_with_its_cause(line, cause):
    result = invoke(*line.split())
    assert result.exit_code == 2 and cause in result.output


@pytest.mark.parametrize(("text", "size"), [("5GB", 5 * 10**9), ("1.5 kib", 1536), ("7", 7)])
def test_a_size_may_have_a_unit(text, size):
    assert parsed("fix", ["a", "b", "-o", "c", "--shard-size", text])["shard_size"] == size


def test_listing_the_commands_imports_none_of_their_options():
    imported = spawn("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "ckptcheck.cli" in imported and "ckptcheck.records" not in imported
