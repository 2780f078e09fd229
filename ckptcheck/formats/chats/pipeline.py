"""The `tokenizers` pipeline that transformers would build from a tokenizer's folder."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ckptcheck.files.text import read_text
from ckptcheck.formats.vocabularies.token_files import json_table, token_text
from ckptcheck.formats.vocabularies.tokenizer_classes import tokenizer_class
from ckptcheck.records.errors import broken, needs_package
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_FOLLOW_THE_FILE = ("", "TokenizersBackend", "PreTrainedTokenizer")
_MATCHING = ("single_word", "lstrip", "rstrip", "normalized", "special")


class TextPipeline:
    """Loaded when it is first used, and once for all threads. It pickles as its file and settings."""

    def __init__(self, file: Source, settings: Mapping[str, Any], added: Sequence[str]) -> None:
        self.file, self._settings, self._added = file, settings, added
        self._lock = threading.Lock()
        self._loaded: Any = None
        self.class_name = str(settings.get("tokenizer_class") or "").removesuffix("Fast")
        kind = tokenizer_class(self.class_name)
        usual = {f"{purpose}_token": token for purpose, token in kind.specials.items()} if kind else {}
        stated = {name: token_text(value) for name, value in settings.items() if name.endswith("_token")}
        # As a template knows them: `bos_token`, `eos_token` and so on.
        self.named_tokens = {name: token for name, token in (usual | stated).items() if token}

    def __reduce__(self) -> tuple[Any, ...]:
        return TextPipeline, (self.file, self._settings, self._added)

    @property
    def is_exact(self) -> bool:
        """Any other class may put steps of its own in place of the file's."""
        return self.class_name in _FOLLOW_THE_FILE or self.class_name in _REBUILDS

    @property
    def tokenizer(self) -> Any:
        with self._lock:
            if self._loaded is None:
                self._loaded = self._load()
            return self._loaded

    def id_of(self, name: str) -> int | None:
        """Of a named token."""
        token = self.named_tokens.get(name)
        return self.tokenizer.token_to_id(token) if token else None

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=False))

    def _load(self) -> Any:
        try:
            import tokenizers
        except ImportError:
            raise needs_package("encoding or decoding text", "tokenizers 'jinja2>=3.1.6'", "chat") from None
        text = read_text(self.file)
        try:
            tokenizer = tokenizers.Tokenizer.from_str(text)
        except Exception as error:  # The library raises nothing narrower.
            raise broken(self.file, f"is refused by the tokenizers library: {str(error)[:200]}") from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if isinstance(tokenizer.model, tokenizers.models.BPE) and self.class_name in _REBUILDS:
            _REBUILDS[self.class_name](tokenizer, self._settings)
        self._add_tokens(tokenizer)
        return tokenizer

    def _add_tokens(self, tokenizer: Any) -> None:
        """Those that only the files beside tokenizer.json name."""
        from tokenizers import AddedToken

        table = self._settings.get("added_tokens_decoder")
        entries = sorted(table.items(), key=lambda e: (len(e[0]), e[0])) if isinstance(table, dict) else []
        further = self._settings.get("extra_special_tokens") or self._settings.get(
            "additional_special_tokens"
        )
        listed = list(further.values() if isinstance(further, dict) else further or ())
        known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
        for entry in [*(entry for _, entry in entries), *self.named_tokens.values(), *listed, *self._added]:
            if (content := token_text(entry)) and content not in known:
                stated = entry if isinstance(entry, dict) else {"special": True, "normalized": False}
                flags = {name: bool(stated[name]) for name in _MATCHING if name in stated}
                tokenizer.add_tokens([AddedToken(content, **flags)])
                known.add(content)


def is_pipeline(vocabulary: Vocabulary) -> bool:
    """Whether its file says how text is split, as well as what the tokens are."""
    return vocabulary.name == "tokenizer" and bool(re.search(r"(?<!vocab)\.json$", vocabulary.path))


def pipeline_of(file: Source, end_token: str | None = None, added: Sequence[str] = ()) -> TextPipeline:
    """`file` is a tokenizer.json. A trainer may replace its end token, and add tokens."""
    settings = json_table(file.parent.child("tokenizer_config.json"))
    if "added_tokens_decoder" not in settings:
        settings |= json_table(file.parent.child("special_tokens_map.json"))
    settings.pop("chat_template", None)
    if end_token:
        settings["eos_token"] = end_token
    return TextPipeline(file, settings, added)


def _as_gpt2(tokenizer: Any, settings: Mapping[str, Any]) -> None:
    from tokenizers import pre_tokenizers

    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(
        add_prefix_space=bool(settings.get("add_prefix_space"))
    )


def _as_qwen2(tokenizer: Any, settings: Mapping[str, Any]) -> None:
    from tokenizers import Regex, normalizers, pre_tokenizers

    words = pre_tokenizers.Split(Regex(_QWEN_WORDS), behavior="isolated")
    spaced = bool(settings.get("add_prefix_space"))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [words, pre_tokenizers.ByteLevel(add_prefix_space=spaced, use_regex=False)]
    )


def _as_llama(tokenizer: Any, settings: Mapping[str, Any]) -> None:
    from tokenizers import pre_tokenizers

    steps = tokenizer.pre_tokenizer
    if steps is not None and "ByteLevel" in steps.__getstate__().decode():
        return  # transformers takes the class for a mistake, and follows the file.
    scheme = "always" if settings.get("legacy") else "first"
    if settings.get("add_prefix_space") is False:
        scheme = "never"
    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)


def _as_gemma(tokenizer: Any, _settings: Mapping[str, Any]) -> None:
    from tokenizers import normalizers, pre_tokenizers

    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", behavior="merged_with_previous")


# These classes keep only the file's tokens, merges and post-processor.
_REBUILDS: dict[str, Callable[[Any, Mapping[str, Any]], None]] = {
    "GPT2Tokenizer": _as_gpt2,
    "Qwen2Tokenizer": _as_qwen2,
    "LlamaTokenizer": _as_llama,
    "GemmaTokenizer": _as_gemma,
}
