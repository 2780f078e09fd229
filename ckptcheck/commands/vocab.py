"""Do these vocabularies, encoded data sets and embeddings agree?"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Protocol

from ckptcheck.commands.answer import answer
from ckptcheck.commands.chats import find_raw_text
from ckptcheck.commands.fields import check_fields
from ckptcheck.commands.label_files import find_labels
from ckptcheck.commands.vocab_inputs import VocabInputs, log_unread_text, read_inputs
from ckptcheck.compare.data.limits import FieldLimits
from ckptcheck.compare.special_ids import pad_is_end, special_id_differences
from ckptcheck.conventions.class_head import ClassHead
from ckptcheck.files.locate import locate
from ckptcheck.formats.vocabularies import read_vocabularies
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.dataset import Limit
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions, VocabOptions
from ckptcheck.records.source import Source
from ckptcheck.records.wording import command, count, listing
from ckptcheck.reports.report import Report
from ckptcheck.reports.vocabulary_tables import changes_table, vocabulary_table

if TYPE_CHECKING:
    from ckptcheck.compare.comparison import Comparison


class UnencodedData(Protocol):
    """Data that holds no encoded fields, such as raw text. `read_inputs` never sees it."""

    @property
    def sources(self) -> Sequence[Source]:
        """Those of the PATHs that it accounts for."""

    def check(self, limits: FieldLimits, options: VocabOptions, log: Log) -> int:
        """Returns how many things it compared, and settles each of its files in the log."""


# One for each kind of such data. Each is offered the PATHs that those before it have left.
_FINDERS: tuple[Callable[[Sequence[Source], VocabOptions, Log], UnencodedData | None], ...] = (find_raw_text,)


def vocab(paths: Sequence[str], options: VocabOptions) -> Report:
    def check(log: Log) -> None:
        comparison = check_vocab(paths, options, log)
        # An adapter is judged through its base, which is not the file to repair.
        if log.has_errors and comparison and comparison.match.checkpoint.path == options.checkpoint:
            from ckptcheck.commands.offers import offers_for_vocab

            log.facts = offers_for_vocab(replace(comparison, differences=log.facts), paths, options)

    return answer(check)


def check_vocab(paths: Sequence[str], options: VocabOptions, log: Log) -> Comparison | None:
    """Returns the comparison with the checkpoint, where one is given."""
    sources = [locate(path) for path in dict.fromkeys(paths)]
    # A source's path holds nothing secret, where a URL as typed may.
    paths = [source.path for source in sources]
    labels = find_labels(sources, options, log)
    unencoded, sources = _set_aside([s for s in sources if not labels.exhausts(s)], options, log)
    inputs = read_inputs([source for source in sources if source not in labels.sources], options, log)
    inputs.fields.extend(labels.fields)
    vocabularies, fields, _ = inputs
    log_unread_text(sources, fields, log)
    if vocabularies:
        log.tables.append(vocabulary_table(vocabularies))
        log.check(f"the form of {count(len(vocabularies), 'vocabulary', 'vocabularies')}")
    for vocabulary in vocabularies:
        log.take([*vocabulary.remarks, *pad_is_end(vocabulary)])
        # With chats, the rendered rows show more.
        if vocabulary.name == "tokenizer" and not unencoded:
            from ckptcheck.commands.chats.markers import check_markers

            check_markers(vocabulary, log)
    if options.checkpoint is None:
        is_compared = bool(vocabularies) and _compare(inputs, options.old_vocab, log)
        log.skip(
            "embedding-rows",
            "embedding rows" if is_compared else "embedding rows and token order",
            "pass --checkpoint",
            matters=False,
        )
        comparison, limits = None, FieldLimits(vocabularies, (), None, ())
    else:
        comparison, limits = _against(options.checkpoint, inputs, paths[0], options, log, bool(unencoded))
    if labels.classes and limits.class_head() is None:
        limits = limits._replace(
            counted=ClassHead(Limit(labels.classes.size, labels.classes.path), labels.classes)
        )
    paired = check_fields(fields, limits, options, log)
    paired += sum(data.check(limits, options, log) for data in unencoded)
    if options.show and not unencoded:
        from ckptcheck.commands.chats.showing import show_encoded

        show_encoded(fields, limits, options, log)
    if (limits.conventions or fields or not vocabularies) and not (
        limits.pairings or paired or log.has_errors
    ):
        if labels.fields and not limits.conventions:
            raise CannotCheck(
                f"nothing in {listing(paths)} could be paired with a number of classes; pass the model as "
                f"--checkpoint, or {command('--field', f'{labels.fields[0].name}=NUMBER')}"
            )
        raise CannotCheck(f"nothing in {listing(paths)} could be paired with an embedding or a vocabulary")
    return comparison


def _set_aside(
    sources: list[Source], options: VocabOptions, log: Log
) -> tuple[list[UnencodedData], list[Source]]:
    """The data that is not yet encoded, and the sources that are left."""
    found = []
    for find in _FINDERS:
        if data := find(sources, options, log):
            found.append(data)
            sources = [source for source in sources if source not in data.sources]
    return found, sources


def _against(
    given: str | Checkpoint, inputs: VocabInputs, path: str, options: VocabOptions, log: Log, wants_own: bool
) -> tuple[Comparison, FieldLimits]:
    """Check the vocabularies against the checkpoint, and return what it offers the fields."""
    from ckptcheck.commands.comparing import check_fit
    from ckptcheck.commands.opening import open_checkpoint
    from ckptcheck.commands.vocabularies import own_vocabularies, stop_ids
    from ckptcheck.records.model import Model

    vocabularies, fields, _ = inputs
    checkpoint = open_checkpoint(given, options.key, log)
    if "adapter_config" in checkpoint.companions:
        from ckptcheck.commands.adapters import for_vocabularies

        checkpoint = for_vocabularies(checkpoint, vocabularies, log)
    model = Model(path, vocabularies=tuple(vocabularies))
    comparison = check_fit(checkpoint, model, DiffOptions(old_vocab=options.old_vocab), log)
    log.add(*comparison.differences)
    conventions, pairings = comparison.match.conventions, comparison.pairings
    is_open = wants_own or any(field.vocabulary_path is None for field in fields)
    own = own_vocabularies(conventions, options.old_vocab) if is_open else []
    for pairing in () if pairings else own:
        log.add(*special_id_differences(pairing, conventions, stop_ids(checkpoint)))
    return comparison, FieldLimits(vocabularies, pairings, conventions, conventions.embeddings(), own)


def _compare(inputs: VocabInputs, old_vocab: str | None, log: Log) -> bool:
    from ckptcheck.compare.side_by_side import counterparts, version_differences
    from ckptcheck.compare.vocabularies import changes_between

    if old_vocab is None:
        pairs = [pair for old, new in pairwise(inputs.apart) for pair in counterparts(old, new)]
    else:
        old, new = read_vocabularies(locate(old_vocab)), inputs.vocabularies
        pairs = [(old[0], new[0])] if len(old) == len(new) == 1 else list(counterparts(old, new))
        if not pairs:
            log.skip("option", f"--old-vocab {old_vocab}", "no PATH holds a vocabulary of the same name")
    in_use = {field.vocabulary_path for field in inputs.fields}
    for first, second in pairs:
        changes = changes_between(first, second)
        log.tables.append(changes_table(first, second, changes))
        differences = version_differences(first, second, changes, is_trained=old_vocab is not None)
        # Two data sets may each keep their own.
        is_apart = old_vocab is None and {first.path, second.path} <= in_use
        log.add(*(replace(fact, severity="note") if is_apart else fact for fact in differences))
        log.check(f"the tokens of {second.path} against {first.path}")
    return bool(pairs)
