"""Seeded random trees of configs, with Hydra itself as the oracle."""

import random
import warnings
from pathlib import Path

import pytest
import yaml

from ckptcheck.config import hydra_process
from ckptcheck.config.loading import Invocation, load_config
from ckptcheck.config.options import Options
from ckptcheck.config.setting_values import is_open
from ckptcheck.config.tree import ConfigFile, entries
from ckptcheck.records.source import Source
from tests.models import write

hydra = pytest.importorskip("hydra")
omegaconf = pytest.importorskip("omegaconf")

GROUPS = ("model", "data", "optim")


class Tree:
    """Every number is used once, so that it tells which file set it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.set_in = {}
        pick, chance = self.random.choice, self.chance
        for group in (*GROUPS, "extra"):
            self.save(f"{group}/base", self.table())
            for option in "ab":
                nested = [*(["base"] * chance(0.3)), *([{"part": pick("ab")}] * chance(0.2))]
                header = pick([None] * 5 + ["_global_", "moved.here"])
                self.save(f"{group}/{option}", self.table(), nested, header)
                self.save(f"{group}/part/{option}", self.table())
        keys = [pick([group] * 4 + [f"{group}@placed", f"optional {group}"]) for group in GROUPS]
        keys = [key.removeprefix("optional ") for key in keys], keys
        defaults = [{key: pick("ab")} for key in keys[1]] + [{"optional local": "none"}] * chance(0.3)
        swaps = [{f"override /{pick(keys[0])}": pick("ab")}] * chance(0.7)
        self.save("experiment/e", {pick(GROUPS): self.table()}, swaps, "_global_")
        own = {"seed": self.number(), "spare": self.number(), pick(GROUPS): self.table()}
        self.save("config", own, [*defaults, {"experiment": None}])
        words = [
            "experiment=e",
            f"{keys[0][0]}={pick('ab')}",
            "+extra=a",
            "seed=1",
            "+new.key=[2,3]",
            "~spare",
        ]
        self.overrides = [word for word in [*words, f"++{pick(GROUPS)}.x=4"] if chance(0.4)]
        self.overrides += [f"~{keys[0][1]}"] * chance(0.15) + ["absent=5"] * chance(0.05)

    def chance(self, share):
        return self.random.random() < share

    def number(self):
        self.set_in[100 + len(self.set_in)] = None
        return 99 + len(self.set_in)

    def table(self):
        table = {key: self.number() for key in "xyz" if key == "x" or self.chance(0.5)}
        references = ["${seed}", "${.x}", "run-${seed}-${.x}", "${oc.select:nothing,7}", "${mine:1}", "???"]
        return table | {"inner": {"w": self.number()}, "r": self.random.choice(references)}

    def save(self, name, table, defaults=(), header=None):
        self.set_in |= {value: f"conf/{name}.yaml" for _, value in entries(table) if isinstance(value, int)}
        defaults = list(defaults)
        if defaults and self.chance(0.7):
            plain = sum("override" not in str(entry) for entry in defaults)
            defaults.insert(self.random.randint(0, plain), "_self_")
        text = yaml.safe_dump(({"defaults": defaults} if defaults else {}) | table)
        write(f"conf/{name}.yaml", (f"# @package {header}\n" if header else "") + text)


def hydras_values(overrides):
    """Each value by its keys, `???` where it cannot be resolved; None if Hydra refuses the tree."""
    with (
        warnings.catch_warnings(),
        hydra.initialize_config_dir(str(Path("conf").resolve()), version_base=None),
    ):
        warnings.simplefilter("ignore")
        try:
            config = hydra.compose("config", overrides)
        except hydra.errors.HydraException:
            return None
    return {
        keys: omegaconf.OmegaConf.select(
            config, ".".join(keys), default="???", throw_on_resolution_failure=False
        )
        or "???"
        for keys, _ in entries(omegaconf.OmegaConf.to_container(config))
    }


def ours(overrides):
    config = load_config(ConfigFile(Source("conf/config.yaml")), Invocation(Options.of(overrides)))
    return config, {keys: "???" if is_open(value) else value for keys, value in entries(config.values)}


@pytest.mark.parametrize("seed", range(40))
def test_a_tree_is_composed_as_hydra_does_and_never_guessed_without_it(seed, monkeypatch):
    tree = Tree(seed)
    expected = hydras_values(tree.overrides)
    config, values = ours(tree.overrides)
    if expected is None:
        assert config.refusal
        return
    assert (values, config.skipped) == (expected, [])
    for keys, value in values.items():
        if keys[-1] != "r" and isinstance(value, int):
            origin = config.origin(keys)
            assert (origin.path and Path(origin.path).as_posix()) == tree.set_in.get(value)
            assert str(value) in origin.excerpt().text

    monkeypatch.setattr(hydra_process, "interpreters", lambda python: [])
    config, values = ours(tree.overrides)
    known = {keys: value for keys, value in values.items() if value != "???"}
    assert known == {keys: expected.get(keys) for keys in known}
    assert values == expected or "needs Hydra" in config.skipped[0].why
