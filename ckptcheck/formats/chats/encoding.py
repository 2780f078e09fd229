"""Turn records into the ids and the loss mask that a trainer would make of them."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

from ckptcheck.formats.chats.cutting import Masked, cut, kept_ranges
from ckptcheck.formats.chats.layouts import (
    Example,
    IncompleteRow,
    examples_of,
    has_empty_answer,
    has_media,
)
from ckptcheck.formats.chats.pipeline import TextPipeline
from ckptcheck.formats.chats.records import RawRecord
from ckptcheck.formats.chats.templates import MARKER, Rendered, Renderer
from ckptcheck.records.raw_text import SHAREGPT_ROLES, ChatTemplate, Layout, Recipe, RowFlaw

# How far from the last trained token the end of a turn may lie.
END_TOKENS = 3
_ROLES = ("system", "user", "assistant")
_SURROGATE = re.compile("[\ud800-\udfff]")


class TextSetup(NamedTuple):
    """All that decides a row's ids. It pickles."""

    pipeline: TextPipeline
    # `default`, and perhaps `tool_use`.
    templates: Mapping[str, ChatTemplate]
    recipe: Recipe
    # The ids at which generation ends.
    stops: frozenset[int]


@dataclass
class EncodedRow:
    line: int | None
    examples: list[Example] = field(default_factory=list)
    texts: list[Rendered] = field(default_factory=list)
    # As the model gets them: none for a row that is left out, and two for a pair.
    sequences: list[Masked] = field(default_factory=list)
    # Of its longest sequence, before cutting.
    length: int | None = None
    # Each with a remark.
    flaws: dict[RowFlaw, str] = field(default_factory=dict)
    markers: set[str] = field(default_factory=set)


class RowEncoder:
    """For one thread, which must close it."""

    def __init__(self, setup: TextSetup, layout: Layout) -> None:
        self._setup, self._layout, self._recipe = setup, layout, setup.recipe
        self._tokenizer = setup.pipeline.tokenizer
        self._start = setup.pipeline.id_of("bos_token")
        self._renderers: dict[str, Renderer] = {}

    def close(self) -> None:
        for renderer in self._renderers.values():
            renderer.close()

    def encode(self, records: Sequence[RawRecord]) -> list[EncodedRow]:
        rows = [self._read(record) for record in records]
        self._render(rows)
        usable = [row for row in rows if row.examples]
        pairs = [pair for row in usable for pair in zip(row.examples, row.texts, strict=True)]
        whole = self._encoded([(example, text.text) for example, text in pairs])
        prompts = self._encoded([(e, text.prompt) for e, text in pairs if text.prompt is not None])
        for row in usable:
            encodings = [next(whole) for _ in row.texts]
            openings = [next(prompts).ids for text in row.texts if text.prompt is not None]
            self._judge(row, self._masked(row, encodings, openings))
        return rows

    def _read(self, record: RawRecord) -> EncodedRow:
        row = EncodedRow(record.line)
        if record.values is None:
            row.flaws["not a record"] = record.damage
            return row
        try:
            row.examples = examples_of(record.values, self._layout, self._recipe)
        except IncompleteRow as lack:
            row.flaws["incomplete"] = str(lack)
            return row
        if has_media(record.values, row.examples[0]):
            row.flaws["media"] = ""
        return row

    def _render(self, rows: Sequence[EncodedRow]) -> None:
        """Gives each row its texts, or takes its examples away."""
        names = [[self._template_for(example) for example in row.examples] for row in rows]
        chats: dict[str, list[tuple[Example, bool]]] = {}
        for row, chosen in zip(rows, names, strict=True):
            for example, name in zip(row.examples, chosen, strict=True):
                if name in self._setup.templates:
                    chats.setdefault(name, []).append((example, self._masks_chat(example)))
        rendered = {name: iter(self._rendered(name, batch)) for name, batch in chats.items()}
        for row, chosen in zip(rows, names, strict=True):
            for example, name in zip(row.examples, chosen, strict=True):
                if isinstance(example.content, str):
                    row.texts.append(self._ended(example.content, example.prompt))
                elif name not in rendered:
                    row.flaws["no template"] = ""
                elif isinstance(text := next(rendered[name]), str):
                    row.flaws["refused"] = text
                else:
                    row.texts.append(text)
            if any(_SURROGATE.search(f"{t.text}{t.prompt}") for t in row.texts if not t.text.isascii()):
                row.flaws["not a record"] = "its text is not UTF-8"
                row.texts = []
            if len(row.texts) < len(row.examples):
                row.examples = []

    def _template_for(self, example: Example) -> str:
        if isinstance(example.content, str):
            return ""
        return (
            "tool_use" if "tools" in example.keywords and "tool_use" in self._setup.templates else "default"
        )

    def _rendered(self, name: str, chats: Sequence[tuple[Example, bool]]) -> Sequence[Rendered | str]:
        if name not in self._renderers:
            self._renderers[name] = Renderer(self._setup.templates[name], self._setup.pipeline.named_tokens)
        renderer = self._renderers[name]
        return [renderer.syntax_error] * len(chats) if renderer.syntax_error else renderer.render(chats)

    def _ended(self, text: str, prompt: int | None) -> Rendered:
        end = self._setup.pipeline.named_tokens.get("eos_token", "")
        ended = text if text[prompt or 0 :].endswith(end) else text + end
        return Rendered(ended, None if prompt is None else text[:prompt])

    def _masks_chat(self, example: Example) -> bool:
        if isinstance(example.content, str):
            return False
        return self._recipe.masks_chats if example.prompt is None else self._recipe.masks_twice

    def _encoded(self, texts: Sequence[tuple[Example, str]]) -> Iterator[Any]:
        """The tokenizer adds its own start token to a string. A template writes all of a chat."""
        encoded = {}
        for is_string in (True, False):
            batch = [text for example, text in texts if isinstance(example.content, str) == is_string]
            encoded[is_string] = iter(self._tokenizer.encode_batch(batch, add_special_tokens=is_string))
        return (next(encoded[isinstance(example.content, str)]) for example, _ in texts)

    def _masked(
        self, row: EncodedRow, encodings: Sequence[Any], prompts: Sequence[list[int]]
    ) -> list[Masked]:
        every = [encoding.ids for encoding in encodings]
        skipped = 0
        if prompts and self._recipe.masks_prompts:
            skipped = min(_shared_length(prompts[0], ids) for ids in every)
        sequences = []
        for example, text, encoding, ids in zip(row.examples, row.texts, encodings, every, strict=True):
            mask = (
                _overlapping(encoding.offsets, text.answers)
                if self._masks_chat(example)
                else b"\1" * len(ids)
            )
            sequences.append(Masked(ids, bytes(skipped) + mask[skipped:]))
        return sequences

    def _judge(self, row: EncodedRow, sequences: Sequence[Masked]) -> None:
        row.length = max(len(sequence.ids) for sequence in sequences)
        for example, text, sequence in zip(row.examples, row.texts, sequences, strict=True):
            self._judge_text(row, example, text)
            if self._start is not None and sequence.ids[:2] == [self._start] * 2:
                row.flaws["doubled start"] = ""
            if 1 not in sequence.mask:
                row.flaws["no answer"] = ""
            elif self._setup.stops and self._ends_in_answer(example):
                self._judge_end(row, sequence)
        if "no answer" not in row.flaws:
            self._cut(row, sequences)

    def _judge_text(self, row: EncodedRow, example: Example, text: Rendered) -> None:
        row.markers.update(
            m for m in set(MARKER.findall(text.text)) if self._tokenizer.token_to_id(m) is None
        )
        if text.dropped:
            row.flaws["part dropped"] = text.dropped[0]
        elif has_empty_answer(example):
            row.flaws["empty answer"] = ""
        if not isinstance(example.content, str):
            foreign = [message["role"] for message in example.content if _is_foreign(message["role"])]
            if foreign and not text.dropped:
                row.flaws["foreign roles"] = foreign[0]

    def _ends_in_answer(self, example: Example) -> bool:
        """A call of a tool may end in a marker of its own."""
        if isinstance(example.content, str):
            return True
        if self._masks_chat(example):
            last = next((m for m in reversed(example.content) if m["role"] == "assistant"), {})
        else:
            last = example.content[-1]
        return last.get("role") in ("assistant", "gpt") and not last.get("tool_calls")

    def _judge_end(self, row: EncodedRow, sequence: Masked) -> None:
        ids, mask = sequence
        end = mask.rfind(1) + 1
        closing = ids[max(end - END_TOKENS, mask.rfind(0, 0, end) + 1) : end]
        if not self._setup.stops.isdisjoint(closing):
            return
        if following := [index for index in ids[end : end + END_TOKENS] if index in self._setup.stops]:
            row.flaws["end not trained"] = self._setup.pipeline.decode(following[:1])
        else:
            last = self._last_word(sequence)
            row.flaws["end is no stop"] = self._setup.pipeline.decode(ids[last : last + 1])

    def _cut(self, row: EncodedRow, sequences: Sequence[Masked]) -> None:
        length = f"{row.length} tokens"
        for sequence in sequences:
            kept = kept_ranges(sequence, self._recipe)
            left = cut(sequence, kept)
            if 1 not in left.mask:
                row.flaws.pop("answer cut short", None)
                row.flaws["answer cut off" if kept else "left out"] = length
                row.sequences = []
                return
            # A line break after the end token is no loss.
            if left is not sequence and left.mask.count(1) < sequence.mask.count(1):
                needed = self._last_word(sequence) + 1
                intact = sum(sequence.mask.count(1, part.start, min(part.stop, needed)) for part in kept)
                if intact < sequence.mask.count(1, 0, needed):
                    row.flaws["answer cut short"] = length
            row.sequences.append(left)

    def _last_word(self, sequence: Masked) -> int:
        """The place of the last trained token that is not white space."""
        last = sequence.mask.rfind(1)
        for place in range(last, max(last - END_TOKENS, -1), -1):
            if self._setup.pipeline.decode(sequence.ids[place : place + 1]).strip():
                return place
        return last


def _is_foreign(role: str) -> bool:
    """Another spelling of a usual role. A template may well have further roles of its own."""
    return role not in _ROLES and role.strip().lower() in (*_ROLES, *SHAREGPT_ROLES)


def _shared_length(prompt: list[int], ids: list[int]) -> int:
    if ids[: len(prompt)] == prompt:
        return len(prompt)
    return next(
        (at for at, (one, other) in enumerate(zip(prompt, ids, strict=False)) if one != other), len(ids)
    )


def _overlapping(offsets: Sequence[tuple[int, int]], spans: Sequence[Sequence[int]]) -> bytes:
    mask = bytearray(len(offsets))
    for start, end in spans:
        low = bisect_right(offsets, start, key=itemgetter(1))
        high = max(bisect_left(offsets, end, key=itemgetter(0)), low)
        mask[low:high] = b"\1" * (high - low)
    return bytes(mask)
