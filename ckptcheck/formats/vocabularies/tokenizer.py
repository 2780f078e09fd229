"""A Hugging Face tokenizer: one file of tokens, and the files beside it that add to them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ckptcheck.formats.checkpoints.bad_downloads import refuse_failed_download
from ckptcheck.formats.vocabularies import token_files
from ckptcheck.formats.vocabularies.maps import find_specials
from ckptcheck.formats.vocabularies.token_files import Tokens, json_table, token_text
from ckptcheck.formats.vocabularies.tokenizer_classes import tokenizer_class
from ckptcheck.formats.vocabularies.tokenizer_parts import framing_flaws
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Skipped
from ckptcheck.records.locking import lockable
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count, listing

# The files that can hold the tokens. transformers takes the first that is there.
MAIN_FILES = (
    *("tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model", "spiece.model"),
    *("sentencepiece.bpe.model", "sentencepiece.model", "spm.model"),
)
SIDE_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt")

# In the order in which transformers appends those that are missing.
_PURPOSES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
_FOLLOW_THE_FILE = ("PreTrainedTokenizerFast", "TokenizersBackend")
_PLACEHOLDER = re.compile(r"\[unused\d+\]|<unused\d+>|<\|reserved_\w*\d\|>|madeupword\d{4,}|\[PAD\d+\]")


@lockable("tokenizer")
def read(source: Source) -> list[Vocabulary]:
    if source.name in SIDE_FILES:
        return in_folder(source.parent)
    folder = source.parent
    is_part = source.name in MAIN_FILES and any(folder.child(name).is_file() for name in SIDE_FILES)
    tokens = token_files.read(source, is_part)
    return [_assemble(source, tokens)] if tokens else []


def in_folder(folder: Source) -> list[Vocabulary]:
    for name in MAIN_FILES:
        if (file := folder.child(name)).is_file():
            refuse_failed_download(file)
            if found := read(file):
                return found
    return []


def placeholders(tokens: Iterable[str]) -> frozenset[str]:
    return frozenset(token for token in tokens if token[:1] in "[<m" and _PLACEHOLDER.fullmatch(token))


def _assemble(source: Source, tokens: Tokens) -> Vocabulary:
    # A file under another name is not the one that the files beside it speak of.
    settings = _settings(source.parent) if source.name in MAIN_FILES else {}
    class_name = str(settings.get("tokenizer_class") or "")
    kind = tokenizer_class(class_name)
    ids, base = dict(tokens.ids), tokens.next_id
    remarks: tuple[Fact | Skipped, ...] = tokens.remarks
    if tokens.format == "sentencepiece" and kind:
        arranged = kind.arranged(list(ids), settings)
        ids, base = {token: index for index, token in enumerate(arranged)}, len(arranged)
    elif tokens.format == "sentencepiece" and class_name:
        why = "it may add or move tokens; save the tokenizer with a tokenizer.json"
        remarks += (Skipped(f"what {class_name} makes of {source}", why, "token-order"),)
    named = dict(kind.specials) if kind else {}
    named |= {p: token_text(settings[f"{p}_token"]) for p in _PURPOSES if f"{p}_token" in settings}
    wanted = [*tokens.added, *_added(settings), *(named.get(purpose, "") for purpose in _PURPOSES)]
    # Whatever id a file gives an added token, it gets the next free one.
    added = [token for token in dict.fromkeys([*wanted, *_further_specials(settings)]) if token not in ids]
    added = [token for token in added if token]
    ids |= {token: base + place for place, token in enumerate(added)}
    # A named class may build its own post-processor in place of the file's.
    is_followed = not settings.get("tokenizer_class") or class_name in _FOLLOW_THE_FILE
    remarks += framing_flaws(source.path, tokens.framing, ids, is_followed)
    specials = {purpose: ids[token] for purpose, token in named.items() if token}
    own = {purpose: ids[token] for purpose, token in tokens.specials.items() if token in ids}
    return Vocabulary(
        source.path,
        tokens.format,
        ids,
        max(max(ids.values(), default=-1) + 1, base),
        name="tokenizer",
        role="tokens",
        specials=specials or own or find_specials(ids),
        size_reason=f"{count(base, 'token')} and {len(added)} added ({listing(added)})" if added else "",
        fillers=placeholders(ids),
        allows_padding=True,
        added=tuple(added),
        remarks=remarks,
        unsplit=frozenset(filter(None, [*wanted, *_further_specials(settings)]))
        if tokens.lists_added
        else None,
    )


def _settings(folder: Source) -> dict[str, Any]:
    """tokenizer_config.json, completed from the older files and from the model's config."""
    settings = json_table(folder.child("tokenizer_config.json"))
    if "added_tokens_decoder" not in settings:
        settings |= json_table(folder.child("special_tokens_map.json"))
        added = json_table(folder.child("added_tokens.json"))
        settings["added_tokens_decoder"] = {str(index): token for token, index in added.items()}
    if not settings.get("tokenizer_class"):
        config = json_table(folder.child("config.json"))
        settings["tokenizer_class"] = config.get("tokenizer_class") or config.get("model_type")
    return settings


def _added(settings: Mapping[str, Any]) -> list[str]:
    table = settings.get("added_tokens_decoder")
    entries = table.items() if isinstance(table, dict) else ()
    return [token_text(token) for _, token in sorted(entries, key=lambda entry: (len(entry[0]), entry[0]))]


def _further_specials(settings: Mapping[str, Any]) -> list[str]:
    listed = settings.get("extra_special_tokens") or settings.get("additional_special_tokens")
    values = listed.values() if isinstance(listed, dict) else listed if isinstance(listed, list) else ()
    return [token_text(token) for token in values]
