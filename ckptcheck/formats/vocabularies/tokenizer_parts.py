"""The parts of a tokenizer that name tokens a second time: its merges and its post-processor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ckptcheck.files.text import read_text
from ckptcheck.formats.vocabularies.malformed import malformed, quoted
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Flaw
from ckptcheck.records.source import Source

# How byte-level BPE spells a space.
_SPACE = "\u0120"


def merge_flaws(path: str, model: Mapping[str, Any], ids: Mapping[str, int]) -> tuple[Fact, ...]:
    merges, prefix = model.get("merges"), model.get("continuing_subword_prefix")
    if not isinstance(merges, list):
        return ()
    numbered = ((None, merge) for merge in merges)
    return malformed(path, list(_absent(numbered, ids, len(prefix) if isinstance(prefix, str) else 0)))


def merges_file_flaws(source: Source, ids: Mapping[str, int]) -> tuple[Fact, ...]:
    """Only for byte-level BPE. Other kinds spell a token one way in merges.txt, and another in vocab.json."""
    if _SPACE not in ids or not source.is_file():
        return ()
    lines = enumerate(read_text(source).split("\n"), 1)
    merges = ((number, line) for number, line in lines if line and not line.startswith("#version"))
    return malformed(source.path, list(_absent(merges, ids, 0)))


def _absent(merges: Iterable[tuple[int | None, Any]], ids: Mapping[str, int], prefix: int) -> Iterator[Flaw]:
    """A merge needs both its parts, and what they make. The second part loses its prefix in that."""
    for line, merge in merges:
        try:
            first, second = merge.split(" ") if type(merge) is str else merge
            joined = first + second[prefix:]
            if first in ids and second in ids and joined in ids:
                continue
            absent = next(token for token in (first, second, joined) if token not in ids)
            what = f"merges {quoted(first)} and {quoted(second)}, but has no token {quoted(absent)}"
        except (TypeError, ValueError, KeyError):
            what = f"has a merge that is no pair of tokens, {quoted(str(merge))}"
        advice = (
            "Use the merges that were trained with these tokens, or remove those of tokens that were pruned"
        )
        yield Flaw(line, what, "the tokenizers library would refuse to load it", advice)


def framing(processor: Any) -> Iterator[tuple[str, int]]:
    """The tokens that a post-processor adds, each with the id that it has for it."""
    if not isinstance(processor, dict):
        return
    pairs = [processor.get("cls"), processor.get("sep")]
    for entry in _table(processor.get("special_tokens")).values():
        tokens, ids = _list(_table(entry).get("tokens")), _list(_table(entry).get("ids"))
        if _is_in_template(_table(entry).get("id"), processor):
            pairs += [list(pair) for pair in zip(tokens, ids, strict=False)]
    yield from ((p[0], p[1]) for p in pairs if isinstance(p, list) and list(map(type, p)) == [str, int])
    for inner in _list(processor.get("processors")):
        yield from framing(inner)


def framing_flaws(
    path: str, framed: Iterable[tuple[str, int]], ids: Mapping[str, int], is_followed: bool
) -> tuple[Fact, ...]:
    flaws = []
    for token, index in framed:
        if ids.get(token) == index:
            continue
        owner = next((other for other, number in ids.items() if number == index), None)
        # Under a name of its own, a post-processor may add any token by its id.
        if token in ids or owner is None:
            own = f"the vocabulary gives it {ids[token]}" if token in ids else "no token has that id"
            got = "an id that may have no row" if owner is None else f"{quoted(owner)} in its place"
            what = f"gives {quoted(token)} the id {index} in its post_processor, and {own}"
            advice = "Give the post-processor the vocabulary's ids: tokenizer.token_to_id(token)"
            flaws.append(Flaw(None, what, f"each text would be encoded with {got}", advice))
    return malformed(path, flaws, "error" if is_followed else "warning")


def _is_in_template(name: Any, processor: Mapping[str, Any]) -> bool:
    pieces = [*_list(processor.get("single")), *_list(processor.get("pair"))]
    return any(_table(_table(piece).get("SpecialToken")).get("id") == name for piece in pieces)


def _table(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
