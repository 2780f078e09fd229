"""The numbers of classes and of speakers that a job's labels must fit."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.compare.comparison import Comparison
from ckptcheck.conventions.class_head import ClassHead, class_head
from ckptcheck.formats.labels import class_lists
from ckptcheck.jobs.class_counts import Counted, settings_in, stated_counts, stated_names
from ckptcheck.jobs.common_flags import EVALUATES, READERS
from ckptcheck.jobs.job import Job
from ckptcheck.records.dataset import Limit
from ckptcheck.shell.disk import shown

# What transformers gives a classifier whose config has no labels.
DEFAULT_LABELS = 2

_CLASSIFIER = re.compile(r"\w+For(Sequence|Token|Image|Audio|Video)Classification")
_SETS_LABELS = frozenset({"num_labels", "id2label"})


class LabelLimit(NamedTuple):
    head: ClassHead
    # The flag or key that states it.
    setting: str = ""
    # Whether it is only the length of a list of names, which need not size the model.
    is_listed: bool = False


def label_limits(job: Job, counted: Counted, data: Sequence[str], fit: Comparison | None) -> list[LabelLimit]:
    """From the least up. What the command states comes before a restored head, and that before a list."""
    if stated := stated_counts(job, counted):
        return [LabelLimit(ClassHead(Limit(one.number, one.origin), None), one.name) for one in stated]
    if counted == "speakers":
        table = fit and job.of("resume") and _speakers(fit)
        return [LabelLimit(table)] if table else []
    if head := fit and _kept_head(job, fit):
        return [LabelLimit(head)]
    if names := stated_names(job):
        limit = Limit(len(names.items), f"{names.flag} at {names.word.spot.label}")
        return [LabelLimit(ClassHead(limit, None), names.flag, is_listed=True)]
    options = (*job.options.given.values(), *job.defaults.values())
    files = [
        shown(job.path(option.text))
        for option in options
        if class_lists.may_list_classes(os.path.basename(option.text))
    ]
    if listed := class_lists.among([*data, *files]) or class_lists.beside(data):
        return [LabelLimit(ClassHead(Limit(listed.size, listed.path), listed), is_listed=True)]
    return []


def _speakers(fit: Comparison) -> ClassHead | None:
    from ckptcheck.compare.data.speakers import speaker_table

    return speaker_table(fit.match.checkpoint)


def _kept_head(job: Job, fit: Comparison) -> ClassHead | None:
    """The restored model's, unless the run may make a new one for its data."""
    head, checkpoint = class_head(fit.match.conventions), fit.match.checkpoint
    if head and head.is_rebuilt:
        return None
    if job.of("resume") or job.options.get(*EVALUATES) or re.search(READERS, job.program):
        return head
    config = checkpoint.companions.get("config")
    if config is None or not checkpoint.source.is_dir():
        return None
    if any(name == "ignore_mismatched_sizes" and value is True for name, value in settings_in(job)):
        return None
    builds_classifier = any(map(_CLASSIFIER.fullmatch, job.code.names))
    if job.code.path and not builds_classifier:
        return None
    # Whatever number the code passes, a saved head of another size stops the load.
    if head and head.embedding:
        return head
    if not builds_classifier or not _SETS_LABELS.isdisjoint(job.code.names):
        return None
    return head or ClassHead(Limit(DEFAULT_LABELS, f"{config.path}, which sets no labels,"), None)
