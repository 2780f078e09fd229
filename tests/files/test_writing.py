import errno
import os
from pathlib import Path

import pytest

from ckptcheck.files.output import resolve_output
from ckptcheck.files.staging import stage_text, staged, write_text
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.inputs import note_given, recording
from ckptcheck.records.source import Source
from tests.models import write
from tests.support import ask


def tree():
    return {path.as_posix(): path.is_file() and path.read_text() for path in Path().rglob("*")}


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_path_through_a_link_is_written_where_the_kernel_would():
    write("old.pt", "mine")
    os.makedirs("scratch/runs")
    os.symlink("scratch/runs", "runs")
    write_text(resolve_output("runs/../old.pt"), "new")
    assert (Path("old.pt").read_text(), Path("scratch/old.pt").read_text()) == ("mine", "new")


@pytest.mark.parametrize("is_folder", [False, True])
@pytest.mark.parametrize(
    "path", ["absent/../notes", "absent/../keep", "keep/", "keep/.", "keep/x", "absent/..", "loop/x", ".", ""]
)
def test_a_path_that_the_kernel_would_refuse_changes_nothing(path, is_folder):
    write("keep", "mine")
    write("notes/a", "mine")
    os.symlink("loop", "loop")
    before = tree()
    with pytest.raises(CannotCheck), staged(resolve_output(path, is_folder=is_folder, force=True)):
        pass
    assert tree() == before


def test_missing_folders_are_made_and_kept_only_with_the_output():
    with staged(resolve_output("new/dir/out")) as stage:
        stage_text(stage, "text")
    assert tree() == {}
    write_text(resolve_output("new/dir/out"), "text")
    assert tree() == {"new": False, "new/dir": False, "new/dir/out": "text"}


@pytest.mark.parametrize("has_hard_links", [True, False])
@pytest.mark.parametrize("ours", ["", "/part"])
@pytest.mark.parametrize("theirs", ["out", "out/mine"])
def test_what_appears_meanwhile_is_kept(monkeypatch, theirs, ours, has_hard_links):
    if not has_hard_links:
        monkeypatch.setattr(os, "link", failing(errno.EPERM))
    output = resolve_output("out", is_folder=bool(ours))
    with pytest.raises(CannotCheck, match="out appeared"), staged(output) as stage:
        write(stage.path + ours, "new")
        write(theirs, "mine")
        stage.publish()
    assert (os.listdir(), Path(theirs).read_text()) == (["out"], "mine")


def test_a_folder_is_put_back_if_its_replacement_fails(monkeypatch):
    write("out/mine", "mine")
    monkeypatch.setattr(os, "replace", failing(errno.EIO))
    with pytest.raises(CannotCheck), staged(resolve_output("out", is_folder=True, force=True)) as stage:
        write(f"{stage.path}/part", "new")
        stage.publish()
    assert tree() == {"out": False, "out/mine": "mine"}


@pytest.mark.parametrize("path", ["read/a", "read", "hard", "soft", "given/unread", "given/link", "given"])
def test_not_even_force_replaces_what_was_read_or_given(path):
    os.link(write("read/a", "mine"), "hard")
    os.symlink("read/a", "soft")
    write("given/unread", "mine")
    os.symlink(f"../{write('elsewhere', 'mine')}", "given/link")
    with recording(), pytest.raises(CannotCheck, match="the input"):
        Source("read/a").read(0, 1)
        note_given("given")
        resolve_output(path, is_folder=os.path.isdir(path), force=True).require_free()


def test_nothing_is_published_once_an_input_has_changed():
    with recording(), pytest.raises(CannotCheck, match="in changed"):
        Source(write("in", "one")).read(0, 3)
        write("in", "other")
        write_text(resolve_output("new/out"), "text")
    assert tree() == {"in": "other"}


def test_an_input_may_change_once_the_output_is_published():
    with recording() as inputs:
        Source(write("in", "one")).read(0, 3)
        write_text(resolve_output("out"), "text")
        write("in", "other")
        assert inputs.changed() is None


def test_a_replaced_file_stays_private():
    os.chmod(write("out", "old"), 0o600)
    write_text(resolve_output("out", force=True), "new")
    assert (tree(), os.stat("out").st_mode & 0o777) == ({"out": "new"}, 0o600)


def test_init_on_a_full_disk_keeps_the_old_config(monkeypatch):
    write("train.sh", "python train.py --resume last.pt")
    write("ckptcheck.toml", "# mine")
    before = tree()
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    assert "no space left" in ask("init", "--force")["reason"]
    assert tree() == before


def test_a_spec_in_a_new_folder_behind_a_link_finds_its_vocabulary():
    write("vocab.json", '{"a": 0, "b": 1}')
    os.makedirs("deep/down")
    os.symlink("deep/down", "link")
    ask("spec", "vocab.json", "-o", "link/new/model.yaml").assert_clean()
    ask("spec", "link/new/model.yaml", "-o", "again.yaml").assert_clean()
