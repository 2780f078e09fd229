"""The encoded data of a command, against its own vocabularies and the lengths that its flags allow."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ckptcheck.compare.data.facts import LongSequences
from ckptcheck.conventions.general import Conventions
from ckptcheck.jobs.job import Job, names_in
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Embedding, Pairing
from ckptcheck.records.wording import byte_size, command, path_word
from ckptcheck.shell.disk import shown

if TYPE_CHECKING:
    from ckptcheck.compare.data.limits import FieldLimits
    from ckptcheck.records.vocabulary import Vocabulary

MAX_SCANNED_BYTES = 256 << 20
# The ends of the names of encoded data, and of files in a folder of it.
_HOLD_IDS = (".npy", ".npz", ".h5", ".hdf5", ".bin", ".arrow", ".parquet", "dataset_dict.json")


def check_data(job: Job, path: str, model: Conventions | None, log: Log) -> None:
    """`model` is the one that the run builds, where its flags say how long a sequence may be."""
    if not _is_encoded(path):
        return
    if (size := _size(path)) > MAX_SCANNED_BYTES:
        scan = command("ckptcheck", "vocab", path_word(path))
        log.skip("data", f"the ids in {path}", f"it holds {byte_size(size)}; run {scan}")
        return
    from ckptcheck.commands.fields import check_fields
    from ckptcheck.commands.vocab_inputs import read_inputs
    from ckptcheck.records.options import VocabOptions

    named = [shown(need.found.path) for need in job.of("vocab") if need.found.state == "present"]
    vocabularies, fields, _ = read_inputs([Source(name) for name in (*named, path)], VocabOptions(), log)
    for vocabulary in vocabularies:
        log.take(vocabulary.remarks)
    if model:
        # Training never reads the test split.
        fields = [
            replace(f, shards=tuple(s for s in f.shards if not s.split.startswith("test"))) for f in fields
        ]
    own = Log()
    check_fields([f for f in fields if f.shards], _limits(vocabularies, model), VocabOptions(), own)
    log.take_coverage(own)
    for fact in own.facts:
        # To drop a few long pairs from training is usual.
        is_usual = isinstance(fact, LongSequences) and not fact.is_error
        log.add(replace(fact, severity="note") if is_usual else fact)


def skip_data(path: str, checkpoint: str | None, log: Log) -> None:
    """For a script that may do anything with its data, so that no id in it is known to reach the model."""
    if checkpoint and any(name.endswith(_HOLD_IDS) for name in (path, *names_in(path))):
        scan = command("ckptcheck", "vocab", path_word(path), "--checkpoint", path_word(checkpoint))
        log.skip("data", f"any ids in {path}", f"launch cannot tell how the script uses them; run {scan}")


def _limits(vocabularies: Sequence[Vocabulary], model: Conventions | None) -> FieldLimits:
    """The model that the run builds has an embedding for each dictionary."""
    from ckptcheck.compare.data.limits import FieldLimits

    running = model.at_run_time(vocabularies) if model else []
    return FieldLimits(vocabularies, [Pairing(Embedding(v.role, v.size, {}), v) for v in running], model, ())


def _is_encoded(path: str) -> bool:
    if not os.path.isdir(path):
        return path.endswith((".h5", ".hdf5", ".npy"))
    return any(name.endswith(".idx") or name.startswith("dict.") for name in names_in(path))


def _size(path: str) -> int:
    if not os.path.isdir(path):
        return os.path.getsize(path)
    with os.scandir(path) as entries:
        return sum(entry.stat().st_size for entry in entries if entry.is_file())
