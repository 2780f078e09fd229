"""Give each field of encoded data its limit, and join the files that make up one field."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from ckptcheck.compare.data.limits import FieldLimits, FieldNames
from ckptcheck.compare.data.targets import with_markers
from ckptcheck.files.locate import is_url, locate, nearest
from ckptcheck.formats.datasets.field_names import family, field_role, is_measure
from ckptcheck.formats.labels.column_names import names_speakers
from ckptcheck.formats.vocabularies import read_vocabularies
from ckptcheck.records.dataset import GIVEN_NUMBER, Bound, Field, Limit
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.log import Log
from ckptcheck.records.vocabulary import Embedding
from ckptcheck.records.wording import command, listing


def bind(
    fields: Sequence[Field], limits: FieldLimits, given: Mapping[str, str], log: Log
) -> list[tuple[Field, Bound]]:
    """What cannot be paired is logged, with the option that would pair it."""
    groups: dict[tuple[object, ...], list[Field]] = {}
    used = set()
    for field in fields:
        names = _names_for(field, given)
        used.update(names)
        classes = tuple(field.classes.ids) if field.classes else None
        kind = field.name if field.shards[0].column else family(field.name)
        form = (field.layout, field.label_format, not field.encode)
        key = (next(iter(names), None), kind, form, field.vocabulary_path, classes)
        groups.setdefault(key, []).append(field)
    _require_known([name for name in given if name not in used], fields, log)
    joined = [(key[0], _joined(group)) for key, group in groups.items()]
    neighbours = FieldNames(field.name for _, field in joined)
    stated = {text: _stated(text, limits) for text in dict.fromkeys(given.values())}
    ends = _stop_ids(limits) if fields else []
    bound, measures = [], []
    for name, field in joined:
        found = limits.usual(field, neighbours) if name is None else stated[given[str(name)]]
        if found is None and is_measure(field.name) and not field.label_format:
            measures.append(field.name)
        elif why := _obstacle(field, found, limits, log):
            log.skip("data", f"the {'words' if field.encode else 'ids'} of {field.name}", why)
        elif found:
            complete = with_markers(field, limits.completed(field, found), limits.conventions, ends)
            bound.append((_encoded(field, found), complete))
    if measures:
        log.skip(
            "data",
            listing(dict.fromkeys(measures), 6),
            "not taken for ids; --field NAME=LIMIT checks one",
            matters=False,
        )
    return bound


def _stop_ids(limits: FieldLimits) -> list[object]:
    if limits.conventions is None:
        return []
    from ckptcheck.commands.vocabularies import stop_ids

    return stop_ids(limits.conventions.checkpoint)


def _names_for(field: Field, given: Mapping[str, str]) -> list[str]:
    """The `--field` names that mean this field: the exact ones, and then the globs."""
    aliases = {field.name}
    for shard in field.shards if given else ():
        paths = (shard.path, os.path.normpath(shard.path), os.path.basename(shard.path))
        aliases.update([shard.column] if shard.column else paths)
        aliases.update(f"{path[:-4]}.idx" for path in paths if path.endswith(".bin"))
    exact = [name for name in given if name in aliases]
    return exact + [name for name in given if any(fnmatchcase(alias, name) for alias in aliases)]


def _require_known(unused: Sequence[str], fields: Sequence[Field], log: Log) -> None:
    known = list(dict.fromkeys(field.name for field in fields))
    for name in unused:
        if log.has_errors:
            log.skip("data", f"--field {name}", "no file that could be read holds it")
            continue
        if why := log.coverage.passed_over.get(name):
            raise CannotCheck(f"--field names '{name}', which cannot be checked: {why}")
        meant = nearest(name, known)
        hint = f"write {meant}" if meant else f"its fields of ids are {listing(known, 8) or 'none'}"
        raise CannotCheck(f"--field names '{name}', which is not in the data; {hint}")


def _joined(group: Sequence[Field]) -> Field:
    first = group[0]
    # A file that two PATHs lead to is read once.
    shards = {(os.path.normpath(s.path), s.column): s for field in group for s in field.shards}
    name = first.name if all(field.name == first.name for field in group) else family(first.name)
    is_assumed = any(field.is_dtype_assumed for field in group)
    return replace(first, name=name, shards=tuple(shards.values()), is_dtype_assumed=is_assumed)


def _stated(text: str, limits: FieldLimits) -> Bound:
    tensors = limits.conventions.checkpoint.tensors if limits.conventions else {}
    if text.isascii() and text.isdigit() and len(text) < 19:
        return Bound(Limit(int(text), GIVEN_NUMBER))
    if text in tensors and tensors[text].shape:
        alone = Embedding("", tensors[text].shape[0], {text: 0})
        return limits.of_embedding(next((e for e in limits.embeddings if text in e.axes), alone), text)
    if not os.path.exists(text) and not is_url(text) and (meant := nearest(text, tensors)):
        raise CannotCheck(f"'{text}' is neither a file nor a tensor of the checkpoint; write {meant}")
    found = [v for v in limits.vocabularies if v.path == text] or read_vocabularies(locate(text))
    if len(found) > 1:
        raise CannotCheck(f"{text} holds {len(found)} vocabularies; give --field one file, or a number")
    return limits.of_vocabulary(found[0])


def _obstacle(field: Field, bound: Bound | None, limits: FieldLimits, log: Log) -> str | None:
    vocabulary = bound.vocabulary if bound else None
    if field.encode and vocabulary is None:
        return f"pass {command('--field', f'{field.name}=VOCABULARY')}"
    if field.encode and vocabulary and vocabulary.allows_padding:
        return f"{vocabulary.path} splits text by rules of its own; check the encoded data instead"
    if bound is None and field.label_format and not names_speakers(field.name):
        listed = "the data YAML" if field.label_format == "yolo" else "a list of the classes"
        return f"pass {listed}, or a --checkpoint with a class head"
    if bound is None:
        lacks_table = limits.conventions and field_role(field.name, ()) == "types"
        option = command("--field", f"{field.name}=LIMIT")
        return f"{'the checkpoint has no table for them; else ' if lacks_table else ''}pass {option}"
    if vocabulary and vocabulary.refused:
        log.take(vocabulary.remarks)
        return f"{vocabulary.path} must be fixed first"
    return None


def _encoded(field: Field, bound: Bound) -> Field:
    if field.encode is None or bound.vocabulary is None:
        return field
    return replace(field, shards=tuple(field.encode(shard, bound.vocabulary) for shard in field.shards))
