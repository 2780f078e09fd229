"""The files that hold a tokenizer's own tokens, each read without what lies beside it."""

from __future__ import annotations

import base64
import binascii
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from ckptcheck.files.text import encoding_of, head_text, read_bytes, read_json, read_text
from ckptcheck.formats.vocabularies.malformed import malformed, quoted, refuse_bad_ids
from ckptcheck.formats.vocabularies.tokenizer_parts import framing, merge_flaws, merges_file_flaws
from ckptcheck.records.errors import CannotCheck, Fault, broken, needs_package
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Broken, Flaw
from ckptcheck.records.source import Source

MAX_MODEL_BYTES = 256 << 20

_TOKENIZER_JSON = re.compile(r'\s*\{.*?"(added_tokens|pre_tokenizer|truncation)"\s*:\s*(null|[\[{])', re.S)
# Protocol buffers: the first piece, which is its text and then its score.
_SENTENCEPIECE = re.compile(rb"\n[\x05-\x7f]\n[\x01-\x7f].{1,127}?\x15", re.S)
_RANKED_LINE = re.compile(r"([A-Za-z0-9+/]+={0,2}|=) (\d{1,9})")
_AGAIN = "Copy or download the tokenizer again"


class Tokens(NamedTuple):
    format: str
    ids: Mapping[str, int]
    # The id that the first added token gets.
    next_id: int
    added: tuple[str, ...] = ()
    # Tokens by purpose, where the file itself says.
    specials: Mapping[str, str] = MappingProxyType({})
    remarks: tuple[Fact, ...] = ()
    # The tokens that a post-processor puts around each text, with the ids that it gives them itself.
    framing: tuple[tuple[str, int], ...] = ()
    # Whether `added` has every token that is never split.
    lists_added: bool = False


def read(source: Source, is_part: bool) -> Tokens | None:
    """`is_part` says that files beside it mark it as a tokenizer's, where its content alone would not."""
    if _SENTENCEPIECE.match(source.read(0, 256)):
        return _sentencepiece(source)
    head = head_text(source) or ""
    if _TOKENIZER_JSON.match(head) or (source.name == "tokenizer.json" and head.lstrip().startswith("{")):
        return _tokenizer_json(source)
    if is_part and source.name == "vocab.json":
        ids = json_table(source)
        if not _are_ids(ids):
            return None
        remarks = _encoding_flaws(source) + merges_file_flaws(source.parent.child("merges.txt"), ids)
        return Tokens("BPE", ids, len(ids), remarks=remarks)
    if _is_ranked(head):
        return _tiktoken(source)
    if source.name == "vocab.txt" and (is_part or {"[UNK]", "[CLS]", "[SEP]"} <= set(head.split())):
        return _wordpiece(source)
    return None


def json_table(source: Source) -> dict[str, Any]:
    """Empty where the file is absent."""
    try:
        document = read_json(source) if source.is_file() else {}
    except CannotCheck as error:
        raise Fault(Broken(source.path, str(error))) from None
    return document if isinstance(document, dict) else {}


def token_text(token: Any) -> str:
    """A tokenizer's files give a token as its text, or as a table with that under `content`."""
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else ""


def _are_ids(table: Any) -> bool:
    return isinstance(table, dict) and set(map(type, table.values())) == {int} and min(table.values()) >= 0


def _scored_pieces(listed: Any) -> list[str] | None:
    """The tokens of a Unigram model, which lists each with its score."""
    if not isinstance(listed, list) or set(map(type, listed)) - {list} or not all(listed):
        return None
    pieces = [entry[0] for entry in listed]
    return None if set(map(type, pieces)) - {str} else pieces


def _tokenizer_json(source: Source) -> Tokens | None:
    document = json_table(source)
    model = document.get("model")
    if not isinstance(model, dict):
        return None
    listed, entries = model.get("vocab"), document.get("added_tokens") or []
    if (pieces := _scored_pieces(listed)) is not None:
        ids = dict(zip(pieces, range(len(pieces)), strict=True))
    elif isinstance(listed, dict) and (not listed or _are_ids(listed)):
        ids = listed
    else:
        refuse_bad_ids(source.path, listed if isinstance(listed, dict) else {})
        raise broken(source, "has no table of tokens and ids at model.vocab", _AGAIN)
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and type(entry.get("content")) is str for entry in entries
    ):
        raise broken(source, "has an entry in added_tokens that is no token", _AGAIN)
    untyped = "Unigram" if isinstance(listed, list) else "BPE" if "merges" in model else "WordPiece"
    padding = document.get("padding")
    unknown, number = model.get("unk_token"), model.get("unk_id")
    if pieces and type(number) is int and 0 <= number < len(pieces):
        unknown = pieces[number]
    specials = {"unk": unknown, "pad": padding.get("pad_token") if isinstance(padding, dict) else None}
    return Tokens(
        str(model.get("type") or untyped),
        ids,
        len(ids if pieces is None else pieces),
        tuple(entry["content"] for entry in entries),
        {purpose: token for purpose, token in specials.items() if type(token) is str},
        _encoding_flaws(source) + merge_flaws(source.path, model, ids),
        tuple(dict.fromkeys(framing(document.get("post_processor")))),
        lists_added=True,
    )


def _wordpiece(source: Source) -> Tokens:
    ids: dict[str, int] = {}
    flaws = []
    for index, line in enumerate(read_text(source).removesuffix("\n").split("\n")):
        token = line.rstrip(" \t")
        if token in ids:
            effect = "the token takes its last id, and a token added later would share an id with another"
            flaws.append(Flaw(index + 1, f"lists {quoted(token)} twice", effect, "Rename the repeat"))
        ids[token] = index
    remarks = _encoding_flaws(source) + malformed(source.path, flaws, "warning")
    return Tokens("WordPiece", ids, len(ids), remarks=remarks)


def _encoding_flaws(source: Source) -> tuple[Fact, ...]:
    if encoding_of(source.read(0, 4)) == "utf-8":
        return ()
    effect = "transformers would refuse the file, or read the mark as part of the first token"
    advice = "Save the file as UTF-8 without a byte order mark"
    return malformed(source.path, [Flaw(1, "starts with a byte order mark", effect, advice)])


def _sentencepiece(source: Source) -> Tokens:
    try:
        import sentencepiece
    except ImportError:
        raise needs_package(f"reading {source}", "sentencepiece", "sentencepiece") from None
    try:
        model = sentencepiece.SentencePieceProcessor(model_proto=read_bytes(source, MAX_MODEL_BYTES))
        pieces = model.id_to_piece(list(range(model.get_piece_size())))
    except (RuntimeError, ValueError):
        raise broken(source, "is a SentencePiece model that is cut short or damaged", _AGAIN) from None
    marked = {"unk": model.unk_id(), "bos": model.bos_id(), "eos": model.eos_id(), "pad": model.pad_id()}
    specials = {purpose: pieces[index] for purpose, index in marked.items() if index >= 0}
    return Tokens("sentencepiece", {p: i for i, p in enumerate(pieces)}, len(pieces), specials=specials)


def _is_ranked(head: str) -> bool:
    """Single bytes come first in a tiktoken file, and each is two letters and `==` in base64."""
    lines = head.split()[:6:2]
    return bool(_RANKED_LINE.match(head.lstrip())) and all(re.fullmatch(r"\S\S==", line) for line in lines)


def _tiktoken(source: Source) -> Tokens:
    """Tokens are spelled as byte-level BPE spells them, so that they compare with a tokenizer.json."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = {byte: 256 + place for place, byte in enumerate(b for b in range(256) if b not in plain)}
    ids = {}
    for number, line in enumerate(read_text(source).split("\n"), 1):
        if not line.strip():
            continue
        entry = _RANKED_LINE.fullmatch(line.strip())
        try:
            if entry is None:
                raise binascii.Error
            ids[base64.b64decode(entry[1]).decode("latin-1").translate(letters)] = int(entry[2])
        except binascii.Error:
            raise broken(source, f"has no base64 token and rank on line {number}", _AGAIN) from None
    return Tokens("tiktoken", ids, max(ids.values()) + 1)
