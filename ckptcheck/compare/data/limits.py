"""Decide what each field of encoded data indexes: by its format, then by its name. Nothing is guessed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ckptcheck.compare.data.class_labels import label_bound
from ckptcheck.compare.data.classes import shares_names
from ckptcheck.compare.data.speakers import speaker_table
from ckptcheck.compare.pairing import same_tokens
from ckptcheck.conventions.class_head import ClassHead, class_head
from ckptcheck.conventions.general import Conventions
from ckptcheck.formats.datasets.field_names import (
    IGNORE_INDEX,
    field_role,
    is_loss_target,
    may_be_text,
    name_words,
)
from ckptcheck.formats.labels.column_names import names_speakers
from ckptcheck.records.dataset import Bound, Field, Limit
from ckptcheck.records.roles import WORD_ROLES, roles_in
from ckptcheck.records.vocabulary import Embedding, Pairing, Vocabulary

_VOCABULARY_WORDS = {"vocab", "vocabulary", "dict", "dictionary", "map", "to", "idx", "index"}


class FieldNames(frozenset[str]):
    """The names of all the fields. What they say together is worked out once, however many there are."""

    @cached_property
    def of_texts(self) -> set[tuple[str, ...]]:
        return {tuple(name_words(name)) for name in self if may_be_text(name)}

    @cached_property
    def of_tags(self) -> list[str]:
        return [name for name in self if field_role(name, ()) in ("pos", "labels")]

    @cached_property
    def topics_of_tags(self) -> set[frozenset[str]]:
        return {frozenset(_topic(name)) for name in self.of_tags}


class FieldLimits(NamedTuple):
    """All that a field could be compared with."""

    vocabularies: Sequence[Vocabulary]
    pairings: Sequence[Pairing]
    conventions: Conventions | None
    embeddings: Sequence[Embedding]
    # The checkpoint's own vocabularies and class names, where they were found.
    own: Sequence[Pairing] = ()
    # For files of labels: a count that comes before any other, and the label that the loss skips.
    counted: ClassHead | None = None
    ignored: int | None = None

    def usual(self, field: Field, neighbours: FieldNames) -> Bound | None:
        if field.vocabulary_path:
            tied = [v for v in self.vocabularies if v.path == field.vocabulary_path]
            return self.of_vocabulary(tied[0]) if tied else None
        if field.label_format:
            return label_bound(field, self.head_for(field))
        role = field_role(field.name, neighbours)
        if field.classes:
            return self._classes(field.classes, role)
        if role == "labels":
            return self._labels(field)
        if field.layout == "scalars":
            return None
        if role == "types" and self.conventions and self.conventions.types_are_tokens:
            found = self._words("tokens")
            return Bound(found.limit) if found else None
        if role in WORD_ROLES:
            return self._words(role)
        if role in ("types", "positions"):
            return self._table(role)
        if role:
            return self._tags(field, role, neighbours)
        return self._namesake(field) or (self._words("tokens") if _is_the_text(field, neighbours) else None)

    def head_for(self, field: Field) -> ClassHead | None:
        """What a file's labels index."""
        if self.counted or not names_speakers(field.name):
            return self.counted or self.class_head()
        return speaker_table(self.conventions.checkpoint) if self.conventions else None

    def class_head(self) -> ClassHead | None:
        """The model's. A list of classes that was given stands in for it, or for its names."""
        head = class_head(self.conventions) if self.conventions else None
        given = self._named("labels")
        if head is None:
            return ClassHead(given.limit, given.vocabulary) if given else None
        return head._replace(names=given.vocabulary) if given else head

    def of_vocabulary(self, vocabulary: Vocabulary) -> Bound:
        key = (vocabulary.path, vocabulary.name)
        pairing = next((p for p in self.pairings if (p.new.path, p.new.name) == key), None)
        if pairing is None:
            limit = Limit(vocabulary.size, vocabulary.path)
            return Bound(limit, vocabulary, is_classes=vocabulary.role == "labels")
        return self._of_pairing(pairing)

    def of_embedding(self, embedding: Embedding, tensor: str | None = None) -> Bound:
        known = (
            p.new for p in (*self.pairings, *self.own) if p.embedding.axes.keys() & embedding.axes.keys()
        )
        limit = Limit(embedding.rows, tensor or next(iter(embedding.axes), "the embedding"))
        return Bound(limit, next(known, None), embedding, is_classes=embedding.role == "labels")

    def completed(self, field: Field, bound: Bound) -> Bound:
        """With the id that is skipped, and the positions that its sequences have."""
        if field.label_format:
            is_own = self.ignored is not None and field.label_format == "csv"
            return bound._replace(ignored=self.ignored if is_own else IGNORE_INDEX, is_classes=True)
        is_target = bound.is_classes or is_loss_target(field.name)
        ignored = field.stripped if field.stripped is not None else IGNORE_INDEX if is_target else None
        role = bound.embedding.role if bound.embedding else ""
        if (
            role == "tokens"
            and not field.vocabulary_path
            and (is_target or field_role(field.name, ()) == "target")
        ):
            role = "target"
        has_length = self.conventions and field.layout == "sequences"
        positions = self.conventions.position_limit(role) if self.conventions and has_length else None
        return bound._replace(ignored=ignored, positions=positions)

    def _of_pairing(self, pairing: Pairing) -> Bound:
        embedding, new, _ = pairing
        # Unless the model is built from the vocabulary, it has the rows that it was saved with.
        keeps_rows = self.conventions is not None and not self.conventions.knows_added_rows
        if keeps_rows and embedding.axes and (new.allows_padding or embedding.rows > new.size):
            return self.of_embedding(embedding)._replace(vocabulary=new)
        return Bound(Limit(new.size, new.path), new, embedding, is_classes=embedding.role == "labels")

    def _words(self, role: str) -> Bound | None:
        """A vocabulary that is paired with its table, else one by itself, else the table's rows."""
        tables = self._word_tables(role)
        if paired := [pairing for pairing in self.pairings if pairing.embedding in tables]:
            sizes = {pairing.new.size for pairing in paired}
            return self._of_pairing(paired[0]) if len(sizes) == 1 else None
        choices = self._word_vocabularies(role)
        if choices and all(same_tokens(choices[0], other) for other in choices[1:]):
            return self.of_vocabulary(choices[0])
        rows = {table.rows for table in tables}
        return self.of_embedding(tables[0]) if len(rows) == 1 else None

    def _word_tables(self, role: str) -> list[Embedding]:
        """Those of that side, or else all. Tokens of no side go into the source's."""
        side = "source" if role == "tokens" else role
        tables = [table for table in self.embeddings if table.role in WORD_ROLES]
        return [table for table in tables if table.role == side] or tables

    def _word_vocabularies(self, role: str) -> list[Vocabulary]:
        """Those of that side, else those that are named for words, else any that may hold words."""
        plain = [v for v in self.vocabularies if v.role != "labels" and roles_in(v.name) <= set(WORD_ROLES)]
        sided = [v for v in plain if role in (v.role, *roles_in(v.name))]
        worded = [v for v in plain if field_role(" ".join(_own_words(v)), ()) == "tokens"]
        return sided or worded or plain

    def _table(self, role: str) -> Bound | None:
        tables = [embedding for embedding in self.embeddings if embedding.role == role]
        return self.of_embedding(tables[0]) if len({table.rows for table in tables}) == 1 else None

    def _named(self, role: str) -> Bound | None:
        named = [v for v in self.vocabularies if v.role == role or roles_in(v.name) == {role}]
        return self.of_vocabulary(named[0]) if len(named) == 1 else None

    def _head(self) -> Bound | None:
        """One output is a score, and its targets are no ids."""
        head = self._table("labels")
        return head if head and head.limit.rows > 1 else None

    def _labels(self, field: Field) -> Bound | None:
        if found := self._named("labels") or self._head():
            return found._replace(is_classes=True)
        has_head = any(embedding.role == "labels" for embedding in self.embeddings)
        is_text = field.layout in ("sequences", "packed") and not has_head
        return self._words("target") if is_text else None

    def _classes(self, classes: Vocabulary, role: str) -> Bound:
        head = self._head()
        if head and (role == "labels" or (head.vocabulary and shares_names(classes, head.vocabulary))):
            return head
        return Bound(Limit(classes.size, f"the list of classes in {classes.path}"), classes, is_classes=True)

    def _tags(self, field: Field, role: str, neighbours: FieldNames) -> Bound | None:
        # `ner_tags` are not those of `pos_vocab`.
        if role == "pos" and not {"pos", "postag", "upos"} & set(name_words(field.name)):
            if len(neighbours.topics_of_tags) > 1 or _topic(field.name) - {"tag", "tags"}:
                return self._namesake(field) or (self._head() if len(neighbours.of_tags) == 1 else None)
            return self._named(role) or self._table(role) or self._head()
        return self._named(role) or self._table(role)

    def _namesake(self, field: Field) -> Bound | None:
        """`lemma_ids` goes with `lemma_vocab.json`, or else with `lemma_embedding.weight`."""
        topic = {word.removesuffix("s") for word in _topic(field.name) - {"tag", "tags"}}
        if not topic or not may_be_text(field.name):
            return None
        named = [
            v for v in self.vocabularies if topic == {w.removesuffix("s") for w in _own_words(v)} - {"tag"}
        ]
        if len(named) == 1:
            return self.of_vocabulary(named[0])
        tables = [e for e in self.embeddings if topic == {e.role.removesuffix("s")} and e.role != "positions"]
        return self.of_embedding(tables[0]) if len(tables) == 1 else None


def _own_words(vocabulary: Vocabulary) -> list[str]:
    return [word for word in name_words(vocabulary.name) if word not in _VOCABULARY_WORDS]


def _topic(name: str) -> set[str]:
    """The words of a name that say more than which side of the model it is on."""
    return {word for word in name_words(name) if field_role(word, ()) not in WORD_ROLES}


def _is_the_text(field: Field, neighbours: FieldNames) -> bool:
    """A name that says nothing is the text's, if the format holds nothing else or it has no rival."""
    if field.encode or not may_be_text(field.name):
        return bool(field.encode)
    if field.layout == "packed" or not name_words(field.name):
        return True
    return neighbours.of_texts == {tuple(name_words(field.name))}
