"""One program of the plan, and the files that it needs."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from ckptcheck.config.options import OFF, Option, Options, plain
from ckptcheck.config.placeholders import with_unknowns
from ckptcheck.config.tree import Config, Keys, entries
from ckptcheck.files import hub_cache
from ckptcheck.files.locate import is_slip
from ckptcheck.files.suffixes import CHECKPOINT_SUFFIXES
from ckptcheck.files.text import DOCUMENT_SUFFIXES
from ckptcheck.jobs.common_flags import FOLDER_WORDS, HUB_NAMES_WITHOUT_OWNER, KEYWORDS, STEP_FOLDER
from ckptcheck.jobs.file_calls import FileUse
from ckptcheck.jobs.program import Program
from ckptcheck.jobs.trainer import Flag, Role, Trainer
from ckptcheck.records.facts import Fact, Severity
from ckptcheck.records.findings import Fix
from ckptcheck.shell.disk import Disk, Presence, resolve
from ckptcheck.shell.words import Command, SourceSpan, Word, is_known, spelled, unknown

_YES = ("true", "yes")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_SHARD = re.compile(r"(.+)-[0-9]+-of-([0-9]{1,9})(\.\w+)")
FILE_SUFFIXES = (
    *CHECKPOINT_SUFFIXES,
    *DOCUMENT_SUFFIXES,
    ".txt",
    ".pkl",
    ".model",
    ".h5",
    ".jsonl",
    ".csv",
    ".tsv",
    ".hdf5",
    ".npy",
    ".parquet",
    ".arrow",
    ".pickle",
)
# A file, and which part of it to take: `model.pth:encoder:encoder`, `rows.jsonl#500`.
_WITH_SELECTOR = re.compile(rf"([^:#]+(?:{'|'.join(map(re.escape, (*FILE_SUFFIXES, '.py')))}))[:#]([^/]*)")
# Paddle and TensorFlow name a checkpoint by its path without these.
_LEFT_OFF = (".pdparams", ".index")
_EFFECTS = {
    "stops": "{} would stop there",
    "scratch": "{} would log one line and train from random weights",
    "either": "{} would stop or, if it tests for the file first, train from random weights silently",
    "may": "{} would stop, unless it makes or finds the file itself",
}


class RequiredPath(NamedTuple):
    role: Role
    flag: str
    word: Word
    path: str
    found: Presence
    # What follows if it is absent.
    effect: str
    severity: Severity = "error"
    # Whether the program takes it from its save folder without being asked.
    implicit: bool = False
    # The name of a model on the Hub, for one that is not on this machine.
    remote: str | None = None
    fixes: tuple[Fix, ...] = ()
    # Whether only its name or content says that the program reads it, and in this role.
    is_guess: bool = False
    # For a data set that a config lists, its own table of settings.
    entry: Mapping[str, Any] = {}


@dataclass
class Job:
    command: Command
    trainer: Trainer
    options: Options
    disk: Disk
    # Where relative paths start, which Hydra may move.
    folder: str
    save: str | None = None
    needs: list[RequiredPath] = field(default_factory=list)
    # Mistakes in the flags themselves.
    faults: list[Fact] = field(default_factory=list)
    # Restore flags whose value is a keyword.
    keywords: list[Option] = field(default_factory=list)
    # Whether it has been seen to have nothing of its own to resume.
    is_first_run: bool = False
    # What its output folder holds for a resume that names no file; None where that was not looked at.
    own_saves: Literal["none", "exports", "state"] | None = None
    # Whether it fits the embedding to its tokenizer after loading; None where that is not known.
    resizes: bool | None = None
    # Its flags and config keys, nested as a checkpoint saves them.
    settings: dict[str, Any] = field(default_factory=dict)
    # The trainer's own defaults, for settings that the command leaves out.
    assumed: dict[str, Any] = field(default_factory=dict)
    # The names of the options that have been dealt with.
    taken: set[str] = field(default_factory=set)
    config: Config = field(default_factory=Config)
    # The program's own file, and what it does with this command's values.
    code: Program = field(default_factory=Program)
    defaults: dict[str, Option] = field(default_factory=dict)
    uses: list[FileUse] = field(default_factory=list)
    # The paths that it asks the existence of.
    tested: set[str] = field(default_factory=set)
    trains: bool = False
    # The texts that its code passes by keyword, under the name of the call and the keyword.
    passed: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    restores_optimizer: bool = False
    # Options that ask for weights or data by a name, or by a switch, that leads to no file.
    unfound: list[tuple[Role, Option]] = field(default_factory=list)

    @property
    def program(self) -> str:
        return program_name(self.command)

    @property
    def label(self) -> str:
        spot = self.command.words[0].spot
        return f"the command at {spot.label}" if spot.path else "this"

    @property
    def states_everything(self) -> bool:
        """Whether a setting that is not among its options is at its default."""
        return not (self.options.unread or self.config.skipped or self.code.replaces_defaults)

    def listed_options(self) -> Iterator[Option]:
        """The texts in the config's lists of tables, which no flag could override."""
        for keys, value in entries(self.config.values):
            for place, item in enumerate(value if isinstance(value, list) else ()):
                for inner, text in entries(item) if isinstance(item, Mapping) else ():
                    if isinstance(text, str):
                        yield self.config_option((*keys, str(place), *inner), text)

    def config_option(self, keys: Keys, text: str) -> Option:
        spot = self.config.origin(keys) or self.command.words[0].spot
        # An item of a list stands on some line below the list's key.
        at = spot.content.find(text.encode("utf-8", "replace"), spot.start) if text else -1
        if at >= 0:
            spot = spot._replace(start=at, end=at + len(text.encode("utf-8", "replace")))
        name = ".".join(key for key in keys if not key.isdigit())
        return Option(name, Word(unknown(text) if "${" in text else text, spot), keys=keys)

    def loads(self, path: str) -> bool:
        """Whether its code surely loads weights from there."""
        loads = (use for use in self.uses if use.use in ("weights", "model") and use.certainty == "sure")
        return any(self.path(use.text) == path for use in loads)

    def writes_at(self, path: str) -> bool:
        """Whether its code writes there or below, and reads nothing there."""
        uses = {use.use for use in self.uses if f"{self.path(use.text)}/".startswith(f"{path}/")}
        return bool(uses) and uses <= {"writes", "folder"}

    @cached_property
    def unused_save_folder(self) -> str:
        """As the script would spell it."""
        base = spelled(self.options.text(*self.trainer.saves) or self.trainer.default_save or "run").rstrip(
            "/"
        )
        return next(f"{base}-{n}" for n in range(2, 1 << 30) if not self.exists(self.path(f"{base}-{n}")))

    def of(self, *roles: Role) -> list[RequiredPath]:
        return [need for need in self.needs if need.role in roles]

    def take(self, name: str) -> Option | None:
        """The option, which the common flags will then leave alone."""
        self.taken.update(plain(option.flag) for option in self.options.every(name))
        return self.options.get(name)

    def path(self, text: str) -> str:
        text = os.path.expanduser(text) if text.startswith("~/") else text
        selected = _WITH_SELECTOR.fullmatch(text)
        if selected and not os.path.lexists(os.path.join(self.folder, text)):
            text = text if selected[2].endswith(FILE_SUFFIXES) else selected[1]
        return resolve(self.folder, with_unknowns(text, self.folder))

    def exists(self, path: str) -> bool:
        """Whether it is there, or will be by then."""
        return self.disk.find(path).state in ("present", "coming")

    def need(self, option: Option, flag: Flag, path: str | None = None) -> RequiredPath:
        path = path or self.path(option.text)
        effect = _EFFECTS[flag.absent].format(self.trainer.name)
        severity: Severity = "warning" if flag.absent == "may" else "error"
        found = self.disk.find(path)
        if found.state == "present" and not _holds(found.path, flag):
            found = Presence("empty", path)
        return RequiredPath(flag.role, option.flag, option.word, path, found, effect, severity)

    def read(self, option: Option, flag: Flag) -> None:
        """Add a need for each path that the option names."""
        texts = [option.text]
        if "://" not in option.text and flag.joined_by and not self.exists(self.path(option.text)):
            texts = re.split(f"[{flag.joined_by}](?!\\\\)", option.text)
        for text in texts:
            part = option._replace(word=option.word.part(text)) if texts[1:] else option
            if not option.is_switch and text.lower() not in OFF and (need := self.named(part, flag)):
                self.needs.append(need)

    def named(self, option: Option, flag: Flag) -> RequiredPath | None:
        text, need = option.text, self.need(option, flag)
        if remote := text if "://" in text else self.repository_of(option):
            return need._replace(remote=remote)
        if not flag.always_path and text.lower() in KEYWORDS:
            self.keywords += (
                [option] if flag.role in ("weights", "resume") and text.lower() not in _YES else []
            )
            return None
        if not flag.always_path and re.search(r"[*?]|\{.*,", text):
            return None
        if need.found.state in ("present", "coming", "unknown") or os.path.lexists(need.path):
            return need
        if flag.role == "data" and self.exists(f"{need.path}.idx"):
            # Megatron and its kin name an indexed data set by the prefix of its two files.
            return self.need(option, flag, f"{need.path}.idx")
        if whole := next(filter(self.exists, (need.path + suffix for suffix in _LEFT_OFF)), None):
            return self.need(option, Flag("file"), whole)
        if self.is_slip(need, flag):
            effect = f"if it is meant as a path, {need.effect}"
            return need._replace(severity="warning", effect=effect)
        if flag.hub and _HUB_NAME.fullmatch(text) and not text.endswith(FILE_SUFFIXES):
            return self._on_hub(need, flag)
        return need if flag.always_path or "/" in text or text.endswith(FILE_SUFFIXES) else None

    def repository_of(self, option: Option) -> str | None:
        """For `org/name/file` in the table of SpeechBrain's loader, which fetches it from the Hub."""
        owner, *rest = option.text.split("/")
        tables = (option.keys[:place] for place in range(len(option.keys)))
        if len(rest) != 2 or not any(self.config.get((*keys, "loadables")) for keys in tables):
            return None
        is_local = self.disk.is_folder(self.path(owner)) or re.fullmatch(FOLDER_WORDS, owner)
        return None if is_local or not _HUB_NAME.fullmatch(owner) else f"{owner}/{rest[0]}"

    def is_slip(self, need: RequiredPath, flag: Flag) -> bool:
        """A bare word may name a model or a data set, but not one that is a letter away from a folder."""
        text = need.word.text
        if "/" in text or text.endswith(FILE_SUFFIXES) or (flag.always_path and not flag.hub):
            return False
        if flag.or_saves or re.fullmatch(HUB_NAMES_WITHOUT_OWNER, text):
            return False
        folders = (name for name in names_in(self.folder) if os.path.isdir(self.path(name)))
        return any(is_slip(text, name) for name in folders)

    def _on_hub(self, need: RequiredPath, flag: Flag) -> RequiredPath | None:
        name, environment = need.word.text, self.command.environment
        owner, has_owner, _ = name.partition("/")
        stated = self.options.text("cache_dir")
        caches = [stated] if stated else hub_cache.cache_folders(environment)
        for cache in caches:
            snapshot = hub_cache.snapshot(
                name, self.options.text("model_revision") or "main", self.path(cache)
            )
            # The loader fetches a shard that the cache lacks.
            will_fetch = _lacks_shards(snapshot) and not hub_cache.is_offline(environment)
            if snapshot and _holds(snapshot, flag) and not (will_fetch and flag.role == "weights"):
                return need._replace(path=snapshot, found=Presence("present", snapshot))
        if has_owner and self.disk.is_folder(self.path(owner)):
            return need
        if has_owner and re.fullmatch(FOLDER_WORDS, owner):
            return need._replace(severity="warning")
        if not flag.always_path:
            return need._replace(remote=name) if has_owner and flag.role != "data" else None
        if all(map(is_known, caches)) and hub_cache.is_offline(environment):
            effect = f"nor is it in the Hub's cache, and the Hub is set offline: {need.effect}"
            return need._replace(effect=effect, fixes=(Fix("Download it into the cache first"),))
        return need._replace(remote=name)


def names_in(folder: str | None) -> list[str]:
    try:
        return sorted(os.listdir(folder)) if folder else []
    except (OSError, ValueError):
        return []


def _holds(path: str, flag: Flag) -> bool:
    if flag.holds is None or not os.path.isdir(path):
        return True
    return any(re.fullmatch(flag.holds, name) for name in names_in(path))


def _lacks_shards(folder: str | None) -> bool:
    names = names_in(folder)
    if not any(name.endswith(".index.json") for name in names):
        return False
    sets = Counter(found.groups() for name in names if (found := _SHARD.fullmatch(name)))
    return not any(number == int(total) for (_, total, _), number in sets.items())


def program_name(command: Command) -> str:
    return os.path.basename(command.words[0].text).removesuffix(".py")


def latest_step(folder: str | None, pattern: str = STEP_FOLDER) -> str | None:
    steps = {int(match[1]): match[0] for name in names_in(folder) if (match := re.fullmatch(pattern, name))}
    return os.path.join(folder, steps[max(steps)]) if folder and steps else None


class Meant(NamedTuple):
    path: str
    # The earlier command that will save it, for a file that is not there yet.
    saved_by: SourceSpan | None = None
