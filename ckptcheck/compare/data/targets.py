"""What the labels of a language model would teach it: to pad, never to stop, or the wrong token."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from ckptcheck.compare.data.facts import EndNotTrained, PaddingTrained, StartDoubled, UnevenLabels
from ckptcheck.conventions.general import Conventions
from ckptcheck.formats.datasets.field_names import name_words
from ckptcheck.records.dataset import Bound, Field, Markers, Scanned, Tally
from ckptcheck.records.facts import Fact
from ckptcheck.records.roles import WORD_ROLES


def with_markers(
    field: Field, bound: Bound, conventions: Conventions | None, stop_ids: Collection[object]
) -> Bound:
    """For `input_ids` and `labels`, which transformers takes as they are. Other code has its own ways."""
    words = name_words(field.name)
    is_text = bound.embedding.role in WORD_ROLES if bound.embedding else not bound.is_classes
    if field.layout != "sequences" or field.encode or words not in (["input"], ["labels"]):
        return bound
    is_labels = words == ["labels"]
    follows = bool(conventions and conventions.labels_follow_inputs)
    if not is_text:
        return bound._replace(markers=Markers(is_labels, follows)) if follows else bound
    if conventions and bound.positions is None:
        bound = bound._replace(positions=conventions.trained_length())
    ids = _special_ids(bound, conventions)
    if not ids and not follows:
        return bound
    start, pad = ids.get("bos", ids.get("cls")), ids.get("pad")
    ends = _end_ids(ids, conventions, stop_ids)
    # A start token that also pads or ends a text may well come twice.
    is_start_shared = start == pad or start in ends
    has_one_purpose = list(ids.values()).count(pad or 0) == 1
    markers = Markers(
        is_labels,
        follows,
        start=None if is_start_shared else start,
        ends=tuple(sorted(ends)) if conventions and conventions.generates else (),
        pad=pad if pad is not None and pad >= 0 else None,
        only_pads=has_one_purpose and pad not in ends,
    )
    return bound._replace(markers=markers)


def _special_ids(bound: Bound, conventions: Conventions | None) -> dict[str, int]:
    """By their purpose. A tokenizer's own outrank those that the checkpoint states."""
    ids = dict(conventions.special_ids()) if conventions else {}
    if bound.vocabulary and bound.vocabulary.allows_padding:
        ids |= bound.vocabulary.specials
    return ids


def _end_ids(
    ids: Mapping[str, int], conventions: Conventions | None, stop_ids: Collection[object]
) -> set[int]:
    """A config states one such id, or a list of them."""
    stated = conventions.checkpoint.settings.get("eos_token_id") if conventions else None
    stops = [ids.get("eos"), *stop_ids, *(stated if isinstance(stated, list) else [stated])]
    return {end for end in stops if type(end) is int and end >= 0}


def target_faults(every: Sequence[Scanned]) -> Iterator[Fact]:
    marked = [(scanned, scanned.bound.markers) for scanned in every if scanned.bound.markers]
    inputs = next((scanned for scanned, markers in marked if not markers.is_labels), None)
    for scanned, markers in marked:
        if markers.is_labels:
            yield from _of_labels(scanned, markers, inputs)
        elif (doubled := scanned.whole.marked("doubled")).count and markers.start is not None:
            name, rows = scanned.field.name, scanned.whole.rows
            yield StartDoubled(doubled.places[0].path, name, doubled, rows, markers.start, severity="warning")


def _of_labels(labels: Scanned, markers: Markers, inputs: Scanned | None) -> Iterator[Fact]:
    scan, name, path = labels.whole, labels.field.name, labels.field.shards[0].path
    if (uneven := scan.marked("uneven")).count:
        # Labels that are out of step say nothing of ends or padding.
        yield UnevenLabels(uneven.places[0].path, name, uneven, scan.rows)
        return
    if scan.marked("pad-run").count and markers.pad is not None:
        padded = scan.marked("padded")
        yield PaddingTrained(padded.places[0].path, name, padded, scan.rows, markers.pad, severity="warning")
    is_counted = "end" in scan.marks and scan.total > scan.ignored
    if is_counted and not scan.marked("end").count and not scan.bad.count:
        masked = inputs.whole.marked("end").count if inputs else 0
        if scan.all_ignored.count and not masked:
            return  # Rows that were cut before their answer are the cause of both.
        # Plain text is often cut anywhere. An answer to a prompt is meant to end.
        is_sure = masked or scan.marked("prompted").count == scan.rows
        yield EndNotTrained(
            path,
            name,
            Tally(masked),
            scan.rows,
            markers.ends,
            markers.pad in markers.ends,
            severity="warning" if is_sure else "note",
        )
