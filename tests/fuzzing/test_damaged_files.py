import os
import subprocess
import sys

import pytest

from tests.fuzzing.samples import write_samples
from tests.support import ROOT

ROUNDS = 60


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_no_cut_or_scrambled_file_gives_a_traceback_a_hang_or_a_false_pass(tmp_path):
    assert write_samples(tmp_path)
    result = subprocess.run(
        [sys.executable, "-m", "tests.fuzzing.harness", tmp_path, str(ROUNDS)],
        env={**os.environ, "PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
