"""What tests of containment share."""

import pytest

from ckptcheck.records.errors import CannotCheck
from ckptcheck.sandbox import launch
from ckptcheck.sandbox.scratch import scratch_folder


def snapshot(folder):
    """The change time moves with the owner and the extended attributes too."""
    return {
        path: (now.st_mode, now.st_mtime_ns, now.st_ctime_ns, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
        for now in [path.lstat()]
    }


def contained(*command, seconds=60, **options):
    with scratch_folder() as scratch:
        return launch.run_contained([str(word) for word in command], scratch, seconds, **options)


@pytest.fixture(params=[name for name in launch.METHODS if name != "landlock-only"])
def method(request, monkeypatch):
    monkeypatch.setattr(launch, "METHODS", (request.param,))
    try:
        contained("true")
    except CannotCheck as obstacle:
        pytest.skip(f"this machine does not allow {request.param}: {obstacle}")
    return request.param
