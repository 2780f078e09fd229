"""Do these vocabularies, encoded data sets and embeddings agree?"""

from __future__ import annotations

from collections.abc import Sequence

from ckptcheck import vocabularies as readers
from ckptcheck.checks.answer import answer
from ckptcheck.checks.embeddings import check_vocabularies
from ckptcheck.checks.fields import check_fields
from ckptcheck.checks.opening import open_checkpoint
from ckptcheck.datasets import find_fields
from ckptcheck.files.locate import existing
from ckptcheck.frameworks import framework_of
from ckptcheck.records.dataset import Field, VocabOptions
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Log, Table
from ckptcheck.records.source import Source
from ckptcheck.records.target import Target
from ckptcheck.records.vocabulary import Pairing, Vocabulary
from ckptcheck.records.wording import count
from ckptcheck.reports.report import Report
from ckptcheck.rules.matching import Match


def vocab(paths: Sequence[str], options: VocabOptions) -> Report:
    return answer(lambda log: _check(paths, options, log))


def _check(paths: Sequence[str], options: VocabOptions, log: Log) -> None:
    vocabularies, fields = _read([existing(path) for path in paths], log)
    if vocabularies:
        log.tables.append(_table(vocabularies))
        log.check(f"the form of {count(len(vocabularies), 'vocabulary', 'vocabularies')}")
    for vocabulary in vocabularies:
        log.take(vocabulary.remarks)
    framework = None
    pairings: list[Pairing] = []
    if options.checkpoint is not None:
        checkpoint = open_checkpoint(options.checkpoint, options.key, log)
        framework = framework_of(checkpoint)
        target = Target(paths[0], "vocabulary", vocabularies=tuple(vocabularies))
        pairings = check_vocabularies(
            framework, target, Match(checkpoint.tensors, {}), options.old_vocab, log
        )
    else:
        log.skip("embedding rows and token order", "pass --checkpoint")
    paired = check_fields(fields, vocabularies, pairings, framework, options, log)
    if (framework or not vocabularies) and not pairings and not paired and not log.has_errors:
        raise CannotCheck("nothing could be paired with an embedding or a vocabulary")


def _read(sources: Sequence[Source], log: Log) -> tuple[list[Vocabulary], list[Field]]:
    vocabularies: dict[tuple[str, str], Vocabulary] = {}
    fields: list[Field] = []
    for source in sources:
        remarks = len(log.findings) + len(log.skipped)
        data = find_fields(source, log)
        is_data = bool(data) or len(log.findings) + len(log.skipped) > remarks
        if source.is_dir():
            found = readers.find_in_folder(source)
        elif is_data:
            own = (Source(field.vocabulary_path) for field in data if field.vocabulary_path)
            found = [vocabulary for file in own for vocabulary in readers.read_file(file)]
        else:
            found = readers.read_file(source)
        if not found and not is_data:
            raise CannotCheck(
                f"{source} holds no vocabulary or encoded data in a format that ckptcheck reads"
            )
        vocabularies |= {(vocabulary.path, vocabulary.name): vocabulary for vocabulary in found}
        fields += data
    return list(vocabularies.values()), fields


def _table(vocabularies: Sequence[Vocabulary]) -> Table:
    paths = [vocabulary.path for vocabulary in vocabularies]
    rows = tuple(
        (
            v.path if paths.count(v.path) == 1 else f"{v.path} ({v.name})",
            v.format,
            "?" if v.refused else str(v.size),
        )
        for v in vocabularies
    )
    return Table("vocabularies", ("file", "format", "rows"), rows)
