"""The one way to a `Config`: a file, the files beneath it, the command line over it, and its references."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ckptcheck.config.files import FileReader, add_own_keys, has_defaults, package_header
from ckptcheck.config.hydra_process import HydraProcess
from ckptcheck.config.options import Option, Options
from ckptcheck.config.references import MAX_EXPANDED_CHARS, resolve_references, too_expanded
from ckptcheck.config.tree import Config, ConfigFile, Keys, entries
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known

if TYPE_CHECKING:
    from ckptcheck.config.hydra_main import HydraMain

Placed = list[tuple[Keys, Option]]

# OmegaConf's other built-in resolvers, and items of lists.
_NEEDS_OMEGACONF = re.compile(r"\$\{(oc\.(?!env:)|[\w.]*(\[|\.\d))")


@dataclass
class Invocation:
    """How the program that reads a config is started."""

    options: Options
    folder: str = field(default_factory=os.getcwd)
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)
    hydra: HydraProcess = field(default_factory=HydraProcess)
    main: HydraMain | None = None
    # Whether every flag is meant for the config, so that a bare name finds its setting at any depth.
    only_settings: bool = False


def load_config(file: ConfigFile, run: Invocation) -> Config:
    """Raises CannotCheck for a file that does not parse, or is past a limit."""
    roots = [Source(shown(root)) for root in run.main.roots] if run.main else [file.source.parent]
    is_tree = has_defaults(file) or run.main is not None
    choices = [option for option in run.options.arguments if _picks_file(option, roots, is_tree)]
    reader = FileReader(file, roots, choices)
    config = reader.config
    settings = [option for option in run.options.arguments if option not in choices]
    new_keys = _new_keys(settings, config) if is_tree else []
    placed = assign(config, [*settings, *run.options.pairs(config)], run.only_settings)
    obstacle = None
    if not (has_defaults(file) or choices or new_keys):
        if _for_omegaconf(config) and (answer := _ask(file, run, {"values": config.values})):
            config.values = answer["values"]
        elif _for_omegaconf(config):
            obstacle = run.hydra.obstacle
    elif not (file.source.is_local and file.source.name.endswith(".yaml")):
        obstacle = "Hydra composes only local files whose names end in .yaml"
    elif not all(is_known(choice.text) for choice in choices):
        obstacle = "only running could tell which file the command picks"
    elif (answer := _ask(file, run, _question(file, roots, choices, placed, run))) is None:
        obstacle = run.hydra.obstacle
    elif refusal := answer.get("refusal") or _mistyped_choice(answer["absent"], choices, file, run):
        config.refusal = refusal
        config.skipped = [Skipped(f"the config that Hydra makes of {file.source}", refusal, "config")]
    else:
        config = _composed(answer, placed, file)
    if obstacle and reader.unfollowed:
        config.skipped.append(
            Skipped(f"the settings that depend on {listing(reader.unfollowed)}", obstacle, "config")
        )
    elif obstacle and new_keys:
        what = f"whether Hydra takes {listing(new_keys)}, which the config lacks"
        config.skipped.append(Skipped(what, obstacle, "config"))
    resolve_references(config, file.source, run.environment, run.folder)
    if obstacle and (names := _for_omegaconf(config)):
        config.skipped.append(Skipped(f"the value of {listing(names)} in {file.source}", obstacle, "config"))
    return config


def assign(config: Config, options: Sequence[Option], by_name: bool = False) -> Placed:
    """Lay words of the command line over a config. Returns those that set a value, with their keys."""
    placed = []
    for option in options:
        keys = config.find(option.name) if by_name else tuple(option.name.split("."))
        # ml_collections spells an override `--config.a.b=1`.
        if option.flag.startswith("--config.") and not isinstance(config.values.get("config"), dict):
            keys = keys[1:]
        if option.sign == "~":
            if isinstance(table := config.get(keys[:-1]), dict):
                table.pop(keys[-1], None)
        # The program's own `--model NAME` leaves the config's table `model` alone.
        elif by_name or not isinstance(config.get(keys), dict):
            config.set(keys, option.value, option.word.spot)
            placed.append((keys, option))
    return placed


def _new_keys(options: Sequence[Option], config: Config) -> list[str]:
    """Hydra refuses these without a `+`, unless a schema has them."""
    absent = object()
    plain = (option for option in options if option.override and not option.sign)
    names = (option.flag for option in plain if not option.flag.startswith(("hydra.", "hydra/")))
    return [name for name in names if config.get(tuple(name.split(".")), absent) is absent]


def _picks_file(option: Option, roots: Sequence[Source], is_tree: bool) -> bool:
    group = option.flag.partition("@")[0]
    if option.flag.startswith("-") or "." in group or group.startswith("hydra/") or option.text[:1] == "{":
        return False
    folders = [root.child(group) for root in roots if root.child(group).is_dir()]
    if is_tree:
        return bool(folders)
    return option.sign == "+" and any(folder.child(f"{option.text}.yaml").is_file() for folder in folders)


def _for_omegaconf(config: Config) -> list[str]:
    return [".".join(keys) for keys, value in entries(config.values) if _NEEDS_OMEGACONF.search(str(value))]


def _ask(file: ConfigFile, run: Invocation, question: dict[str, Any]) -> dict[str, Any] | None:
    folder = run.folder if os.path.isdir(run.folder) else os.curdir
    place = {"folder": folder, "environment": dict(run.environment), "room": MAX_EXPANDED_CHARS}
    answer = run.hydra.ask(question | place)
    if answer and "too_expanded" in answer:
        raise too_expanded(file.source)
    return answer


def _question(
    file: ConfigFile, roots: Sequence[Source], choices: Sequence[Option], placed: Placed, run: Invocation
) -> dict[str, Any]:
    main, arguments = run.main, run.options.arguments
    overrides = [option for option in arguments if option in choices or _is_for_hydra(option)]
    folders = [os.path.abspath(root.path) for root in roots]
    return {
        "roots": folders,
        "name": main.name if main else file.source.name,
        "overrides": [option.override or f"{option.flag}={option.text}" for option in overrides],
        "assignments": [(keys, option.value) for keys, option in placed if option not in overrides],
        "multirun": any(
            o.flag in ("-m", "--multirun") or o.override == "hydra.mode=MULTIRUN" for o in arguments
        ),
        "has_schema": _has_schema(file, run),
        "version_base": main.version_base if main and is_known(main.version_base or "") else "1.1",
        "packages_in": [main.script_folder if main else os.path.dirname(folders[0]), run.folder],
    }


def _is_for_hydra(option: Option) -> bool:
    """Hydra's own settings may be a plugin's, and its grammar has no place for a value that is not known."""
    is_own = option.flag.startswith(("hydra.", "hydra/")) and option.flag != "hydra.searchpath"
    return bool(option.override) and not is_own and is_known(option.text)


def _has_schema(file: ConfigFile, run: Invocation) -> bool:
    # Hydra 1.0, whose header this is, applies a schema that the file does not name.
    return bool(run.main and run.main.has_schema) or package_header(file) == "_group_"


def _mistyped_choice(
    absent: Mapping[str, str], choices: Sequence[Option], file: ConfigFile, run: Invocation
) -> str | None:
    """Where the code registers no config, one that the command picks must be a file."""
    picked = {f"{choice.flag.partition('@')[0]}/{choice.text}" for choice in choices}
    names = [name for name in absent if not name.startswith("hydra/")]
    if names and picked.issuperset(names) and not _has_schema(file, run):
        return f"Hydra says: {absent[names[0]]}"
    return None


def _composed(answer: Mapping[str, Any], placed: Placed, primary: ConfigFile) -> Config:
    """Hydra's values. Laying its files over each other once more tells where each comes from."""
    config = Config()
    for path, package in answer["layers"]:
        add_own_keys(ConfigFile(Source(shown(path))), config, tuple(filter(None, package.split("."))))
    for keys, option in placed:
        config.set(keys, option.value, option.word.spot)
    own = {"hydra": config.values["hydra"]} if "hydra" in config.values else {}
    config.values = answer["values"] | own
    for name, cause in answer["absent"].items():
        if not name.startswith("hydra/"):
            why = f"the code may register it, and is not imported; Hydra says: {cause}"
            config.skipped.append(
                Skipped(f"the settings that {primary.source} inherits from {name}", why, "config")
            )
    for word in answer["sweeps"]:
        config.skipped.append(
            Skipped(f"the later jobs of the sweep {word}", "check each with its own value", "config")
        )
    return config
