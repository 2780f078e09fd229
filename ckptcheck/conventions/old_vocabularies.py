"""Look for the vocabularies that a checkpoint was trained with."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ckptcheck.conventions.general import Conventions
from ckptcheck.files.locate import locate
from ckptcheck.files.paths import folders_up
from ckptcheck.formats.vocabularies import find_in_folder, read_file, read_vocabularies
from ckptcheck.formats.vocabularies.gguf_tokens import in_metadata
from ckptcheck.formats.vocabularies.maps import saved_under
from ckptcheck.formats.vocabularies.saved_classes import saved_classes
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

# How many folders above the checkpoint the old working folder may have been.
MAX_LEVELS_UP = 4
# A saved path may name the whole corpus; a vocabulary is far smaller.
MAX_GUESSED_BYTES = 256 << 20


class Candidates(NamedTuple):
    place: Literal["given", "inside", "beside", "saved path"]
    vocabularies: list[Vocabulary]

    def usable(self, conventions: Conventions) -> list[Vocabulary]:
        """Those that the framework would load, as a run has them."""
        return conventions.at_run_time([each for each in self.vocabularies if not each.refused])


def old_vocabularies(conventions: Conventions, given: str | None) -> Iterator[Candidates]:
    """Most trustworthy first. Each place is read only when the ones before it did not settle the matter."""
    checkpoint = conventions.checkpoint
    if given is not None:
        yield Candidates("given", read_vocabularies(locate(given)))
    labels = saved_classes(checkpoint)
    if labels and len(labels.fillers) < len(labels.ids):
        yield Candidates("inside", [labels])
    if given is not None:
        return
    if "tokenizer" in checkpoint.companions:
        yield Candidates("inside", _if_readable(read_file, checkpoint.companions["tokenizer"]))
    if checkpoint.format == "gguf":
        yield Candidates("inside", in_metadata({**checkpoint.settings, **checkpoint.saved}, checkpoint.path))
    for name, value in checkpoint.saved.items():
        holder = checkpoint.companions.get(name, checkpoint.source)
        if inside := saved_under(name, value, holder):
            yield Candidates("inside", inside)
    yield Candidates("beside", _if_readable(find_in_folder, checkpoint.folder))
    yield Candidates("saved path", at_saved_paths(conventions))


def at_saved_paths(conventions: Conventions) -> list[Vocabulary]:
    folder = conventions.checkpoint.folder
    return [found for path in dict.fromkeys(conventions.vocabulary_paths()) for found in _at(path, folder)]


def _at(path: str, folder: Source) -> list[Vocabulary]:
    """A saved path is relative to a working folder that nobody recorded."""
    homes = folders_up(folder.path, MAX_LEVELS_UP)
    for home in (*homes, os.curdir) if folder.is_local and "\0" not in path else ():
        source = Source(os.path.normpath(os.path.join(home, path)))
        if source.is_dir():
            return _if_readable(find_in_folder, source)
        if source.is_file() and source.size() <= MAX_GUESSED_BYTES:
            return _if_readable(read_file, source)
    return []


def _if_readable(read: Callable[[Source], list[Vocabulary]], source: Source) -> list[Vocabulary]:
    """These files are guesses. If none serves, the report says that token order was skipped."""
    try:
        return read(source)
    except (Fault, CannotCheck, OSError):
        return []
