import os
import shlex
from pathlib import Path

import click
import pytest

from ckptcheck.cli import main
from ckptcheck.commands.gate.entries import COMMANDS, keys_of
from tests.shell.files import weights, write
from tests.support import ask

DIFF = '[[diff]]\ncheckpoint = "ckpt/a.pt"\ntarget = "model.yaml"\n'


@pytest.fixture(autouse=True)
def _project(_in_empty_folder):
    weights("ckpt/a.pt")
    write("model.yaml", "tensors:\n  embed.weight: [4, 2]")
    write("wide.yaml", "tensors:\n  embed.weight: [4, 3]")
    write("data/dict.txt", "a 1\n")
    write("scripts/train.sh", "python train.py --resume ckpt/${1:-a}.pt")
    os.mkdir(".git")


def check(text, *words):
    write("ckptcheck.toml", text)
    return ask("check", *words)


def test_each_kind_of_entry_is_run():
    others = '[[vocab]]\npaths = ["data"]\n[[inspect]]\ncheckpoint = "ckpt/a.pt"\nname = "first"\n'
    answer = check(f'version = 1\n{DIFF}{others}[[launch]]\nscript = "scripts/train.sh"\n')
    answer.assert_clean()
    names = ["diff ckpt/a.pt model.yaml", "vocab data", "first", "launch scripts/train.sh"]
    assert [(entry["name"], entry["verdict"]) for entry in answer["entries"]] == [(n, "pass") for n in names]


def test_one_failing_entry_fails_the_gate_and_the_others_still_run():
    answer = check(f'[[launch]]\nscript = "scripts/train.sh"\nargs = ["b"]\n{DIFF}')
    assert (answer.status, [entry["verdict"] for entry in answer["entries"]]) == (1, ["fail", "pass"])
    assert answer.only("missing-file")["data"]["entry"] == "launch scripts/train.sh b"


def test_it_is_found_from_a_sub_folder_and_its_paths_start_at_the_config(monkeypatch, tmp_path):
    write("pyproject.toml", DIFF.replace("[[", "[[tool.ckptcheck.").replace("model", "wide"))
    write("scripts/pyproject.toml", "[project]\nname = 'other'")
    monkeypatch.chdir("scripts")
    assert Path(ask("check").only("shape-mismatch")["path"]) == Path("../ckpt/a.pt")
    assert Path.cwd() == tmp_path / "scripts"


def test_a_fix_can_be_pasted_where_check_was_run(monkeypatch):
    weights("log_a/model.pth")
    for name in ("infos_a.pkl", "optimizer.pth"):
        write(f"log_a/{name}")
    write("ckptcheck.toml", '[[launch]]\ncommand = "python train.py --id b --start_from log_a"')
    monkeypatch.chdir("scripts")
    fixes = [fix["command"] for finding in ask("check").alarms for fix in finding["fixes"] if fix["command"]]
    assert shlex.split(fixes[0])[:4] == ["(cd", "..", "&&", "cp"]


def test_a_config_above_the_repository_is_not_taken(monkeypatch):
    write("ckptcheck.toml", DIFF)
    os.makedirs("inner/.git")
    monkeypatch.chdir("inner")
    assert "ckptcheck init" in ask("check")["reason"]
    ask("check", "--config", "../ckptcheck.toml").assert_clean()


def test_ignore_and_allow_apply_to_their_entry_alone():
    wide = DIFF.replace("model", "wide")
    check(f'{wide}ignore = ["shape-mismatch"]\n{wide}allow = "embed.*"\n').assert_clean()
    check(f'{wide}ignore = ["shape-mismatch"]\n{wide}').only("shape-mismatch")
    check(f'{wide}{wide}ignore = ["shape-mismatch"]\n').only("shape-mismatch")


def test_an_entry_may_fail_on_warnings():
    entry = '[[launch]]\ncommand = ["python", "train.py", "--load", "ckpt/a.pt", "--data", "./gone"]\n'
    assert (check(entry).status, check(entry + 'fail-on = "warning"').status) == (0, 1)


def test_a_listed_file_that_has_gone_fails():
    answer = check(DIFF.replace("a.pt", "b.pt"))
    assert (answer.status, answer.rules) == (1, ["missing-file"])


@pytest.mark.parametrize(("path", "rule"), [("gone.pt", "missing-file"), ("empty.pt", "broken-file")])
def test_ignoring_what_stopped_an_entry_is_not_a_pass(path, rule):
    write("empty.pt", "")
    entries = f'{DIFF}[[inspect]]\ncheckpoint = "{path}"\n'
    assert check(entries).status == 1
    assert check(entries, "--ignore", rule).status == 2
    assert check(f'{entries}ignore = ["{rule}"]').status == 2


def test_an_entry_that_checks_nothing_keeps_the_gate_from_passing():
    write("idle.sh", "echo hello")
    answer = check(f'{DIFF}[[launch]]\nscript = "idle.sh"')
    assert answer.status == 2 and answer["reason"].startswith("launch idle.sh: ")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "lists no checks"),
        ("version = 1\ndiff = []", "lists no checks"),
        (DIFF + "alow = ['a']", "unknown key alow; the nearest is allow"),
        (DIFF.replace("diff", "dif"), "unknown key dif; the nearest is diff"),
        (DIFF.replace("[[diff]]", "[diff]"), "must be tables headed [[diff]]"),
        (DIFF + "ignore = ['vocab-sise']", "the nearest is vocab-size"),
        (DIFF + "resume = 'yes'", "resume must be true or false"),
        (DIFF + "fail_on = 'note'", 'fail_on must be "error" or "warning"'),
        ("[[diff]]\ntarget = 'a'", "[[diff]] number 1 needs checkpoint"),
        ("[[launch]]\nscript = 'a'\ncommand = ['b']", "not both"),
        ("version = 2\n" + DIFF, "reads version 1"),
        ("version = '1'\n" + DIFF, "version must be a whole number"),
        ("[[diff", "not valid TOML"),
    ],
)
def test_a_faulty_config_is_refused_with_its_cause(text, reason):
    answer = check(text)
    assert answer.status == 2 and reason in answer["reason"]


def sample(option, kind):
    if option.multiple:
        return {"a": 1} if "=" in option.metavar else ["a"]
    return option.is_flag or {"N": 2, "DTYPE": "int32"}.get(
        option.metavar, next(iter(kind.choices() or ()), "a")
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_an_entry_takes_every_option_of_its_command(name):
    command = main.get_command(click.Context(main), name)
    kinds = keys_of(name)
    for option in (p for p in command.get_params(click.Context(command)) if isinstance(p, click.Option)):
        key = max(option.opts, key=len)[2:].replace("-", "_")
        if key not in ("format", "report", "fail_on", "ignore", "help", "verbose"):
            assert kinds[key].holds(sample(option, kinds[key])), key


def test_the_options_of_an_entry_reach_its_command():
    write("data/dict.txt", "a 1\nb 1\n")
    assert check('[[vocab]]\npaths = "data"\ncheckpoint = "ckpt/a.pt"').rules == ["vocab-size"]
    assert check(f"{DIFF}resume = true\nworld-size = 2").rules == ["resume-state"]


def test_a_path_may_start_at_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    answer = check('[[vocab]]\npaths = "~/data"\ncheckpoint = "~/ckpt/a.pt"')
    assert answer["entries"] == [{"name": "vocab ~/data", "verdict": "fail", "complete": False}]
    answer.only("vocab-size")


def test_init_writes_a_config_that_check_can_run():
    weights("runs/x/checkpoint_best.pt", "runs/x/checkpoint_last.pt", ".cache/b.pt", "env/c.pt")
    write("env/pyvenv.cfg")
    write("scripts/lint.sh", "ruff check .")
    write('scripts/"odd" name.sh', "python train.py --load $1")
    assert ask("init").skips("commented out")
    answer = ask("check")
    answer.assert_clean()
    names = [entry["name"] for entry in answer["entries"]]
    assert names == ["launch scripts/train.sh", "vocab data", "inspect runs/x/checkpoint_best.pt"]


def test_init_replaces_nothing_unasked():
    write("ckptcheck.toml", "# mine")
    assert ask("init").status == 2
    assert Path("ckptcheck.toml").read_text() == "# mine"
    assert ask("init", "--force").status == 0


def test_init_writes_nothing_where_it_finds_nothing(monkeypatch):
    monkeypatch.chdir(".git")
    assert (ask("init").status, os.listdir()) == (2, [])
