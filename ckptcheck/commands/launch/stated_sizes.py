"""The vocabularies that a job names, against the sizes that its own settings give the model."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ckptcheck.commands.launch.reporter import LaunchReporter
from ckptcheck.config.options import Option, plain
from ckptcheck.formats.vocabularies import read_vocabularies
from ckptcheck.jobs.common_flags import DATA_PRODUCERS
from ckptcheck.jobs.input_facts import StatedSizeDiffers
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.roles import roles_in
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.shell.disk import shown

# A script may add this many of its own: padding, a blank, a start and an end.
MAX_SPECIALS = 4
MAX_PADDING = 1024

_SIZE = re.compile(
    r"((src|tgt|trg|source|target|text|enc|dec|encoder|decoder)_)?(vocab(ulary)?_(size|len)|n_?vocab)"
    r"|num_embeddings|output_neurons"
)
# The arguments that give an output layer its rows.
_OUTPUT = re.compile(r"output_neurons|n_neurons|out_features|output_(dim|size)|odim")


def check_stated_sizes(job: Job, present: Sequence[RequiredPath], reporter: LaunchReporter) -> None:
    """For a model that the job builds afresh. A restored one has tensors to compare."""
    sizes = list(_numbers(job, _SIZE))
    if not sizes or job.trainer.model_from == "folder" or re.search(DATA_PRODUCERS, job.program):
        return
    needs = [need for need in present if need.role == "vocab"]
    named = [(need, vocabulary) for need in needs if (vocabulary := _read(need))]
    for need, vocabulary in named:
        own = [size for size in sizes if roles_in(size.flag) == roles_in(need.flag)]
        meant = sizes if len(named) == 1 and not roles_in(need.flag) else own
        # Each of several settings may be another table's, and each vocabulary another setting's.
        rivals = [other for its, other in named if roles_in(its.flag) == roles_in(need.flag)]
        fitting = [size for size in meant if any(_fits(job, size, rival) for rival in rivals)]
        if any(size.value == vocabulary.size for size in fitting):
            stated = next(size for size in fitting if size.value == vocabulary.size)
            reporter.log.check(f"{stated.flag} against the tokens of {vocabulary.path}")
        elif not fitting and len({size.value for size in meant}) == 1:
            stated = meant[0]
            fact = StatedSizeDiffers(
                vocabulary.path, stated.flag, stated.value, vocabulary.size, severity="warning"
            )
            reporter.report(job, need._replace(word=stated.word), [fact])


def _numbers(job: Job, names: re.Pattern[str]) -> Iterator[Option]:
    """The shallowest first, as the others often refer to it."""
    for option in sorted(job.options.given.values(), key=lambda option: option.flag.count(".")):
        is_named = names.fullmatch(plain(option.flag).rpartition(".")[2])
        if is_named and type(option.value) is int and option.value > 1:
            yield option


def _read(need: RequiredPath) -> Vocabulary | None:
    try:
        found = read_vocabularies(Source(shown(need.found.path)))
    except (Fault, CannotCheck, OSError):
        # The check of the file itself says why.
        return None
    return found[0] if len(found) == 1 and not found[0].refused and found[0].role != "labels" else None


def _fits(job: Job, size: Option, vocabulary: Vocabulary) -> bool:
    rows: int = size.value
    spare = rows - vocabulary.size
    if spare < 0:
        # A list of words is often cut off at a round number; a tokenizer cannot be.
        is_cut_off = vocabulary.name != "tokenizer" and rows % 500 == 0
        return is_cut_off or rows >= vocabulary.size - len(vocabulary.added)
    is_padded = any(rows % step == 0 and spare < step for step in (8, 16, 32, 64, 128))
    is_padded = is_padded or (rows % 64 == 0 and spare < min(MAX_PADDING, rows // 10))
    is_output = any(option.value == rows for option in _numbers(job, _OUTPUT))
    return spare <= MAX_SPECIALS or is_padded or not is_output
