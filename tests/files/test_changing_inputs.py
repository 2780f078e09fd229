import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ckptcheck.commands.answer import answer
from ckptcheck.records.errors import broken
from ckptcheck.records.inputs import Inputs, note_given, recording
from ckptcheck.records.source import Source
from tests.models import LanguageModel, save, write
from tests.support import ask

CHANGED = "a.txt changed while it was being read"


@pytest.fixture(autouse=True)
def _input(_in_empty_folder):
    write("a.txt", "one")
    os.utime("a.txt", (0, 0))


def replace_keeping_size_and_time():
    os.utime(write("next", "two"), (0, 0))
    os.replace("next", "a.txt")


@pytest.mark.parametrize(
    "change", [lambda: write("a.txt", "two"), lambda: os.truncate("a.txt", 1), replace_keeping_size_and_time]
)
@pytest.mark.parametrize("failure", [None, ValueError(), broken("a.txt", "is cut short")])
def test_a_changed_input_is_the_only_thing_reported(change, failure):
    def check(log):
        Source("a.txt").read(0, 1)
        log.check("a.txt")
        change()
        if failure:
            raise failure

    report = answer(check)
    assert (report.exit_status, report.findings, report.checked) == (2, (), ())
    assert report.reason.startswith(CHANGED)


def test_a_failure_with_no_changed_input_is_not_hidden():
    with pytest.raises(ZeroDivisionError):
        answer(lambda log: Source("a.txt").read(0, 1)[0] / 0)


def test_reads_in_threads_and_in_inner_commands_count():
    def inner(log):
        folder = Source(".")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: folder.child("a.txt").read(0, 1)).result()

    def outer(log):
        answer(inner)
        write("a.txt", "two")

    assert answer(outer).reason.startswith(CHANGED)


def test_a_file_is_followed_when_the_working_folder_changes(monkeypatch):
    write("inner/a.txt", "other")
    with recording() as inputs:
        Source("a.txt").read(0, 1)
        monkeypatch.chdir("inner")
        Source("a.txt").read(0, 1)
        assert inputs.changed() is None
        write("../a.txt", "two")
        assert inputs.changed() == "a.txt"


def test_a_file_that_was_only_listed_or_is_gone_is_no_error():
    with recording() as inputs:
        assert [file.size() for file in Source(".").children()] == [3]
        Source(write("scratch", "x")).read(0, 1)
        write("a.txt", "a longer log")
        Path("scratch").unlink()
        assert inputs.changed() is None


def test_calls_at_the_same_time_do_not_share_their_inputs():
    both = threading.Barrier(2, timeout=30)

    def call(path):
        with recording() as inputs:
            both.wait()
            Source(path).read(0, 1)
            both.wait()
        return [file.shown for file in inputs.read.values()]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(call, ["a.txt", write("b.txt", "x")])) == [["a.txt"], ["b.txt"]]


def test_a_pickled_source_carries_nothing_of_its_command():
    with recording():
        Source("a.txt").read(0, 1)
        assert b"a.txt" not in pickle.dumps(Source("b.txt"))


@pytest.mark.parametrize(
    ("use", "text", "changed"),
    [
        (lambda file: file.read(0, 100), "one more", None),
        (lambda file: file.read(0, 100), "another", "a.txt"),
        (lambda file: file.read(0, file.size()), "one more", "a.txt"),
        (lambda file: (file.read(0, 100), file.open().close()), "one more", "a.txt"),
        (lambda file: (file.read(0, 100), note_given(file.path)), "one more", "a.txt"),
    ],
    ids=["looked at", "looked at and rewritten", "read", "opened", "named"],
)
def test_only_a_file_that_was_just_looked_at_may_grow(use, text, changed):
    with recording() as inputs:
        use(Source("a.txt"))
        write("a.txt", text)
        assert inputs.changed() == changed


def test_the_log_of_a_live_run_is_no_error(monkeypatch):
    save("run/checkpoint_last.pt", LanguageModel())
    write("run/train.log", "step 1\n")
    changed = Inputs.changed

    def after_another_step(self):
        write("run/train.log", "step 1\nstep 2\n")
        return changed(self)

    monkeypatch.setattr(Inputs, "changed", after_another_step)
    ask("inspect", "run").assert_clean()
