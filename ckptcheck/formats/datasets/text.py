"""Raw text: a sequence on each line, with white space between the words of a word-level vocabulary."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ckptcheck.files.text import text_in
from ckptcheck.formats.datasets.lines import Span, head_of, spans
from ckptcheck.records.dataset import Block, Field, Shard
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

_JSON = re.compile(r'\s*(\{|\[\s*["\[{])')


class TextChunk(NamedTuple):
    span: Span
    ids: Mapping[str, int]
    unknown: int
    # What the loader appends to each line.
    ending: tuple[str, ...]
    first: None = None

    @property
    def size(self) -> int:
        return self.span.end - self.span.start

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        import numpy as np

        for lines in self.span.batches(advance):
            rows = [[*line.split(), *self.ending] for line in lines]
            words = [word for row in rows for word in row]
            ids = np.array([self.ids.get(word, self.unknown) for word in words], np.int64)
            unknown = Counter(words[at] for at in np.flatnonzero(ids == self.unknown).tolist())
            for word in [word for word in unknown if word in self.ids]:
                del unknown[word]
            yield Block("", [ids], np.array([len(row) for row in rows]), unknown=unknown)


def is_text(source: Source) -> bool:
    text = text_in(head_of(source))
    return bool(text and not _JSON.match(text))


def text_field(source: Source, split: str) -> Field:
    chunks = [TextChunk(span, {}, 0, ()) for span in spans(source)]
    return Field(source.name, (Shard(source.path, split, "text", chunks),), encode=_encoded)


def _encoded(shard: Shard, vocabulary: Vocabulary) -> Shard:
    # Where there is no unknown token, any valid id keeps the word's place in its line.
    unknown = vocabulary.specials.get("unk", 0)
    ending = (vocabulary.tokens[vocabulary.specials["eos"]],) if vocabulary.ends_lines else ()
    parts = [chunk.span for chunk in shard.chunks if isinstance(chunk, TextChunk)]
    return replace(shard, chunks=[TextChunk(span, vocabulary.ids, unknown, ending) for span in parts])
