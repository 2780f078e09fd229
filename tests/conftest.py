import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import ckptcheck
from tests import audit
from tests.support import audited

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A suite that is started in the background would hand these on as ignored, to the tests that send them.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

for name in ("inspect", "diff", "vocab", "same", "load"):
    setattr(ckptcheck, name, audited(getattr(ckptcheck, name)))


@pytest.fixture(autouse=True)
def _reports_are_sound():
    yield
    faults, audit.faults[:] = list(audit.faults), []
    if faults:
        pytest.fail("\n\n".join(faults), pytrace=False)


@pytest.fixture
def tmp_path(tmp_path):
    """Without siblings, among which ckptcheck would find other tests' files to suggest."""
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def fairseq_python():
    """Python 3.8 with torch 1.12 and fairseq 0.12.2, which scripts/test sets up where it can."""
    path = os.environ.get("FAIRSEQ_PYTHON")
    if not path or not Path(path).exists():
        pytest.skip("needs Python 3.8 with fairseq 0.12.2; set FAIRSEQ_PYTHON")
    return path
