"""Do these vocabularies, encoded data sets and embeddings agree?"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from ckptcheck.commands.answer import answer
from ckptcheck.commands.fields import check_fields
from ckptcheck.commands.vocab_inputs import Inputs, read_inputs
from ckptcheck.files.locate import locate
from ckptcheck.formats.vocabularies import read_vocabularies
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Table
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count, listing
from ckptcheck.reports.report import Report
from ckptcheck.rules.field_limits import Limits
from ckptcheck.rules.special_tokens import pad_is_end


def vocab(paths: Sequence[str], options: VocabOptions) -> Report:
    return answer(lambda log: _check(paths, options, log))


def _check(paths: Sequence[str], options: VocabOptions, log: Log) -> None:
    sources = [locate(path) for path in dict.fromkeys(paths)]
    # A source's path holds nothing secret, where a URL as typed may.
    paths = [source.path for source in sources]
    inputs = read_inputs(sources, options, log)
    vocabularies, fields, _ = inputs
    if vocabularies:
        log.tables.append(_table(vocabularies))
        log.check(f"the form of {count(len(vocabularies), 'vocabulary', 'vocabularies')}")
    for vocabulary in vocabularies:
        log.take([*vocabulary.remarks, *pad_is_end(vocabulary)])
    if options.checkpoint is None:
        is_compared = bool(vocabularies) and _compare(inputs, options.old_vocab, log)
        log.skip("embedding rows" if is_compared else "embedding rows and token order", "pass --checkpoint")
        limits = Limits(vocabularies, (), None, ())
    else:
        limits = _against(options.checkpoint, inputs, paths[0], options, log)
    paired = check_fields(fields, limits, options, log)
    # An adapter is judged through its base, which is not the file to repair.
    if log.has_errors and limits.framework and limits.framework.checkpoint.path == options.checkpoint:
        from ckptcheck.fixes import offers
        from ckptcheck.records.options import DiffOptions

        comparison = DiffOptions(options.key, options.old_vocab)
        found = offers.for_vocabularies(log.findings, limits.framework, limits.pairings, comparison)
        log.findings[:] = offers.for_data(found, limits.framework, paths, options)
    if (limits.framework or fields or not vocabularies) and not (limits.pairings or paired or log.has_errors):
        raise CannotCheck(f"nothing in {listing(paths)} could be paired with an embedding or a vocabulary")


def _against(given: str | Checkpoint, inputs: Inputs, path: str, options: VocabOptions, log: Log) -> Limits:
    """Check the vocabularies against the checkpoint, and return what it offers the fields."""
    from ckptcheck.commands.embeddings import check_special_ids, check_vocabularies, own_vocabularies
    from ckptcheck.commands.opening import open_checkpoint
    from ckptcheck.frameworks import framework_of
    from ckptcheck.records.target import Target
    from ckptcheck.rules.matching import Match

    vocabularies, fields, _ = inputs
    checkpoint = open_checkpoint(given, options.key, log)
    if "adapter_config" in checkpoint.companions:
        from ckptcheck.commands.adapters import for_vocabularies

        checkpoint = for_vocabularies(checkpoint, vocabularies, log)
    framework = framework_of(checkpoint)
    target = Target(path, "vocabulary", vocabularies=tuple(vocabularies))
    pairings = check_vocabularies(framework, target, Match(checkpoint.tensors, {}), options.old_vocab, log)
    is_open = any(field.vocabulary_path is None for field in fields)
    own = own_vocabularies(framework, options.old_vocab) if is_open else []
    check_special_ids([] if pairings else own, framework, log)
    return Limits(vocabularies, pairings, framework, framework.embeddings(), own)


def _compare(inputs: Inputs, old_vocab: str | None, log: Log) -> bool:
    from ckptcheck.rules.side_by_side import counterparts, side_by_side

    if old_vocab is None:
        pairs = [pair for old, new in pairwise(inputs.apart) for pair in counterparts(old, new)]
    else:
        old, new = read_vocabularies(locate(old_vocab)), inputs.vocabularies
        pairs = [(old[0], new[0])] if len(old) == len(new) == 1 else list(counterparts(old, new))
        if not pairs:
            log.skip(f"--old-vocab {old_vocab}", "no PATH holds a vocabulary of the same name")
    for first, second in pairs:
        table, findings = side_by_side(first, second, is_trained=old_vocab is not None)
        log.tables.append(table)
        log.add(*findings)
        log.check(f"the tokens of {second.path} against {first.path}")
    return bool(pairs)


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
