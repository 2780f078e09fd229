"""Write a copy of encoded data that uses an existing vocabulary."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from ckptcheck.commands.reindex.layout import folder_files, refuse_unread_files, replaced_files
from ckptcheck.commands.reindex.pairing import choose_recodings
from ckptcheck.commands.writing import write_checked, writing_answer
from ckptcheck.files.locate import existing
from ckptcheck.files.output import resolve_output
from ckptcheck.fixes.recoding import Recoding, count_ids
from ckptcheck.formats import vocabularies
from ckptcheck.formats.datasets import find_fields
from ckptcheck.records.errors import CannotCheck, broken
from ckptcheck.records.inputs import note_given
from ckptcheck.records.log import Log
from ckptcheck.records.options import ReindexOptions
from ckptcheck.records.source import Source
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
    recodings = choose_recodings(data, fields, vocabularies.read_vocabularies(to), options, log)
    used = {each.path: each for recoding in recodings for each in (recoding.present, recoding.wanted)}
    for vocabulary in used.values():
        log.take(vocabulary.remarks)
    if any(vocabulary.refused for vocabulary in used.values()):
        return
    replaced = replaced_files(recodings)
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
        refuse_unread_files(data, fields, recodings, log)
    files = folder_files(data, home, replaced, recodings) if is_folder else {"": replaced[data.path]}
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
