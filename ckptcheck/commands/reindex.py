"""Write a copy of encoded data that uses an existing vocabulary."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ckptcheck.commands.writing import write_checked, writing_answer
from ckptcheck.compare.pairing import same_tokens
from ckptcheck.files.locate import existing
from ckptcheck.files.output import resolve_output
from ckptcheck.fixes.data_writers import recoded_files
from ckptcheck.fixes.folder import carried_file, files_below
from ckptcheck.fixes.recoding import Recoding, count_ids
from ckptcheck.fixes.sink import File, copied_file
from ckptcheck.formats import vocabularies
from ckptcheck.formats.checkpoints.file_readers import is_torch_file
from ckptcheck.formats.datasets import find_fields, holds_unknown_data
from ckptcheck.formats.datasets.field_names import field_role, is_loss_target, may_be_text, name_words
from ckptcheck.formats.vocabularies.tokenizer import MAIN_FILES, SIDE_FILES
from ckptcheck.records.dataset import Field
from ckptcheck.records.errors import CannotCheck, broken
from ckptcheck.records.inputs import note_given
from ckptcheck.records.log import Log
from ckptcheck.records.options import ReindexOptions
from ckptcheck.records.roles import WORD_ROLES, roles_in
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import listing
from ckptcheck.reports.report import Report


def reindex(data: str, to: str, out: str, options: ReindexOptions) -> Report:
    return writing_answer(lambda log: _reindex(existing(data), existing(to), out, options, log), options)


def _reindex(data: Source, to: Source, out: str, options: ReindexOptions, log: Log) -> None:
    if not data.is_local:
        raise CannotCheck(f"reindex needs {data} on this machine; download it first")
    fields = find_fields(data, log, named=options.fields)
    if log.has_errors:
        return
    recodings = _recodings(data, fields, vocabularies.read_vocabularies(to), options, log)
    used = {each.path: each for recoding in recodings for each in (recoding.present, recoding.wanted)}
    for vocabulary in used.values():
        log.take(vocabulary.remarks)
    if any(vocabulary.refused for vocabulary in used.values()):
        return
    replaced = _recoded(recodings)
    # An index and its ids are two files, so they need a folder too.
    is_folder = data.is_dir() or len(replaced) > 1
    output = resolve_output(out, is_folder=is_folder, force=options.force)
    output.require_outside(data.path)
    note_given(data.path, to.path, *used, *replaced)
    output.require_free()
    if obstacles := [obstacle for recoding in recodings if (obstacle := recoding.obstacle())]:
        log.add(*obstacles)
        return
    home = data.path if data.is_dir() else data.parent.path
    if data.is_dir():
        _refuse_unread_files(data, fields, recodings, log)
    files = _folder_files(data, home, replaced, recodings) if is_folder else {"": replaced[data.path]}
    account = [fact for recoding in recodings for fact in recoding.account()]
    if options.dry_run:
        log.add(*account)
        log.check(f"every id of {listing(recoding.field.name for recoding in recodings)}")
        log.skip("copy", f"the check of {out}", "--dry-run wrote nothing", matters=False)
        return

    def check_copy(copy: str, second: Log) -> None:
        second.add(*account)
        _check_copy(copy, home if is_folder else None, recodings, second)

    write_checked(output, files, check_copy, options, log)


def _recodings(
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


def _refuse_unread_files(
    data: Source, fields: Sequence[Field], recodings: Sequence[Recoding], log: Log
) -> None:
    """A file that gave no field is copied only if it is seen to hold no ids."""
    known = {shard.path for field in fields for shard in field.shards}
    known |= {f"{path[:-4]}.idx" for path in known if path.endswith(".bin")}
    known |= {each.path for recoding in recodings for each in (recoding.present, recoding.wanted)}
    known = set(map(os.path.normpath, known))
    unread = [file for file in _carried(data) if os.path.normpath(file.path) not in known]
    if paths := [file.path for file in unread if holds_unknown_data(file)]:
        raise CannotCheck(
            f"{listing(paths)} may hold ids that reindex cannot change, and would keep them beside the new "
            "vocabulary; move each out of the folder, and encode it again from its text"
        )
    for child in data.children():
        if child.is_dir() and child.name.startswith("."):
            log.skip("copy", child.path, "a hidden folder is not copied", matters=False)


def _carried(folder: Source) -> list[Source]:
    """The log is left out: it gives the sizes of the dictionaries that are no longer used."""
    files = (file for child in folder.children() for file in files_below(child))
    return [file for file in files if file.name != "preprocess.log"]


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


def _recoded(recodings: Sequence[Recoding]) -> dict[str, File]:
    columns: dict[str, dict[str, Recoding]] = {}
    for recoding in recodings:
        if recoding.field.vocabulary_path and recoding.wanted.format != "fairseq":
            raise CannotCheck(f"a data-bin needs a fairseq dictionary, and {recoding.wanted.path} is none")
        for shard in recoding.field.shards:
            columns.setdefault(shard.path, {})[shard.column] = recoding
    return {
        path: file
        for source, own in columns.items()
        for path, file in recoded_files(Source(source), own).items()
    }


def _folder_files(
    data: Source, home: str, replaced: dict[str, File], recodings: Sequence[Recoding]
) -> dict[str, File]:
    carried = _carried(data) if data.is_dir() else []
    files = {file.path: carried_file(file) for file in carried} | replaced
    files = {os.path.relpath(path, home): file for path, file in files.items()}
    fresh: dict[str, Source] = {}
    for recoding in recodings:
        for stale in _vocabulary_files(recoding.present):
            files.pop(os.path.relpath(stale.path, home), None)
        fresh |= _beside(recoding, home)
    return files | {name: copied_file(source) for name, source in fresh.items()}


def _beside(recoding: Recoding, home: str) -> Iterator[tuple[str, Source]]:
    """The wanted vocabulary takes the present one's name, under which the training code looks for it."""
    field, present, wanted = recoding.field, recoding.present, recoding.wanted
    sources = _vocabulary_files(wanted)
    name = os.path.relpath(field.vocabulary_path or present.path, home)
    is_inside = not name.startswith(os.pardir) and (field.vocabulary_path or present.format == wanted.format)
    if field.shards[0].path.endswith(".bin") and wanted.format == "fairseq" and not field.vocabulary_path:
        name, is_inside = "dict.txt" if field.name == "tokens" else f"dict.{field.name}.txt", True
    if len(sources) == 1 and is_inside:
        yield name, sources[0]
    else:
        yield from ((source.name, source) for source in sources)


def _vocabulary_files(vocabulary: Vocabulary) -> list[Source]:
    """None for one that a checkpoint holds."""
    source = Source(vocabulary.path)
    if vocabulary.name == "tokenizer" and source.name in MAIN_FILES:
        return [file for name in (*MAIN_FILES, *SIDE_FILES) if (file := source.parent.child(name)).is_file()]
    return [] if is_torch_file(source) else [source]


def _check_copy(path: str, home: str | None, recodings: Sequence[Recoding], log: Log) -> None:
    """Read through the same readers, each id must occur as often as the tokens that were given it."""
    # What the readers pass over has been said of the original.
    reading = Log()
    fields = find_fields(Source(path), reading)
    log.add(*reading.facts)
    shards = {(os.path.normpath(s.path), s.column): s for field in fields for s in field.shards}
    for recoding in recodings:
        field, wanted = recoding.field, recoding.wanted
        places = [
            (os.path.join(path, os.path.relpath(s.path, home)) if home else path, s.column)
            for s in field.shards
        ]
        copy = replace(field, shards=tuple(shards[place] for place in places if place in shards))
        counts = count_ids(copy, wanted.size)
        if (counts != recoding.expected_counts()).any():
            log.add(broken(path, f"did not read back with the ids that were written for {field.name}").fact)
        log.check(f"all {int(counts.sum()):,} ids of {field.name} against {wanted.path}")
