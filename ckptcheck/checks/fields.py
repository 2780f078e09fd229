"""Give each field of encoded data its limit, scan it, and apply the rules about data."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ckptcheck.files.locate import existing, nearest
from ckptcheck.frameworks.embedding_names import WORD_ROLES
from ckptcheck.frameworks.general import Framework
from ckptcheck.records.dataset import Field, Limit, Scan, VocabOptions
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.findings import Log, Table
from ckptcheck.records.vocabulary import Pairing, Vocabulary
from ckptcheck.records.wording import command, count, listing
from ckptcheck.rules.data_origin import foreign_data, unknown_share
from ckptcheck.rules.id_range import ids_out_of_range
from ckptcheck.rules.lengths import too_long
from ckptcheck.rules.pairing import roles_in
from ckptcheck.vocabularies import read_vocabularies


class _Bound(NamedTuple):
    limit: Limit
    vocabulary: Vocabulary | None = None
    role: str = ""


def check_fields(
    fields: Sequence[Field],
    vocabularies: Sequence[Vocabulary],
    pairings: Sequence[Pairing],
    framework: Framework | None,
    options: VocabOptions,
    log: Log,
) -> int:
    """Returns the number of fields that could be checked."""
    for name in options.fields.keys() - {alias for field in fields for alias in _aliases(field)}:
        known = listing((field.name for field in fields), 8) or "none"
        raise CannotCheck(f"--field names '{name}', which is not in the data; its fields are {known}")
    rows: list[tuple[str, ...]] = []
    checked = []
    for field in fields:
        given = next((options.fields[alias] for alias in _aliases(field) if alias in options.fields), None)
        bound = _given(given, framework) if given else _usual(field, vocabularies, pairings, framework)
        if bound is None:
            log.skip(f"the ids of {field.name}", f"pass {command('--field', f'{field.name}=LIMIT')}")
        elif bound.vocabulary and bound.vocabulary.refused:
            log.take(bound.vocabulary.remarks)
            log.skip(f"the ids of {field.name}", f"{bound.vocabulary.path} must be mended first")
        elif scan := _check_field(field, bound, framework, log):
            rows += _rows(field, bound, scan)
            checked.append(scan.total)
    if checked:
        log.tables.append(
            Table("data", ("field", "split", "sequences", "ids", "unknown", "largest id"), tuple(rows))
        )
        log.check(f"all {sum(checked):,} ids of {count(len(checked), 'field')} against their limits")
    return len(checked)


def _aliases(field: Field) -> list[str]:
    return [
        field.name,
        *(alias for shard in field.shards for alias in (shard.path, os.path.basename(shard.path))),
    ]


def _check_field(field: Field, bound: _Bound, framework: Framework | None, log: Log) -> Scan | None:
    from ckptcheck.datasets.scan import scan

    limit, vocabulary, role = bound
    is_suspect = vocabulary is not None and field.encoded_size not in (None, vocabulary.size)
    try:
        found = scan(field, limit.rows, count_all=is_suspect)
    except Fault as fault:
        log.add(fault.finding)
        return None
    log.add(*ids_out_of_range(field, limit, found))
    if vocabulary:
        log.add(*foreign_data(field, vocabulary, found))
    if framework and (positions := framework.position_limit(role)):
        log.add(*too_long(field, positions))
        log.check("sequence lengths against the model's positions")
    return found


def _given(text: str, framework: Framework | None) -> _Bound:
    tensors = framework.checkpoint.tensors if framework else {}
    if text.isascii() and text.isdigit() and len(text) < 19:
        return _Bound(Limit(int(text), "the limit given"))
    if framework and text in tensors and tensors[text].shape:
        role = next((e.role for e in framework.embeddings() if text in e.axes), "")
        return _Bound(Limit(tensors[text].shape[0], text), role=role)
    if not os.path.exists(text) and (meant := nearest(text, tensors)):
        raise CannotCheck(f"'{text}' is neither a file nor a tensor of the checkpoint; write {meant}")
    found = read_vocabularies(existing(text))
    if len(found) > 1:
        raise CannotCheck(f"{text} holds {len(found)} vocabularies; give --field one file, or a number")
    return _Bound(Limit(found[0].size, text), found[0])


def _usual(
    field: Field, vocabularies: Sequence[Vocabulary], pairings: Sequence[Pairing], framework: Framework | None
) -> _Bound | None:
    """By the format's own convention, or else by name. A vocabulary goes before an embedding."""
    roles = roles_in(field.name) - set(WORD_ROLES)
    own = [v for v in vocabularies if v.path == field.vocabulary_path]
    named = own or [v for v in vocabularies if roles and roles == roles_in(v.name) - set(WORD_ROLES)]
    if not named and not roles and len(vocabularies) == 1 and not roles_in(vocabularies[0].name):
        named = list(vocabularies)
    if len(named) == 1:
        pairing = next(
            (p for p in pairings if p.new.path == named[0].path and p.new.name == named[0].name), None
        )
        rows = pairing.new.size if pairing else named[0].size
        return _Bound(Limit(rows, named[0].path), named[0], pairing.embedding.role if pairing else "")
    tables = [e for e in framework.embeddings() if e.role in roles] if framework else []
    if len(tables) == 1:
        return _Bound(Limit(tables[0].rows, next(iter(tables[0].axes))), role=tables[0].role)
    return None


def _rows(field: Field, bound: _Bound, scan: Scan) -> Iterator[tuple[str, ...]]:
    for number, split in enumerate(dict.fromkeys(shard.split for shard in field.shards)):
        shards = [shard for shard in field.shards if shard.split == split]
        sequences = sum(len(shard.lengths()) for shard in shards if shard.lengths)
        share = unknown_share(bound.vocabulary, scan, split) if bound.vocabulary else None
        yield (
            field.name,
            split or "-",
            f"{sequences:,}" if sequences else "-",
            f"{sum(shard.total for shard in shards):,}",
            "-" if share is None else f"{share:.1%}",
            "" if number or scan.largest is None else f"{scan.largest} (limit {bound.limit.rows - 1})",
        )
