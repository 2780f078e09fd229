"""Numbers that load without complaint and then spoil a run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ckptcheck.frameworks import buffer_names
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Severity
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.values import Summary
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count, evidence, listing

MAX_LISTED_ROWS = 100


def not_finite(
    checkpoint: Checkpoint, summaries: Mapping[str, Summary], severity: Severity = "error"
) -> Iterator[Finding]:
    odd = [name for name, summary in summaries.items() if not summary.is_finite]
    names = [name for name in odd if not is_deliberate(checkpoint, name, summaries[name])]
    if not names:
        return
    nans = sum(summaries[name].nans for name in names)
    infinities = sum(summaries[name].plus_infinities + summaries[name].minus_infinities for name in names)
    kinds = " or ".join(kind for kind, number in (("NaN", nans), ("infinity", infinities)) if number)
    yield Finding(
        "bad-values",
        severity,
        f"{checkpoint.path} has {kinds} in {count(len(names), 'tensor')}",
        checkpoint.path,
        keys=tuple(names),
        data={"nan": nans, "infinite": infinities},
        evidence=evidence(names, lambda name: _tally(summaries[name], checkpoint.tensors[name].elements)),
        effect="they load without an error, and spread to every output that they touch",
        fixes=(Fix("Go back to a checkpoint from before the run diverged or the cast overflowed"),),
    )


def is_deliberate(checkpoint: Checkpoint, name: str, summary: Summary) -> bool:
    if buffer_names.UNREAD.search(name):
        return True
    if summary.nans:
        return False
    if buffer_names.EXTREME.search(name):
        return True
    # Whatever its name, a table of nothing but zero and minus infinity is a mask.
    is_table = len(checkpoint.tensors[name].shape) > 1 and not name.endswith("weight")
    is_mask = bool(buffer_names.MASK.search(name)) or (is_table and not summary.largest)
    return is_mask and not summary.plus_infinities


def overflow(
    checkpoint: Checkpoint, target: str, dtype: str, summaries: Mapping[str, Summary]
) -> Iterator[Finding]:
    """`summaries` are those of the tensors whose largest value that dtype cannot hold."""
    names = [name for name in summaries if not buffer_names.MASK.search(name)]
    names = [name for name in names if not buffer_names.UNREAD.search(name)]
    if names:
        yield Finding(
            "bad-values",
            "error",
            f"the checkpoint has values too large for {dtype}, which {target} has, "
            f"in {count(len(names), 'tensor')}",
            checkpoint.path,
            keys=tuple(names),
            data={"dtype": dtype, "max": max(summaries[name].largest for name in names)},
            evidence=evidence(names, lambda name: f"up to {summaries[name].largest:.6g} in size"),
            effect="loading would cast them without an error, and lose them",
            fixes=(Fix("Build the model in bfloat16 or float32"),),
        )


def rows_in_use(rows: Sequence[int], total: int, vocabulary: Vocabulary | None, pad: int | None) -> list[int]:
    """Of the rows that are all zeros, those that belong to a token that text can hold."""
    if vocabulary is not None:
        tokens, pad = vocabulary.tokens, vocabulary.specials.get("pad", pad)
        used = [row for row in rows if row in tokens and tokens[row] not in vocabulary.fillers]
    else:
        # Rows at the end may only round the size up.
        used = [row for place, row in enumerate(rows) if total - row > len(rows) - place]
    # A lone one is taken for `padding_idx`, which no file records.
    return [] if pad is None and len(used) == 1 else [row for row in used if row != pad]


def zero_rows(
    checkpoint: Checkpoint, names: Sequence[str], rows: Sequence[int], vocabulary: Vocabulary | None
) -> Finding:
    shown = [repr(vocabulary.tokens[row]) if vocabulary else str(row) for row in rows]
    owner = f"{count(len(rows), 'token')} of {vocabulary.path}" if vocabulary else count(len(rows), "id")
    return Finding(
        "bad-values",
        "warning",
        f"{checkpoint.path} has rows of zeros for {owner}: {listing(shown, 5)}",
        checkpoint.path,
        keys=tuple(names),
        data={"count": len(rows), "rows": list(rows[:MAX_LISTED_ROWS])},
        evidence=evidence(names, lambda _: count(len(rows), "row")),
        effect="the model cannot tell these tokens apart until their rows are trained",
        fixes=(Fix("Set them to the mean of the other rows, and leave the embedding trainable"),),
    )


def _tally(summary: Summary, elements: int) -> str:
    kinds = {"NaN": summary.nans, "inf": summary.plus_infinities, "-inf": summary.minus_infinities}
    return f"{listing(f'{number} {kind}' for kind, number in kinds.items() if number)} of {elements}"
