"""What a resume meets in a dry run."""

import re
import sys

from tests.dryrun.running import dry_run, line_of, run_script


def test_an_optimizer_with_other_groups_is_named_at_its_restore():
    script = """
        saved = {"state": {}, "param_groups": [{"params": [0, 1]}]}
        optimizer.load_state_dict(saved)
    """
    finding = run_script(script).only("resume-state")
    assert line_of(finding) == "optimizer.load_state_dict(saved)"
    assert re.findall(r"1 group of (\d) parameters", str(finding["evidence"])) == ["2", "4"]


def test_nvidia_smi_answers_as_one_idle_gpu():
    query = "nvidia-smi --query-gpu=index,memory.used --format=csv,nounits,noheader"
    answer = dry_run("sh", "-c", f"{query} && nvidia-smi -L && {sys.executable} -V")
    assert "0, 0\nGPU 0: " in answer.output
