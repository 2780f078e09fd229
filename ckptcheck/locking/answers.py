"""A reader's answer as a description, and back. The form follows the answer's type, not the format."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from ckptcheck.files.preprocess_log import PreprocessLog
from ckptcheck.locking.checkpoints import describe_checkpoint, recall_checkpoint
from ckptcheck.locking.remarks import Undescribable, Wording, describe_obstacle, recall_obstacle
from ckptcheck.locking.vocabularies import describe_vocabularies, recall_vocabularies
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.vocabulary import Vocabulary

if TYPE_CHECKING:
    from ckptcheck.locking.data import ReportGap


def question_of(kind: str, arguments: tuple[Any, ...]) -> str:
    """Such as `checkpoint`, or `checkpoint "ema"` with a key."""
    given = list(arguments)
    while given and not given[-1]:
        given.pop()
    return " ".join([kind, *(json.dumps(value, ensure_ascii=False) for value in given)])


def describe(answer: Any, wording: Wording, ends: Collection[int] = ()) -> Any:
    if isinstance(answer, Fault | CannotCheck):
        return describe_obstacle(answer, wording)
    if isinstance(answer, Checkpoint):
        return {"$checkpoint": describe_checkpoint(answer, wording, ends)}
    if isinstance(answer, PreprocessLog):
        return {"$log": answer.sizes}
    if isinstance(answer, list) and answer and isinstance(answer[0], Vocabulary):
        return {"$vocabularies": describe_vocabularies(answer, wording, ends)}
    if isinstance(answer, bool | str | None) or (
        isinstance(answer, list) and all(type(x) is str for x in answer)
    ):
        return answer
    from ckptcheck.formats.datasets.search import FoundFields
    from ckptcheck.locking.data import describe_fields

    if isinstance(answer, FoundFields):
        return {"$data": describe_fields(answer, wording, ends)}
    raise Undescribable


def recall(described: Any, wording: Wording, report_gap: ReportGap) -> Any:
    """What stopped the reader is given too, as the exception to raise."""
    if not isinstance(described, dict):
        return described
    if "$checkpoint" in described:
        return recall_checkpoint(described["$checkpoint"], wording)
    if "$data" in described:
        from ckptcheck.locking.data import recall_fields

        return recall_fields(described["$data"], wording, report_gap)
    if "$log" in described:
        return PreprocessLog({language: int(size) for language, size in described["$log"].items()}, {})
    if "$vocabularies" in described:
        return recall_vocabularies(described["$vocabularies"], wording)
    obstacle = recall_obstacle(described, wording)
    if obstacle is None:
        raise ValueError("a description is of no known kind")
    return obstacle


def still_holds(described: Any, answer: Any, wording: Wording) -> bool:
    if isinstance(described, dict) and "$data" in described:
        from ckptcheck.formats.datasets.search import FoundFields
        from ckptcheck.locking.data import mark_of

        mark = described["$data"].get("content", "")
        return isinstance(answer, FoundFields) and bool(mark == mark_of(answer, wording.source))
    try:
        return bool(_essence(describe(answer, wording)) == _essence(described))
    except Undescribable:
        return False


def _essence(value: Any) -> Any:
    """Without what depends on the project's other files, or on how this one was named."""
    if isinstance(value, list):
        return [_essence(item) for item in value]
    if not isinstance(value, dict):
        return value
    passed_over = ("order", "remarks", "path", "source", "files", "companions")
    is_description = "format" in value
    return {
        key: _essence(entry) for key, entry in value.items() if not (is_description and key in passed_over)
    }
