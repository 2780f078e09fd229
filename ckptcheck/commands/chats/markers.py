"""A tokenizer against its own chat template, where no chats are given. Nothing is rendered."""

from __future__ import annotations

from ckptcheck.compare.chats.facts import ForeignTemplate
from ckptcheck.files.locate import locate
from ckptcheck.formats.chats.templates import MARKER, templates_in
from ckptcheck.formats.vocabularies.tokenizer import MAIN_FILES
from ckptcheck.records.log import Log
from ckptcheck.records.vocabulary import Vocabulary


def check_markers(vocabulary: Vocabulary, log: Log) -> None:
    """Healthy templates have markers that are no tokens in their rarer branches, but not only such."""
    file = locate(vocabulary.path)
    template = templates_in(file.parent).get("default") if file.name in MAIN_FILES else None
    markers = list(dict.fromkeys(MARKER.findall(template.text))) if template else []
    if template and markers and not any(marker in vocabulary.ids for marker in markers):
        log.add(ForeignTemplate(template.path, vocabulary.path, markers, severity="warning"))
