"""A training config: its settings, and the vocabularies at the paths that it names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from ckptcheck.config.hydra_process import HydraProcess
from ckptcheck.config.loading import Invocation, load_config
from ckptcheck.config.options import Option, Options, lone_word
from ckptcheck.config.setting_names import INHERITS, kind_of, name_of, spelled
from ckptcheck.config.setting_values import is_open, is_path
from ckptcheck.config.tree import Config, ConfigFile
from ckptcheck.files.paths import folders_up
from ckptcheck.formats.vocabularies import find_in_folder, read_file
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Loader, Model
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.settings import leaves
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.targets import vocabulary
from ckptcheck.targets.request import Request

# A table is told from a vocabulary by this many of its first entries.
SAMPLED_ENTRIES = 200
# How many folders above the config the working folder may be.
MAX_LEVELS_UP = 3
# Any further settings are named with the config alone.
MAX_PLACED_SETTINGS = 2000

_VOCABULARY = re.compile(r"(^|_)(vocab\w*|(src|tgt)?dict(ionary)?|tokenizer|word_?map|input_json)(_|$)")
_DATA = re.compile(r"(^|_)data(set)?(_?(dir|path|bin|folder|root))?$")
_PLACE = re.compile(r"(data|dir|path|bin|folder|root|file)$", re.I)
_NOT_INPUT = re.compile(r"(^|_)(state|save|out|output|old)_")


def load(request: Request, has_words: bool = False) -> Model | None:
    """`has_words` says that the vocabularies beside it take the place of those that it names."""
    if not is_config(request):
        return None
    return _target(request, config_of(request), has_words)


def load_python(request: Request) -> Model | None:
    """None for a script, or a module that defines the model."""
    from ckptcheck.config.python_config import PythonConfig, is_python_config

    if not is_python_config(request.source):
        return None
    return _target(request, config_of(request, PythonConfig(request.source)), has_words=False)


def loader_for(settings: Mapping[str, Any], is_resume: bool) -> Loader:
    """MMEngine and detectron2 pass over a tensor of another shape, which is how they start a new head."""
    model = settings.get("model")
    is_mmengine = isinstance(model, Mapping) and "type" in model and "backbone" in model
    is_detectron = any(
        name.lower() == "model"
        and isinstance(table, Mapping)
        and "roi_heads" in map(str.lower, map(str, table))
        for name, table in settings.items()
    )
    if is_resume or not (is_mmengine or is_detectron):
        return Loader()
    return Loader(
        "MMEngine" if is_mmengine else "detectron2", stops_on_missing=False, stops_on_unexpected=False
    )


def _target(request: Request, config: Config, has_words: bool) -> Model:
    settings = config.values
    tables = request.conventions.embeddings() if request.conventions else ()
    needs_words = any(table.role in WORD_ROLES for table in tables)
    vocabularies, remarks = (
        ((), []) if has_words else named_vocabularies(settings, request.source, needs_words)
    )
    return Model(
        request.source.path,
        built_with=("arguments", "flags"),
        settings=settings,
        loader=loader_for(settings, request.options.resume),
        config_files=(request.source.path,),
        set_in=_places(config),
        vocabularies=vocabularies,
        remarks=(*config.skipped, *remarks),
    )


def _places(config: Config) -> dict[tuple[str, ...], str]:
    """The file and line of each setting, or that the command sets it."""
    paths = [path for path, _ in islice(leaves(config.values), MAX_PLACED_SETTINGS)]
    return {path: origin.label for path in paths if (origin := config.origin(path))}


def config_of(request: Request, file: ConfigFile | None = None) -> Config:
    """With the flags after `--`, and then each `--arg`, laid over it."""
    options = Options.of(request.options.flags)
    for name, value in request.options.arguments.items():
        options.arguments.append(Option(name, lone_word(str(value)), literal=(value,)))
    run = Invocation(options, hydra=HydraProcess(request.options.python), only_settings=True)
    config = load_config(file or ConfigFile(request.source, request.document), run)
    # With no overrides it may be one file of a tree, or wait for a choice, and its own values still count.
    if config.refusal and options.arguments:
        raise CannotCheck(f"{request.source} does not compose with these overrides; {config.refusal}")
    return config


def is_config(request: Request) -> bool:
    """A vocabulary may hold the words `heads` and `layers` too, but few of its words are such."""
    document = request.document
    if not document:
        return False
    paths = [path for path, _ in islice(leaves(document), SAMPLED_ENTRIES)]
    saved = {path[-1] for path, _ in leaves(request.checkpoint.settings)} if request.checkpoint else set()
    known = sum(
        path[-1] in saved
        or path[-1] in ("defaults", *INHERITS)
        or kind_of(name_of(path)) != "unknown"
        or (isinstance(document.get(path[0]), str) and bool(_VOCABULARY.search(spelled(path[0]))))
        for path in paths
    )
    return known * 2 > len(paths) or (known > 0 and vocabulary.load(request) is None)


def describes_model(request: Request) -> bool:
    """The stricter test for a file that nobody named."""
    settings = islice(leaves(request.document or {}), 10 * SAMPLED_ENTRIES)
    kinds = (kind_of(name_of(path)) for path, _ in settings)
    return any(kind in ("layers", "width", "computes", "family") for kind in kinds) and is_config(request)


def named_vocabularies(
    settings: Mapping[str, Any], config: Source, needs_words: bool = True
) -> tuple[tuple[Vocabulary, ...], list[Fact | Skipped]]:
    """`needs_words` says that the checkpoint has rows for the tokens of a vocabulary."""
    found: dict[tuple[str, str], Vocabulary] = {}
    remarks: list[Fact | Skipped] = []
    for name, text, is_vocabulary in _paths(settings):
        source = _locate(text, config)
        if source is None:
            # A data set or a tokenizer may go by a name that only the code knows.
            if is_path(text) or (needs_words and _PLACE.search(name)):
                what = f"the vocabulary at {text} ({name} in {config})"
                remarks.append(
                    Skipped(what, "it was not found", "embedding-rows", needs_words or is_vocabulary)
                )
        elif source.is_dir() or is_vocabulary:
            read = find_in_folder(source) if source.is_dir() else read_file(source)
            found.update({(os.path.realpath(each.path), each.name): each for each in read})
    return tuple(found.values()), remarks


def _paths(settings: Mapping[str, Any]) -> Iterator[tuple[str, str, bool]]:
    for path, value in leaves(settings):
        name = spelled("_".join(path[-2:] if path[-1] in ("path", "file", "dir", "root") else path[-1:]))
        if not isinstance(value, str) or not value or is_open(value) or _NOT_INPUT.search(name):
            continue
        if _VOCABULARY.search(name) and not name.endswith(("type", "class", "mode")):
            yield ".".join(path), value, True
        elif _DATA.search(name):
            yield ".".join(path), value, False


def _locate(text: str, config: Source) -> Source | None:
    """From the working folder, or else from the config's own or one above it."""
    homes = folders_up(config.parent.path, MAX_LEVELS_UP)
    # fairseq lists the shards of its data as `a:b`.
    for path in dict.fromkeys((text, text.split(os.pathsep)[0])):
        for home in (os.curdir, *homes) if path and "\0" not in path else ():
            source = Source(os.path.normpath(os.path.join(home, os.path.expanduser(path))))
            if source.is_file() or source.is_dir():
                return source
    return None
