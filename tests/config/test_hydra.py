"""Trees that real Hydra composes, through the commands."""

import argparse
import subprocess
import sys
from pathlib import Path

import pytest

from ckptcheck.config import hydra_process
from ckptcheck.config.hydra_process import HydraProcess
from ckptcheck.config.loading import Invocation, load_config
from ckptcheck.config.options import Options
from ckptcheck.config.tree import ConfigFile
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from tests.models import LanguageModel, save, write
from tests.support import ask

pytest.importorskip("hydra")

SCRIPT = """import os, hydra
CONFIGS = os.path.join("..", "conf")
@hydra.main(version_base=None, config_path=CONFIGS, config_name="train")
def main(cfg):
    print(cfg.model.init_from)
main()
"""


@pytest.fixture(autouse=True)
def _tree(_in_empty_folder):
    write("src/train.py", SCRIPT)
    write("conf/train.yaml", "defaults:\n  - _self_\n  - model: small\n  - experiment: null\nfolder: old\n")
    write("conf/model/small.yaml", "nhead: 2\ninit_from: null\n")
    write("conf/model/wide.yaml", "nhead: 4\ninit_from: ${folder}/wide.pt\n")
    write("conf/experiment/wide.yaml", "# @package _global_\ndefaults:\n  - override /model: wide\n")


def load(path, *words, python=None):
    return load_config(ConfigFile(Source(path)), Invocation(Options.of(words), hydra=HydraProcess(python)))


def launch(*words):
    return ask("launch", "--", "python", "src/train.py", *words)


def test_launch_finds_the_path_that_the_real_script_is_given():
    words = ["experiment=wide", "folder=new", "hydra.job.chdir=false"]
    finding = launch(*words).only("missing-file")
    real = subprocess.run(
        [sys.executable, "src/train.py", *words], capture_output=True, text=True, check=True
    )
    assert Path(finding["data"]["file"]) == Path(real.stdout.strip())
    assert (Path(finding["path"]), finding["line"]) == (Path("conf/model/wide.yaml"), 2)
    launch().assert_clean()


def test_diff_follows_an_experiment_and_stops_with_hydras_cause():
    save("old.pt", {"model": LanguageModel().state_dict(), "args": argparse.Namespace(nhead=2)})
    [finding] = ask("diff", "old.pt", "conf/train.yaml", "--", "experiment=wide").alarms
    assert (finding["data"]["checkpoint"], finding["data"]["target"]) == (2, 4)
    answer = ask("diff", "old.pt", "conf/train.yaml", "--", "model=wode")
    assert answer.status == 2 and "Could not find 'model/wode'" in answer["reason"]


def test_a_new_key_is_refused_unless_the_code_may_have_a_schema():
    assert "Could not override 'depth'" in launch("depth=3").only("broken-file")["message"]
    write("src/train.py", "from hydra.core.config_store import ConfigStore\n" + SCRIPT)
    assert not launch("depth=3").alarms


def test_a_config_that_only_the_code_has_is_a_gap_and_a_plugins_is_none():
    write(
        "conf/a.yaml", "defaults:\n  - schema\n  - model: small\n  - override hydra/job_logging: colorlog\n"
    )
    config = load("conf/a.yaml", "depth=3", "hydra/launcher=submitit", "hydra.launcher.nodes=2")
    assert (config.values["depth"], config.values["model"]["nhead"]) == (3, 2)
    assert [gap.what.rpartition(" ")[2] for gap in config.skipped] == ["schema"]


def test_the_first_job_of_a_sweep_is_checked_and_the_rest_are_a_gap():
    answer = launch("--multirun", "model=wide,small")
    assert answer.only("missing-file") and answer.skips("the later jobs of the sweep model=wide,small")


def test_nothing_is_imported_from_the_repository_or_written(monkeypatch):
    for name in ("hydra_plugins/mine", "shared/__init__", "yaml", "sitecustomize", "conf/__init__"):
        write(f"{name}.py", "open('imported', 'w')")
    write("shared/data/big.yaml", "rows: 9")
    write("conf/a.yaml", "defaults:\n  - data: big\nhydra:\n  searchpath: [pkg://shared]\n")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    before = set(Path().rglob("*"))
    assert load("conf/a.yaml").values["data"] == {"rows": 9}
    assert set(Path().rglob("*")) == before


def test_omegaconf_resolves_what_it_can_and_leaves_the_rest_open():
    text = "sizes: [3, 4]\na: ${sizes[1]}\nb: ${oc.select:no,5}\nc: ${eval:1+1}\nd: ???\ne: '${A:-'\n"
    values = load(write("a.yaml", text)).values
    assert [values[key] for key in "abcde"] == [4, 5, "${eval:1+1}", "???", "${A:-"]


def test_nested_references_in_a_tree_are_refused():
    lines = [f"a{n + 1}: '" + f"${{a{n}}}" * 10 + "'" for n in reversed(range(10))]
    with pytest.raises(CannotCheck, match="references are expanded"):
        load(write("a.yaml", "\n".join(["defaults: [_self_]", *lines, "a0: ''"])))


def test_a_config_with_no_defaults_list_starts_no_process(monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    assert load(write("a.yaml", "a: 1\nb: ${a}"), "a=2").values == {"a": 2, "b": 2}


def test_the_time_for_hydra_is_bounded(monkeypatch):
    monkeypatch.setattr(hydra_process, "MAX_HYDRA_SECONDS", 0.001)
    assert "past the limit" in load("conf/train.yaml", "experiment=wide").skipped[0].why


def test_the_active_environments_hydra_serves_where_we_have_none(monkeypatch, fairseq_python):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setenv("VIRTUAL_ENV", str(Path(fairseq_python).parent.parent))
    assert load("conf/train.yaml", "depth=3").refusal.startswith("Hydra 1.0")


@pytest.mark.parametrize("is_own_hydra", [True, False])
def test_fairseqs_own_tree_composes(fairseq_python, is_own_hydra):
    [tree] = Path(fairseq_python).parent.parent.glob("lib/*/site-packages/fairseq/config/config.yaml")
    words = ["model=transformer_lm/transformer_lm_gpt", "task=language_modeling", "optimization.max_update=5"]
    config = load(tree, *words, python=fairseq_python if is_own_hydra else None)
    assert (config.refusal, config.values["optimization"]) == (None, {"max_update": 5})
    # Hydra 1.0 takes the option's own folder for a part of the group.
    keys = ("model", *["transformer_lm"] * is_own_hydra, "decoder_attention_heads")
    assert config.get(keys) == 12
    assert config.origin(keys).path.endswith("transformer_lm_gpt.yaml")


def test_hydra_1_0_lays_the_defaults_over_the_primary_config(fairseq_python):
    write("old/config.yaml", "defaults:\n  - model: a\nmodel: {dim: 1}\n")
    write("old/model/a.yaml", "# @package _group_\ndim: 2\nff: ${model.dim}")
    config = load("old/config.yaml", python=fairseq_python)
    assert config.values == {"model": {"dim": 2, "ff": 2}}
    assert Path(config.origin(("model", "dim")).path) == Path("old/model/a.yaml")
