"""Follow a gate as it runs on the real files, and describe what it reads and git does not hold."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from ckptcheck.files import git
from ckptcheck.files.locate import is_url
from ckptcheck.files.text import DOCUMENT_SUFFIXES, read_document
from ckptcheck.formats.checkpoints.file_readers import read_file, reader_for
from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.vocabularies import is_likely
from ckptcheck.formats.vocabularies.tokenizer import MAIN_FILES
from ckptcheck.locking.answers import describe, question_of
from ckptcheck.locking.lock_file import LOCK_NAME, MAX_PATHS, LockFile
from ckptcheck.locking.places import Checkout, digest_of
from ckptcheck.locking.remarks import Undescribable, Wording
from ckptcheck.locking.trees import TreeWriter
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault, over_limit
from ckptcheck.records.locking import with_lock
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source
from ckptcheck.records.token_order import end_of
from ckptcheck.records.vocabulary import Vocabulary

MAX_LISTED = 1000
MAX_DOCUMENT_BYTES = 64 << 10
MAX_OTHER_KEYS = 8

# What a framework's own process reads of a model's folder.
_MODEL_CONFIGS = ("config.json", "model_index.json")
_NEVER_LOCKED = (".py", ".pyc", ".sh", ".slurm", ".sbatch", "ckptcheck.toml", "pyproject.toml", LOCK_NAME)


def document_of(source: Source, checkout: Checkout) -> dict[str, Any] | None:
    """A small table of settings, such as a model's config.json."""
    try:
        table = read_document(source) if source.name.endswith(DOCUMENT_SUFFIXES) else None
    except (CannotCheck, OSError):
        return None
    if not isinstance(table, dict) or is_likely(source.name) or source.name in MAIN_FILES:
        return None
    described = TreeWriter(checkout, TensorReader(source, {})).table(table)
    has_records = any(isinstance(v, list) and v and isinstance(v[0], dict | list) for v in table.values())
    if (
        has_records
        and source.name.endswith(".json")
        and not source.name.endswith(("config.json", "state.json"))
    ):
        return None  # Such as the annotations of a data set.
    return described if len(json.dumps(described)) <= MAX_DOCUMENT_BYTES else None


class Recorder:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._held = git.held_files(checkout.folder)
        self._held_folders = {os.path.dirname(place) for place in self._held}
        self._answers: dict[tuple[str, str], tuple[Source, Any]] = {}
        self._touched: dict[str, Source] = {}
        self._read_in_full: set[str] = set()
        self._ends: set[int] = set()
        self._lock = LockFile()
        # The absolute paths that were met, and cannot be described.
        self.outside: set[str] = set()

    def answer(self, kind: str, source: Source, arguments: tuple[Any, ...], read: Callable[[], Any]) -> Any:
        name = self._touch(source)
        try:
            # What a reader asks on its way to a described answer needs no description of its own.
            with with_lock(self if name is None else None):
                answer = read()
        except (Fault, CannotCheck) as obstacle:
            answer = obstacle
        question = question_of(kind, arguments)
        if name is not None and (name, question) not in self._answers:
            # Trying out a fix edits a checkpoint's graph, so the caller gets another.
            with with_lock(None):
                self._answers[name, question] = (source, read() if isinstance(answer, Checkpoint) else answer)
        if isinstance(answer, Exception):
            raise answer
        if isinstance(answer, list):
            self._ends.update(end_of(one) for one in answer if isinstance(one, Vocabulary))
        return answer

    def opening(self, source: Source) -> None:
        if name := self._touch(source):
            self._read_in_full.add(name)

    def hub_snapshot(self, name: str, revision: str, cached: str | None) -> str | None:
        if cached:
            folder = self._touch(Source(cached)) or ""
            # A cache inside the project is locked by its paths, as any other folder there.
            self._lock.models[f"{name}@{revision}"] = os.path.basename(cached) if is_url(folder) else folder
        return cached

    def remote(self, url: str, connect: Callable[[], Source]) -> Source:
        source = connect()
        self._touch(source)
        return source

    def review(self, log: Log) -> bool:
        self.touch_paths(log.coverage.subjects)
        return False

    def touch_paths(self, paths: Iterable[str]) -> None:
        for path in paths:
            if os.path.exists(path):
                self._touch(Source(path))

    def _touch(self, source: Source) -> str | None:
        """Its name in the lock, unless a clone has it or it lies outside."""
        name = self._checkout.name_of(source.path)
        if name is None:
            if not (source.name.endswith(_NEVER_LOCKED) or self._checkout.is_hub_pointer(source.path)):
                self.outside.add(source.path)
            return None
        if self._is_held(name):
            return None
        self._touched.setdefault(name, source)
        return name

    def _is_held(self, name: str) -> bool:
        place = self._checkout.place_of(name)
        # git may hold a link to a folder of data, and the clone then has the link alone.
        return name.endswith(_NEVER_LOCKED) or (place in self._held and not os.path.islink(place))

    def finish(self) -> LockFile:
        lock = self._lock
        self._ask_for_other_keys()
        listed = self._listing()
        if len(listed) > MAX_PATHS:
            raise over_limit("what this gate reads", "paths in a lock", MAX_PATHS)
        lock.paths = sorted(f"{name}/" if source.is_dir() else name for name, source in listed.items())
        for (name, question), (source, answer) in self._answers.items():
            if name in listed and (answer or source.is_file()):
                with suppress(Undescribable):
                    described = describe(answer, Wording(source, self._checkout), self._ends)
                    lock.described.setdefault(name, {})[question] = described
        for name, source in listed.items():
            self._describe_further(name, source)
        lock.models = dict(sorted(lock.models.items()))
        lock.outside = sorted(map(digest_of, self.outside))
        lock.unlisted.sort()
        return lock

    def _ask_for_other_keys(self) -> None:
        """A later entry may pick another set of weights from the same file."""
        for (_, question), (source, answer) in list(self._answers.items()):
            if question == "checkpoint" and isinstance(answer, Checkpoint) and answer.key:
                for key in list(answer.other_keys)[:MAX_OTHER_KEYS]:
                    with with_lock(self), suppress(Fault, CannotCheck):
                        read_file(source, key)

    def _describe_further(self, name: str, source: Source) -> None:
        if not source.is_file():
            return
        answers = self._lock.described.get(name, {})
        is_settings = name in self._read_in_full or (
            source.name.endswith(_MODEL_CONFIGS) and source.name != "tokenizer_config.json"
        )
        is_settings &= not any(isinstance(answer, dict) for answer in answers.values())
        if (is_settings or source.name == "trainer_state.json") and (
            document := document_of(source, self._checkout)
        ) is not None:
            # The stand-in then is that document, and is read like any other.
            answers = {key: value for key, value in answers.items() if value} | {"document": document}
        elif answers:
            answers = {key: value for key, value in answers.items() if key != "format"}
            if reader := reader_for(source):
                answers["format"] = reader
        self._lock.described.pop(name, None)
        if answers:
            self._lock.described[name] = answers

    def _listing(self) -> dict[str, Source]:
        """What was touched, and its neighbours: their presence often decides what a loader does."""
        listed = {
            name: source for name, source in self._touched.items() if source.is_file() or source.is_dir()
        }
        folders = {name: source for name, source in listed.items() if source.is_dir()}
        for source in listed.copy().values():
            name = self._checkout.name_of(source.parent.path)
            if name and source.is_file() and source.is_local:
                folders.setdefault(name, source.parent)
        for name, folder in folders.items():
            # The project's own folders hold much that no run reads.
            if is_url(name) or set(name.split("/")) - {".", ".."}:
                listed |= {name: folder, **dict(self._children(name, folder))}
        return {name: source for name, source in listed.items() if not self._is_in_every_clone(name, listed)}

    def _is_in_every_clone(self, name: str, listed: Collection[str]) -> bool:
        """Of a folder that holds files of git's, and none of the lock's."""
        if not set(name.split("/")) - {".", ".."}:
            return True
        is_held = self._checkout.place_of(name) in self._held_folders
        return is_held and not any(other.startswith(f"{name}/") for other in listed)

    def _children(self, name: str, folder: Source) -> Iterator[tuple[str, Source]]:
        try:
            children = [child for child in folder.children() if not child.name.startswith((".", "__"))]
        except (CannotCheck, OSError):
            children = []
        named = [(f"{name}/{child.name}", child) for child in children]
        unheld = [(inner, child) for inner, child in named if not self._is_held(inner)]
        if len(unheld) > MAX_LISTED:
            self._lock.unlisted.append(name)
            return
        for inner, child in unheld:
            if (
                child.is_dir()
                and inner not in self._touched
                and not any(n.startswith(f"{inner}/") for n in self._touched)
            ):
                self._lock.unlisted.append(inner)
            if child.is_file() or child.is_dir():
                yield inner, child
