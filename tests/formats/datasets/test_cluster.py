"""A real scheduler and real worker processes, on this machine's loopback interface."""

import os
import socket
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

from ckptcheck.formats.datasets import cluster as remote
from tests.files.conftest import Server
from tests.formats.datasets import writers
from tests.models import write
from tests.support import ROOT, ask

LIMITS = ("--field", "ids=50", "--field", "*.bin=50", "--field", "*.txt=vocab.txt")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "env": {"PYTHONPATH": str(ROOT), "no_proxy": "127.0.0.1"},
    }
    home = tmp_path_factory.mktemp("workers")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=home, **options) as started,
        Client(started, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def data(tiny_chunks):
    rows = np.random.default_rng(0).integers(0, 51, (40, 9)).tolist()
    paths = [(writers.RAGGED | writers.PADDED)[name]({"ids": rows}) for name in ("jsonl", "parquet", "arrow")]
    paths += [writers.PADDED[name]({"ids": rows}) for name in ("hdf5 compressed", "npz", "torch transposed")]
    write("vocab.txt", "a\nb\n")
    return [*paths, writers.indexed("corpus", rows, [0, 40]), write("train.txt", "a c c\n" * 50)]


def on(cluster):
    return "--scheduler", cluster.scheduler.address


def test_the_report_is_that_of_a_local_run(cluster, data):
    write("data.jsonl", Path("data.jsonl").read_text() + "{cut")
    local = ask("vocab", *data, *LIMITS)
    assert local.rules == ["broken-file", "id-out-of-range", "id-out-of-range", "data-vocab"]
    assert ask("vocab", *data, *LIMITS, *on(cluster)) == local


def test_urls_are_read_here_and_by_the_workers(cluster, data, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = Server()
    try:
        urls = [f"{server.url}/{path}" for path in data]
        here = ask("vocab", *urls, *LIMITS)
        assert ask("vocab", *urls, *LIMITS, *on(cluster)) == here
    finally:
        server.stop()
    assert [f["evidence"] for f in here.alarms] == [
        f["evidence"] for f in ask("vocab", *data, *LIMITS).alarms
    ]


class DieOnce(WorkerPlugin):
    """Ends the first worker that starts its third chunk."""

    name = "die-once"

    def __init__(self, mark):
        self.mark, self.started = mark, 0

    def transition(self, key, start, finish, **_):
        self.started += finish == "executing"
        if self.started == 3 and not self.mark.exists():
            self.mark.touch()
            os._exit(1)


def test_a_worker_that_dies_midway_changes_nothing(cluster, data, tmp_path):
    cluster.register_plugin(DieOnce(tmp_path / "died"))
    try:
        assert ask("vocab", *data, *LIMITS, *on(cluster)) == ask("vocab", *data, *LIMITS)
    finally:
        cluster.wait_for_workers(2)
        cluster.unregister_worker_plugin(DieOnce.name)
    assert (tmp_path / "died").exists()


def test_a_file_that_the_workers_cannot_reach_is_no_pass(cluster, monkeypatch):
    np.save("ids.npy", [1, 2])
    pack = remote._packed
    monkeypatch.setattr(remote, "_packed", lambda task: (pack(task), os.unlink("ids.npy"))[0])
    finding = ask("vocab", "ids.npy", "--field", "ids.npy=5", *on(cluster)).only("broken-file")
    assert finding["message"] == "ids.npy could not be read: no such file or directory"


def test_workers_of_another_version_are_refused(cluster, monkeypatch):
    np.save("ids.npy", [1, 2])
    monkeypatch.setattr(remote, "__version__", "0")
    answer = ask("vocab", "ids.npy", "--field", "ids.npy=5", *on(cluster))
    assert answer.status == 2 and "a worker has ckptcheck" in answer["reason"]


def test_a_scheduler_that_does_not_answer_is_no_pass(monkeypatch):
    np.save("ids.npy", [1, 2])
    monkeypatch.setattr(remote, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        answer = ask("vocab", "ids.npy", "--field", "ids.npy=5", "--scheduler", address)
    assert answer.status == 2 and address in answer["reason"]
