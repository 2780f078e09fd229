"""The encoded data of a command, against its own vocabularies and the lengths that its flags allow."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ckptcheck.commands.launch.configs import settings_of
from ckptcheck.frameworks import restore_flags as table
from ckptcheck.frameworks.job import Job, names_in
from ckptcheck.records.log import Log
from ckptcheck.records.settings import setting
from ckptcheck.records.source import Source
from ckptcheck.records.wording import byte_size, command, path_word
from ckptcheck.shell.disk import shown

if TYPE_CHECKING:
    from ckptcheck.records.vocabulary import Vocabulary
    from ckptcheck.rules.field_limits import Limits

MAX_SCANNED_BYTES = 256 << 20
# The ends of the names of encoded data, and of files in a folder of it.
_HOLD_IDS = (".npy", ".npz", ".h5", ".hdf5", ".bin", ".arrow", ".parquet", "dataset_dict.json")


def length_settings(job: Job) -> dict[str, Any]:
    """What decides the longest sequence. Empty where the task may cut its text, or is not known."""
    options = job.options
    task = options.text("task", "task._name") or "translation"
    is_plain = task == "translation" and not options.unread and not options.get(*table.FAIRSEQ_LIFTS_LIMITS)
    if job.trainer.habit != "fairseq" or not is_plain or job.of("config"):
        return {}
    given = settings_of(job)
    return {
        name: setting(given, name) if options.get(name) or default is None else default
        for name, default in table.FAIRSEQ_LENGTHS.items()
    }


def check_data(job: Job, path: str, log: Log) -> None:
    if not _is_encoded(path):
        return
    if (size := _size(path)) > MAX_SCANNED_BYTES:
        scan = command("ckptcheck", "vocab", path_word(path))
        log.skip(f"the ids in {path}", f"it holds {byte_size(size)}; run {scan}")
        return
    from ckptcheck.commands.fields import check_fields
    from ckptcheck.commands.vocab_inputs import read_inputs
    from ckptcheck.records.options import VocabOptions

    named = [shown(need.found.path) for need in job.of("vocab") if need.found.state == "present"]
    vocabularies, fields, _ = read_inputs([Source(name) for name in (*named, path)], VocabOptions(), log)
    for vocabulary in vocabularies:
        log.take(vocabulary.remarks)
    settings = length_settings(job)
    if settings:
        # Training never reads the test split.
        fields = [
            replace(f, shards=tuple(s for s in f.shards if not s.split.startswith("test"))) for f in fields
        ]
    check_fields([f for f in fields if f.shards], _limits(path, vocabularies, settings), VocabOptions(), log)
    # To drop a few long pairs from training is usual.
    log.findings[:] = [
        replace(f, severity="note") if f.rule == "too-long" and f.severity == "warning" else f
        for f in log.findings
    ]


def skip_data(path: str, checkpoint: str | None, log: Log) -> None:
    """For a script that may do anything with its data, so that no id in it is known to reach the model."""
    if checkpoint and any(name.endswith(_HOLD_IDS) for name in (path, *names_in(path))):
        scan = command("ckptcheck", "vocab", path_word(path), "--checkpoint", path_word(checkpoint))
        log.skip(f"any ids in {path}", f"launch cannot tell how the script uses them; run {scan}")


def _limits(path: str, vocabularies: Sequence[Vocabulary], settings: dict[str, Any]) -> Limits:
    """Those of the model that the run builds, which has an embedding for each dictionary."""
    from ckptcheck.frameworks.fairseq import Fairseq
    from ckptcheck.records.checkpoint import Checkpoint
    from ckptcheck.records.source import Source
    from ckptcheck.records.vocabulary import Embedding, Pairing
    from ckptcheck.rules.field_limits import Limits

    if not settings:
        return Limits(vocabularies, (), None, ())
    framework = Fairseq(Checkpoint(Source(path), "", {}, settings=settings))
    pairings = [Pairing(Embedding(v.role, v.size, {}), v) for v in framework.at_run_time(vocabularies)]
    return Limits(vocabularies, pairings, framework, ())


def _is_encoded(path: str) -> bool:
    if not os.path.isdir(path):
        return path.endswith((".h5", ".hdf5", ".npy"))
    return any(name.endswith(".idx") or name.startswith("dict.") for name in names_in(path))


def _size(path: str) -> int:
    if not os.path.isdir(path):
        return os.path.getsize(path)
    with os.scandir(path) as entries:
        return sum(entry.stat().st_size for entry in entries if entry.is_file())
