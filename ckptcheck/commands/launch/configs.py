"""The config files that a command names, and their keys as its options."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ckptcheck.config.files import OTHER_SUFFIXES, commented_json, limit_keys, open_config
from ckptcheck.config.hydra_main import HydraMain, hydra_main
from ckptcheck.config.hydra_process import HydraProcess
from ckptcheck.config.loading import Invocation, assign, load_config
from ckptcheck.config.options import Option, plain
from ckptcheck.config.references import resolve_references
from ckptcheck.config.tree import Config, ConfigFile
from ckptcheck.files.text import DOCUMENT_SUFFIXES
from ckptcheck.jobs.common_flags import CONFIG_FLAGS, READERS
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.json_loader import takes_comments
from ckptcheck.jobs.program import read_program
from ckptcheck.jobs.trainer import Flag
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import resolve, shown
from ckptcheck.shell.words import is_known, spelled

_SUFFIXES = (*DOCUMENT_SUFFIXES, *OTHER_SUFFIXES)
# Further names for the flag of a config, where the command has none of the usual ones.
_OTHER_CONFIG_FLAG = re.compile(
    r"((train|training|main|exp|run|yaml|json|toml|py)_)?(config|cfg|conf|opt|option|hparam|param|hp|yaml|yml|recipe)s?"
    r"(_(file|path|yaml|json|toml))?|base|gin(_(file|config)s?)?"
)


def _configs(job: Job, is_known_trainer: bool) -> list[Option]:
    options = job.options
    flagged = [options.given[name] for name in CONFIG_FLAGS if name in options.given]
    if not (flagged or is_known_trainer):
        others = (option for name, option in options.given.items() if _OTHER_CONFIG_FLAG.fullmatch(name))
        flagged = [option for option in others if option.text.lower().endswith(_SUFFIXES)]
    takes_config = job.command.words[0].text.endswith(".py") or is_known_trainer or not job.program
    bare = [Option("the config argument", word) for word in options.positional if takes_config]
    # A JSON file among other arguments is data more often than settings.
    is_alone = len(job.command.words) == 2 and not re.search(READERS, job.program)
    bare = [option for option in bare if is_alone or not option.text.endswith(".json")]
    return [option for option in [*flagged, *bare] if _names_config(job, option, option in flagged)]


def _names_config(job: Job, option: Option, is_flagged: bool) -> bool:
    if not job.path(option.text).endswith(".py"):
        return option.text.lower().endswith(_SUFFIXES)
    from ckptcheck.config.python_config import is_python_config

    # A Python file among the arguments may be another script.
    try:
        return is_flagged or is_python_config(Source(shown(job.path(option.text))))
    except (CannotCheck, OSError):
        return "config" in option.text


def _primary(job: Job, main: HydraMain) -> Option:
    named = Option("@hydra.main", job.command.words[0])
    for option in job.options.arguments:
        if option.flag in ("--config-name", "-cn"):
            named = option
            job.taken.add(plain(option.flag))
    return named._replace(word=named.word._replace(text=main.primary))


def _open(job: Job, source: Source, is_known_trainer: bool) -> ConfigFile:
    """JSON with comments is taken, unless the program is seen to read plain JSON."""
    try:
        return open_config(source)
    except CannotCheck:
        file = None if is_known_trainer else commented_json(source)
        code = read_program(resolve(job.command.folder, job.command.words[0].text))
        if file is None or (is_taken := takes_comments(code, job.command.folder)) is False:
            raise
    if is_taken is None:
        what = f"whether the script takes the comments or trailing commas in {source}"
        file.skipped.append(Skipped(what, "Python's json refuses them", "config"))
    return file


def read_configs(
    job: Job, is_known_trainer: bool, skip: Callable[[str, str], None], hydra: HydraProcess | None = None
) -> Config:
    """Adds the keys to the job's options. The commands of one script should share one `hydra`."""
    command, options = job.command, job.options
    main = hydra_main(resolve(command.folder, command.words[0].text), options, command.folder)
    run = Invocation(options, command.folder, command.environment, hydra or HydraProcess(), main)
    configs = []
    for option in [_primary(job, main)] if main else _configs(job, is_known_trainer):
        need = job.need(option, Flag("config", "stops" if is_known_trainer else "may"))
        what = f"the config that {option.word.spot.label} names"
        if need.found.state == "present":
            source = Source(shown(need.found.path))
            try:
                configs.append(limit_keys(load_config(_open(job, source, is_known_trainer), run), source))
            except (CannotCheck, OSError) as obstacle:
                skip(what, str(obstacle))
                continue
        elif main and main.has_schema and option.flag == "@hydra.main":
            skip(
                what, f"no file holds {spelled(main.name)}, and the code that may register it is not imported"
            )
            continue
        job.needs.append(need)
    # The first config wins, and a word of the command may refer to any of them.
    config = Config(refusal=next((each.refusal for each in configs if each.refusal), None))
    if not configs:
        assign(config, options.arguments)
    for each in reversed(configs):
        config.update(each)
    try:
        resolve_references(config, "the command", command.environment, command.folder)
    except CannotCheck as obstacle:
        skip(f"the references at {command.words[0].spot.label}", str(obstacle))
    options.add_config(config)
    for gap in config.skipped:
        skip(gap.what, gap.why)
    return config


def settings_of(job: Job) -> dict[str, Any]:
    """Without the values that only running could tell."""
    settings: dict[str, Any] = {}
    data = [need.word.spot for need in job.of("data") if not need.flag.startswith("-")]
    for name, option in job.options.given.items():
        *tables, leaf = job.trainer.short_flags.get(name, name).split(".")
        table = settings
        for part in tables:
            if not isinstance(table.get(part), dict):
                table[part] = {}
            table = table[part]
        # A switch just before the data looks as if it took a value.
        is_switch = option.flag.startswith("-") and option.word.spot in data
        if option.text and is_known(option.text):
            table.setdefault(leaf, True if is_switch else option.value)
    return settings
