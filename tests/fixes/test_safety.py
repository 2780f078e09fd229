import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from ckptcheck.fixes import sink, torch_writer
from tests.fixes.proofs import GROWN, Speaker, assert_same, fixed, load, prefixed, refused, set_up
from tests.models import save, write
from tests.support import ROOT, invoke


@pytest.fixture
def pair():
    weights = Speaker().state_dict()
    return save("old.pt", prefixed(weights)), save("new.pt", weights)


def test_an_out_that_exists_is_replaced_only_with_force(pair):
    write("out.pt", "mine")
    assert "--force" in refused(*pair, status=2)["reason"]
    assert Path("out.pt").read_text() == "mine"
    fixed(*pair, "--force")
    assert_same(load("out.pt"), load("new.pt"))


@pytest.mark.parametrize(
    "out", ["old/model.pt", "./old/../old/model.pt", "new/vocab.json", "old/vocab.json", "link.pt"]
)
def test_not_even_force_replaces_an_input(out):
    model = set_up(Speaker(), GROWN)
    os.symlink(model, "link.pt")
    before = Path(out).read_bytes()
    assert "the input" in refused(model, "new", "--force", out=out, status=2)["reason"]
    assert Path(out).read_bytes() == before


def test_force_replaces_a_folder_but_never_one_inside_the_input():
    set_up(Speaker(), GROWN)
    write("copy/leftover", "")
    fixed("old", "new", "--force", out="copy")
    assert sorted(os.listdir("copy")) == ["model.pt", "vocab.json"]
    assert Path("copy/vocab.json").read_bytes() == Path("new/vocab.json").read_bytes()
    assert "inside the input" in refused("old", "new", out="old/copy", status=2)["reason"]


def test_a_dry_run_tells_the_same_plan_and_writes_nothing():
    model = set_up(Speaker(), GROWN)
    plan = refused(model, "new", "--dry-run", status=0)
    assert plan["findings"] == fixed(model, "new")["findings"] != []
    assert plan.skips("--dry-run wrote nothing")


def test_a_pickle_that_would_run_code_is_never_carried_over(pair):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    save("old.pt", {"model": load("old.pt"), "extra": Payload()})
    refused(*pair).only("unsafe-pickle")
    refused(*pair, "--ignore", "unsafe-pickle", status=2)
    save("run/model.pt", load("new.pt"))
    save("run/logs/rng_state.pth", Payload())
    assert refused("run", "new.pt", out="copy").only("unsafe-pickle")["path"].endswith("rng_state.pth")


def test_a_copy_that_fails_its_check_is_not_kept(pair, monkeypatch):
    monkeypatch.setattr(torch_writer, "of_storage", lambda storage: sink.of_bytes(b"short"))
    finding = refused(*pair).only("broken-file")
    assert "out.pt" in finding["message"] and "unfinished" not in str(finding)


def test_fail_on_warning_holds_back_a_copy_with_warnings():
    old, new = (
        save("old.pt", {"a.weight": torch.ones(2, 2).char()}),
        save("new.pt", {"a.weight": torch.ones(2, 2)}),
    )
    refused(old, new, "--fail-on", "warning").only("dtype-mismatch")
    fixed(old, new)


def test_a_full_disk_leaves_the_earlier_out(pair, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write("out.pt", "earlier")
    monkeypatch.setattr(os, "fsync", full)
    assert "no space left" in refused(*pair, "--force", status=2)["reason"]
    assert Path("out.pt").read_text() == "earlier"


STOPPED = """
import os, resource, signal, sys
from ckptcheck.cli import main
from ckptcheck.fixes.sink import Sink
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
number, write = int(sys.argv[1]), Sink.write
def stopping(self, data):
    write(self, data)
    if self.position > 2000:
        os.kill(os.getpid(), number)
if number:
    Sink.write = stopping
else:
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
main(["fix", "old.pt", "new.pt", "-o", "out.pt"])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGTERM", "SIGHUP", "SIGINT", "no room"])
def test_stopped_in_the_middle_it_leaves_no_out(pair, stop):
    before = Path("old.pt").read_bytes()
    command = [sys.executable, "-B", "-c", STOPPED, str(int(getattr(signal, stop, 0)))]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )

    assert done.returncode not in (0, 1) and "Traceback" not in done.stderr
    left = set(os.listdir()) - set(pair)
    assert [name.startswith(".unfinished-") for name in left] == [True] * (stop == "SIGKILL")
    assert Path("old.pt").read_bytes() == before


@pytest.mark.parametrize("size", ["0", "lots", "-1GB"])
def test_a_shard_size_must_be_a_size(pair, size):
    assert invoke("fix", *pair, "-o", "out", f"--shard-size={size}").exit_code == 2


def test_an_input_rewritten_while_it_is_copied_leaves_no_copy(pair, monkeypatch):
    put = sink.Sink.put

    def rewriting(self, *args, **options):
        os.utime("old.pt", (0, 0))
        return put(self, *args, **options)

    monkeypatch.setattr(sink.Sink, "put", rewriting)
    assert "old.pt changed while" in refused(*pair, out="new/dir/out.pt", status=2)["reason"]
    assert set(os.listdir()) == set(pair)
