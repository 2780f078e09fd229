"""Text files as people save them, and the JSON, YAML and TOML documents in them."""

from __future__ import annotations

import codecs
import json
import sys
from typing import Any

from ckptcheck.records.errors import CannotCheck, over_limit
from ckptcheck.records.source import Source

MAX_TEXT_BYTES = 1 << 30
MAX_CONFIG_BYTES = 16 << 20
MAX_YAML_NODES = 2_000_000
MAX_NESTING = 100
DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json", ".toml")

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(head: bytes) -> str:
    return next((name for mark, name in _MARKS if head.startswith(mark)), "utf-8-sig")


def read_bytes(source: Source, limit: int = MAX_TEXT_BYTES) -> bytes:
    size = source.size()
    if size > limit:
        raise over_limit(source, "bytes for a file of its kind", limit)
    return source.read(0, size)


def read_text(source: Source, limit: int = MAX_TEXT_BYTES) -> str:
    """The text without its byte order mark, with every line ending as LF."""
    raw = read_bytes(source, limit)
    try:
        return unix_lines(raw.decode(encoding_of(raw)))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise CannotCheck(f"{source} is not UTF-8 text (line {line}); save it as UTF-8") from None


def head_text(source: Source, length: int = 4096) -> str | None:
    """How a text file starts, or None for a binary file."""
    raw = source.read(0, length)
    text = raw.decode(encoding_of(raw), "replace")
    return None if "\0" in text or raw.startswith(b"\x80") else unix_lines(text)


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(source: Source) -> Any:
    return _parsed(source, "JSON", read_text(source))


def read_toml(source: Source) -> dict[str, Any]:
    table: dict[str, Any] = _parsed(source, "TOML", read_text(source))
    return table


def read_document(source: Source) -> Any:
    """A JSON, YAML or TOML file, whatever its extension."""
    text = read_text(source)
    suffix = source.name.rpartition(".")[2].lower()
    named = {"json": "JSON", "toml": "TOML", "yaml": "YAML", "yml": "YAML"}.get(suffix)
    # JSON goes first where it can be JSON: YAML would read 1e-5 as text.
    order = ["JSON"] if text.lstrip().startswith(("{", "[")) else []
    order += ["YAML", "TOML"] if named == "YAML" else ["TOML", "YAML"]
    failures: dict[str, CannotCheck] = {}
    for language in order:
        # Broken JSON is often valid YAML with another meaning.
        if language == "YAML" and named == "JSON" and named in failures:
            break
        try:
            document = _parsed(source, language, text)
        except CannotCheck as failure:
            failures[language] = failure
            continue
        if isinstance(document, dict | list):
            return document
    if failures and (named is None or named in failures):
        raise failures[named or next(iter(failures))]
    raise CannotCheck(f"{source} holds no JSON, YAML or TOML table")


def _parsed(source: Source, language: str, text: str) -> Any:
    if language != "JSON" and len(text) > MAX_CONFIG_BYTES:
        raise over_limit(source, f"bytes for {language}", MAX_CONFIG_BYTES)
    try:
        if language == "JSON":
            return json.loads(text)
        if language == "TOML":
            return _toml(text)
        from ckptcheck.files.yaml_text import parse_yaml

        return parse_yaml(text, MAX_NESTING, MAX_YAML_NODES)
    except RecursionError:
        raise CannotCheck(f"{source} is nested too deeply to read") from None
    except ValueError as error:
        raise CannotCheck(f"{source} is not valid {language}: {error}") from None


def _toml(text: str) -> Any:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text)


def starts_as_json_object(source: Source) -> bool:
    """In UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    return source.read(0, 256).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")
