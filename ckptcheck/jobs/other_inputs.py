"""The paths that no table of flags accounts for: any value may be one, and the code may open more."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from glob import iglob
from itertools import islice
from typing import NamedTuple

from ckptcheck.config.options import OFF, Option, plain
from ckptcheck.config.placeholders import PLACEHOLDER, with_unknowns
from ckptcheck.files.paths import is_within
from ckptcheck.jobs import common_flags as table
from ckptcheck.jobs.contents import (
    ARRAY_SUFFIXES,
    CODE_SUFFIXES,
    Content,
    is_model_folder,
    parts_of_model,
    promised,
)
from ckptcheck.jobs.data_configs import paths_in_data_config
from ckptcheck.jobs.file_calls import FileUse
from ckptcheck.jobs.job import FILE_SUFFIXES, Job, RequiredPath, names_in
from ckptcheck.jobs.trainer import WEIGHTS, Flag, Role
from ckptcheck.records.roles import words
from ckptcheck.shell.words import Word, is_known, spelled

MAX_MATCHES = 64
MAX_PATH_CHARS = 1024

_ROLES: dict[Content | None, Role] = {"checkpoint": "weights", "vocabulary": "vocab", "data": "data"}
_FLAGS_OF_USES = {
    "weights": Flag("weights", always_path=True),
    "model": Flag("weights", hub=True, always_path=True, holds=WEIGHTS),
    "tokenizer": Flag("vocab", hub=True, always_path=True),
    "data": Flag("data", always_path=True),
    "reads": Flag("file", always_path=True),
}
_STARTS_AS_PATH = re.compile(r"(\.{1,2}|~)?/.")
_SETTING = re.compile(r"\w+=[^=]*/")
_NAMES_FILES = re.compile(r"(.+)_file(name)?s?")
_HUB_NAME = re.compile(r"[A-Za-z][\w.-]*/[\w.-]*[A-Za-z][\w.-]*")


def find_other_inputs(job: Job, content_of: Callable[[str], Content]) -> None:
    finder, first = _InputFinder(job, content_of), len(job.needs)
    values = list(_values(job))
    for use in job.uses:
        finder.add_opened(use, [*values, *job.defaults.values()])
    for option in values:
        finder.add_value(option)
    for option in job.defaults.values():
        finder.add_default(option)
    finder.add_parts()
    # The flags describe one model. Any further one is built from something else.
    restores = job.of("weights", "resume", "adapter")
    for place, need in enumerate(job.needs[first:], first):
        is_other = len(restores) > 1 or table.OTHER_MODELS & _words_of(need.flag)
        # A known trainer's own flags name all that its model is made from.
        is_extra = need.is_guess and need.role == "vocab" and job.trainer is not table.ANY_PROGRAM
        if (need.role == "weights" and is_other) or is_extra or job.trainer.encoded_data:
            job.needs[place] = need._replace(role="file")


def is_output(job: Job, option: Option) -> bool:
    """Whether the command plainly writes there."""
    path = job.path(option.text)
    uses = {use.use for use in job.uses if is_known(use.text) and job.path(use.text) == path}
    if uses - {"writes", "folder"}:
        return False
    if path == job.save or job.writes_at(path):
        return True
    is_only_place = job.save is None and not re.search(table.READERS, job.program) and not names_in(path)
    if is_only_place and re.fullmatch(table.CHECKPOINT_FOLDER, plain(option.flag).rpartition(".")[2]):
        return not job.options.get(*table.EVALUATES, *table.RESTORE_NAMES)
    # A decoder's `--output_vocab` is read.
    if table.VOCABULARY_WORDS & _words_of(option.flag) and os.path.isfile(path):
        return False
    is_model = promised(path) in ("checkpoint", "vocabulary") or is_model_folder(path)
    outputs = table.OUTPUT_WORDS if is_model else table.OUTPUT_WORDS | table.RUN_WORDS
    # The first telling word decides: `--save_init` writes, and `--load_from_cache` reads.
    named = [word for part in reversed(option.flag.split(".")[-2:]) for word in words(part)]
    return next((word in outputs for word in named if word in outputs | table.LOADING_WORDS), False)


class _PathHints(NamedTuple):
    """What a value and its flag suggest, before the disk is asked."""

    text: str
    # The words of the flag.
    named: set[str]
    # Whether the flag names something that is read, and whether the value ends as a file's name does.
    is_input: bool
    is_file: bool

    @property
    def has_slash(self) -> bool:
        return "/" in self.text

    @property
    def has_path_word(self) -> bool:
        return bool(table.PATH_WORDS & self.named)

    @property
    def is_path(self) -> bool:
        if self.is_file or _STARTS_AS_PATH.match(self.text):
            return True
        return self.has_path_word and self.has_slash


def _hints_of(job: Job, option: Option, path: str) -> _PathHints:
    text, named = option.text, _words_of(option.flag)
    if is_known(text) and not is_known(path):
        text = with_unknowns(text, job.folder)
    is_input = bool(table.INPUT_WORDS & named or table.DATA_WORDS & set(words(option.flag)))
    is_file = spelled(path).lower().endswith((*FILE_SUFFIXES, *CODE_SUFFIXES)) or bool(promised(text))
    return _PathHints(text, named, is_input, is_file)


class _InputFinder:
    def __init__(self, job: Job, content_of: Callable[[str], Content]) -> None:
        self._job, self._content_of = job, content_of
        self._seen = {job.folder, *(need.path for need in job.needs)}
        self._seen |= {job.path(need.word.text) for need in job.needs if not need.implicit}

    def add_opened(self, use: FileUse, options: list[Option]) -> None:
        job, path = self._job, self._job.path(use.text)
        if use.use not in _FLAGS_OF_USES or not use.text or path in self._seen:
            return
        own = Option(use.call, Word(use.text, use.spot.narrowed(os.path.basename(use.text))))
        if not is_known(use.text):
            if use.use in ("weights", "model") and use.certainty == "sure":
                job.unfound.append(("weights", own))
            return
        option = next((o for o in options if not o.is_switch and job.path(o.text) == path), own)
        need = job.named(option, _FLAGS_OF_USES[use.use])
        if need is None or (use.certainty == "unreached" and need.found.state != "present"):
            return
        if need.found.state == "present" and use.use in ("weights", "reads"):
            need = self._by_content(need)
        if need.role == "weights" and "resume" in {*_words_of(option.flag), *(o.text for o in job.keywords)}:
            need = need._replace(role="resume")
        if use.certainty != "sure":
            is_given = option is not own and option not in job.defaults.values()
            need = need._replace(severity="warning" if is_given else "note", is_guess=True)
        self._add(need)

    def add_value(self, option: Option) -> None:
        job = self._job
        path = _path_of(job, option)
        if path in self._seen or is_output(job, option):
            return
        hints = _hints_of(job, option, path)
        flag = Flag(_ROLES.get(promised(hints.text), "file"), "may")
        need = job.need(option, flag, path)._replace(is_guess=True)
        remote = hints.text if "://" in hints.text else job.repository_of(option)
        if remote:
            self._add(need._replace(remote=remote) if hints.is_file else None)
        elif need.found.state == "present":
            self._add_present(need, hints)
        elif "download" in hints.named and hints.is_path:
            self._add(need._replace(severity="note"))
        elif not is_known(hints.text):
            self._add_unknown(need, hints)
        elif re.search(r"[*?]", hints.text) and (hints.is_path or hints.has_slash):
            self._add_matches(need)
        else:
            self._add_absent(option, path, need, hints)

    def _add_present(self, need: RequiredPath, hints: _PathHints) -> None:
        """`--task translation` does not mean a folder of that name."""
        found = self._by_content(need)
        is_meant = hints.is_path or hints.is_input or hints.has_slash or hints.has_path_word
        if is_meant or (found.role != "data" and "name" not in hints.named):
            self._add(found)

    def _add_unknown(self, need: RequiredPath, hints: _PathHints) -> None:
        """The name of a variable that is not set may tell as much as the flag."""
        named = hints.named | set(words(spelled(hints.text)))
        if hints.is_file or hints.has_slash or table.FILE_HINTS & named:
            self._add(need)

    def _add_absent(self, option: Option, path: str, need: RequiredPath, hints: _PathHints) -> None:
        job = self._job
        may_be_on_hub = hints.is_input and not hints.is_file and not _STARTS_AS_PATH.match(hints.text)
        if may_be_on_hub and self._has_hub_form(option):
            self._add_hub_name(option, need)
            return
        is_in_folder = hints.has_slash and (hints.is_input or os.path.isdir(os.path.dirname(path)))
        if hints.is_path or os.path.islink(path) or is_in_folder:
            is_read = self._is_surely_read(option, hints.is_input)
            self._add(need if is_read else need._replace(severity="note"))
        elif (hints.has_path_word and hints.is_input) or job.is_slip(need, Flag("file")):
            self._add(need._replace(severity="note"))
        elif plain(option.flag).rpartition(".")[2] in table.DATA_SET_NAMES:
            job.unfound.append(("data", option))

    def add_default(self, option: Option) -> None:
        """A default is often a place to download or save to, so only its code can show that it is needed."""
        job, named = self._job, _words_of(option.flag)
        if option.is_switch or not isinstance(option.value, str) or is_output(job, option):
            return
        need = job.need(option, Flag("file", "may"))._replace(is_guess=True, severity="note")
        is_path = "/" in option.text or promised(option.text) or table.PATH_WORDS & named
        if need.path in self._seen or not is_path or "://" in option.text:
            return
        if need.found.state == "present":
            self._add(self._by_content(need))
        elif table.INPUT_WORDS & named and "download" not in job.code.names and need.path not in job.tested:
            if self._has_hub_form(option):
                self._add_hub_name(option, need)
            else:
                self._add(need)

    def add_parts(self) -> None:
        """Of a folder that holds several models, such as a pipeline without its index."""
        job = self._job
        for need in job.of("file", "weights"):
            if need.found.state == "present" and self._content_of(need.found.path) == "saves":
                for path in parts_of_model(need.found.path)[:MAX_MATCHES]:
                    part = need._replace(role="file", path=path, found=job.disk.find(path))
                    self._add(None if path in self._seen else part)

    def _add(self, need: RequiredPath | None) -> None:
        if need:
            self._seen.add(need.path)
            self._job.needs.append(need)

    def _add_matches(self, need: RequiredPath) -> None:
        matches = sorted(islice(iglob(need.path), MAX_MATCHES + 1))
        if not matches:
            self._add(need._replace(severity="note"))
        for path in matches if len(matches) <= MAX_MATCHES else [os.path.commonpath(matches)]:
            self._add(self._by_content(need._replace(path=path, found=self._job.disk.find(path))))

    def _by_content(self, need: RequiredPath) -> RequiredPath:
        content = self._content_of(need.found.path)
        is_empty = content == "data" and os.path.isdir(need.found.path) and not names_in(need.found.path)
        if is_empty and (need.severity == "note" or not table.READ_WORDS & _words_of(need.flag)):
            return need._replace(found=need.found._replace(state="empty"), severity="note")
        lists_tokens = table.VOCABULARY_WORDS & _words_of(need.flag) and os.path.isfile(need.found.path)
        if content == "data" and lists_tokens and promised(need.path) is None:
            content = "vocabulary"
        return need._replace(role=_ROLES.get(content, "file"))

    def _has_hub_form(self, option: Option) -> bool:
        """`org/name`, where there is no folder `org`, and the key does not call it a folder of data."""
        named = _words_of(option.flag)
        if table.DATA_WORDS & named and "dir" in named:
            return False
        job, owner = self._job, option.text.split("/")[0]
        return bool(_HUB_NAME.fullmatch(option.text)) and not job.disk.is_folder(job.path(owner))

    def _add_hub_name(self, option: Option, need: RequiredPath) -> None:
        """Where the key does not say that it is a model, a tokenizer or a data set, it is only not found."""
        job, own, named = self._job, _own_words(option.flag), _words_of(option.flag)
        if table.METRIC_WORDS & own:
            return
        telling = named if table.PLAIN_KEY_WORDS & own else own
        if not table.HUB_WORDS & telling:
            self._add(need._replace(severity="note"))
        elif table.DATA_WORDS & named:
            self._add(job.need(option, Flag("data"))._replace(remote=option.text))
        elif hub := job.named(option, Flag("vocab" if "tokenizer" in named else "weights", "may", hub=True)):
            self._add(hub._replace(is_guess=True))

    def _is_surely_read(self, option: Option, is_input: bool) -> bool:
        """Whether its absence is worth an alarm. Otherwise it is a gap."""
        job, path = self._job, self._job.path(option.text)
        if os.path.islink(path):
            return True
        if (job.save and is_within(path, job.save)) or job.disk.find(path).state == "empty":
            return False
        if option.flag == table.BARE_ARGUMENT:
            return bool(promised(path) and re.search(f"{table.TRAINERS}|{table.READERS}", job.program))
        is_model = promised(path) in ("checkpoint", "vocabulary") or path.endswith(ARRAY_SUFFIXES)
        # `--model_dir` and `--train_dir` often say where to save.
        is_read = is_input if path.endswith(FILE_SUFFIXES) else table.READ_WORDS & _words_of(option.flag)
        return is_model or bool(is_read and "download" not in job.code.names)


def _path_of(job: Job, option: Option) -> str:
    """A bare name under `checkpoint_files` lies in the `checkpoint_dir` beside it."""
    path, match = job.path(option.text), _NAMES_FILES.fullmatch(plain(option.flag))
    if match is None or "/" in option.text or job.exists(path):
        return path
    folders = (job.options.given.get(f"{match[1]}_{word}") for word in ("dir", "folder", "root"))
    folder = next((one for one in folders if one and not one.is_switch and one.text.lower() not in OFF), None)
    return job.path(os.path.join(folder.text, option.text)) if folder else path


def _words_of(flag: str) -> set[str]:
    """Of a flag, or of a config key and the table that holds it."""
    parts = [part for part in flag.split(".") if not part.isdigit()]
    return set(words(" ".join(parts[-2:])))


def _own_words(flag: str) -> set[str]:
    """Of a flag, or of a config key without its table."""
    parts = [part for part in flag.split(".") if not part.isdigit()]
    return set(words(" ".join(parts[-1:])))


def _values(job: Job) -> Iterator[Option]:
    """Each single value of the command and its configs."""
    options = job.options
    flagged = [option for name, option in options.given.items() if name not in job.taken]
    flagged += [option for option in job.listed_options() if plain(option.keys[0]) not in job.taken]
    followers = {text: option.flag for option in flagged for text in option.following}
    bare = [Option(followers.get(word.text, table.BARE_ARGUMENT), word) for word in options.positional]
    inner = [path for option in flagged for path in paths_in_data_config(job, option)]
    for option in [*flagged, *_earlier(job), *bare, *inner]:
        if (
            option.is_switch
            or plain(option.flag).startswith(table.NO_INPUTS)
            or option.flag.endswith(table.NAMES_A_CLASS)
            or option.flag in table.HYDRA_FLAGS
        ):
            continue
        for text in option.items or _parts(job, option):
            is_name = text.lower() not in OFF and len(text) <= MAX_PATH_CHARS and re.search(r"[^\d.e-]", text)
            # `{epoch}.ckpt` is a pattern for names, and `runs/{name}/a.pt` a path to be filled in.
            is_open_path = "/" in text and table.INPUT_WORDS & _words_of(option.flag)
            literal = PLACEHOLDER.sub("", text) if is_open_path else text
            is_prose = re.search(r"\s|[{%=]", literal) and not job.exists(job.path(text))
            if is_name and not is_prose and not text.startswith("/dev/std") and text != os.devnull:
                yield option._replace(word=option.word.part(text)) if text != option.text else option


def _earlier(job: Job) -> Iterator[Option]:
    """A flag that is repeated to list its files, as `path,name,type`, takes each of them."""
    for option in job.options.arguments:
        name = plain(option.flag)
        if "," in option.text and name not in job.taken and job.options.given.get(name) is not option:
            yield option


def _parts(job: Job, option: Option) -> list[str]:
    if "://" in option.text or job.exists(job.path(option.text)):
        return [option.text]
    parts = [part.strip(" '\"") for part in option.text.strip("[]").split(",")]
    # Plain words after a file's name say how to read it.
    is_described = os.path.splitext(parts[0])[1] or "/" in parts[0]
    parts = [
        part
        for part in parts
        if not (is_described and part.isidentifier() and not job.exists(job.path(part)))
    ]
    # `a=1,b=dir/file` gives several settings at once.
    return [part.partition("=")[2] if _SETTING.match(part) and parts[1:] else part for part in parts]
