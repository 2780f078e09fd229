"""Choose for each field the vocabulary that encoded it, and the one that it is to use."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

from ckptcheck.compare.pairing import same_tokens
from ckptcheck.files.locate import existing
from ckptcheck.fixes.recoding import Recoding
from ckptcheck.formats import vocabularies
from ckptcheck.formats.datasets.field_names import field_role, is_loss_target, may_be_text, name_words
from ckptcheck.records.dataset import Field
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.log import Log
from ckptcheck.records.options import ReindexOptions
from ckptcheck.records.roles import WORD_ROLES, roles_in
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import listing


def choose_recodings(
    data: Source, fields: Sequence[Field], wanted: Sequence[Vocabulary], options: ReindexOptions, log: Log
) -> list[Recoding]:
    _require_encoded(data, fields, options.fields)
    given = vocabularies.read_vocabularies(existing(options.present)) if options.present else []
    beside = [] if given else _vocabularies_beside(data, fields, wanted)
    texts = {field.name for field in fields if may_be_text(field.name)}
    recodings = []
    # The fields that stay as they are, each with the vocabulary that it seems to use.
    left: list[tuple[Field, Vocabulary | None]] = []
    for field in fields:
        own = vocabularies.read_file(Source(field.vocabulary_path)) if field.vocabulary_path else []
        is_asked = not set(options.fields).isdisjoint(_aliases(field))
        must_change = is_asked or len(fields) == 1
        is_sure = must_change or bool(own) or texts == {field.name}
        present = _present(field, given or own or beside, own, is_sure)
        may_change = not field.classes and (is_asked or not options.fields)
        if present and may_change and (new := _wanted(present, wanted, is_sure)):
            recodings.append(Recoding(field, present, new))
        elif must_change:
            raise _unpaired(field, present, wanted)
        else:
            left.append((field, present))
    if not recodings:
        known = _names(fields)
        raise CannotCheck(f"no field of {known} could be paired with a vocabulary; pass --field, and --from")
    for field, present in left:
        if data.is_dir():
            _refuse_old_ids(field, present, recodings, were_named=bool(options.fields))
        log.skip(
            "data", f"the ids of {field.name}", "they are copied as they are; --field names those to change"
        )
    return recodings


def _require_encoded(data: Source, fields: Sequence[Field], asked: Collection[str]) -> None:
    if not fields:
        raise CannotCheck(f"{data} holds no encoded data in a format that ckptcheck reads")
    if raw := next((field for field in fields if field.encode), None):
        raise CannotCheck(
            f"{raw.shards[0].path} is text, which needs no reindexing; copy the dictionary beside it"
        )
    if unknown := set(asked) - {alias for field in fields for alias in _aliases(field)}:
        known = _names(fields)
        raise CannotCheck(f"--field names '{min(unknown)}', which is not in the data; its fields are {known}")


def _names(fields: Sequence[Field]) -> str:
    return listing(dict.fromkeys(field.name for field in fields), 8)


def _vocabularies_beside(
    data: Source, fields: Sequence[Field], wanted: Sequence[Vocabulary]
) -> list[Vocabulary]:
    """Those that may have encoded a field whose format names none."""
    if all(field.vocabulary_path or field.classes for field in fields):
        return []
    if data.is_dir():
        return vocabularies.find_in_folder(data)
    places = {os.path.realpath(each.path) for each in wanted}
    return [v for v in vocabularies.find_in_folder(data.parent) if os.path.realpath(v.path) not in places]


def _unpaired(field: Field, present: Vocabulary | None, wanted: Sequence[Vocabulary]) -> CannotCheck:
    if present:
        advice = f"name one file of {listing(each.path for each in wanted)} as --to"
    else:
        advice = "pass the one file that encoded it as --from"
    return CannotCheck(f"no vocabulary could be paired with {field.name}; {advice}")


def _refuse_old_ids(
    field: Field, present: Vocabulary | None, recodings: Sequence[Recoding], were_named: bool
) -> None:
    """The copy of a folder has the new vocabulary in it, so a field may stay only if it uses another."""
    if field.classes or not may_be_text(field.name):
        return
    if present:
        replaced = {(recoding.present.path, recoding.present.name) for recoding in recodings}
        is_stranded = (present.path, present.name) in replaced
    elif were_named:
        is_stranded = False
    else:
        may_be_words = is_loss_target(field.name) and field.layout == "sequences"
        is_stranded = may_be_words or field_role(field.name, ()) in ("", *WORD_ROLES)
    if is_stranded:
        raise CannotCheck(
            f"{field.name} may hold ids of the old vocabulary, and would keep them beside the new one; "
            "name each field to change with --field, or move its file out of the folder"
        )


def _aliases(field: Field) -> set[str]:
    return {field.name, *(name for shard in field.shards for name in (shard.column, shard.path) if name)}


def _present(
    field: Field, choices: Sequence[Vocabulary], own: Sequence[Vocabulary], is_sure: bool
) -> Vocabulary | None:
    """Unless `is_sure` that the field is meant, its name must say that it holds this vocabulary's ids."""
    # `train.npy` says nothing but its split.
    role = field_role(field.name, ()) if name_words(field.name) else "tokens"
    if role in WORD_ROLES:
        suited = [v for v in choices if role in _roles(v)] or [
            v for v in choices if _roles(v) <= set(WORD_ROLES)
        ]
    else:
        suited = [v for v in choices if role in _roles(v)]
    named = [v for v in choices if own and v.name == own[0].name]
    return _only(named or suited or (choices if is_sure else ()))


def _wanted(present: Vocabulary, choices: Sequence[Vocabulary], is_sure: bool) -> Vocabulary | None:
    """By language, else by side or kind. One language's dictionary alone leaves the other side as it is."""
    if named := [v for v in choices if v.name == present.name]:
        return _only(named)
    if present.format == "fairseq" and len(choices) == 1 and choices[0].name and choices[0].role:
        return choices[0] if choices[0].role == present.role or not present.role else None
    roles = _roles(present)
    kinds = roles - set(WORD_ROLES)
    suited = [v for v in choices if _roles(v) == roles] or [
        v for v in choices if _roles(v) - set(WORD_ROLES) == kinds
    ]
    return _only(suited or (choices if is_sure else ()))


def _roles(vocabulary: Vocabulary) -> set[str]:
    return {vocabulary.role} if vocabulary.role else roles_in(vocabulary.name)


def _only(choices: Sequence[Vocabulary]) -> Vocabulary | None:
    return choices[0] if choices and all(same_tokens(choices[0], other) for other in choices) else None
