"""Text files as people save them, and the JSON, YAML and TOML documents in them."""

from __future__ import annotations

import io
import json
import re
import sys
from typing import Any, BinaryIO

from ckptcheck.records.errors import CannotCheck, over_limit
from ckptcheck.records.source import Source

MAX_TEXT_BYTES = 1 << 30
MAX_CONFIG_BYTES = 16 << 20
MAX_YAML_NODES = 2_000_000
MAX_NESTING = 100
DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

# Not `[tool.x]`, which opens a TOML table.
_JSON_START = re.compile(r'\s*(\{|\[\s*(["\[\]{\d-]|true\b|false\b|null\b|$))')


def encoding_of(head: bytes) -> str:
    """`utf-8` for a file with no byte order mark."""
    return json.detect_encoding(head)


def text_stream(stream: BinaryIO, head: bytes, errors: str = "strict") -> io.TextIOWrapper:
    """The one place where a file's bytes become text: no byte order mark, and every line ending as LF.

    `head` is how the file starts.
    """
    return io.TextIOWrapper(stream, encoding_of(head), errors)


def decoded(raw: bytes, errors: str = "strict") -> str:
    return text_stream(io.BytesIO(raw), raw, errors).read()


def read_bytes(source: Source, limit: int = MAX_TEXT_BYTES) -> bytes:
    size = source.size()
    if size > limit:
        raise over_limit(source, "bytes for a file of its kind", limit)
    return source.read(0, size)


def read_text(source: Source, limit: int = MAX_TEXT_BYTES) -> str:
    try:
        return decoded(read_bytes(source, limit))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CannotCheck(f"{source} is not UTF-8 text (line {line}); save it as UTF-8") from None


def head_text(source: Source, length: int = 4096) -> str | None:
    """How a text file starts, or None for a binary file."""
    return text_in(source.read(0, length))


def text_in(head: bytes) -> str | None:
    """None for the start of a binary file."""
    # With no mark before them, zero bytes are small numbers far more often than wide text.
    if head.startswith(b"\x80") or encoding_of(head).endswith(("-le", "-be")):
        return None
    text = decoded(head, "replace")
    return None if "\0" in text else text


def read_json(source: Source) -> Any:
    return _parsed(source, "JSON", read_text(source))


def read_toml(source: Source) -> dict[str, Any]:
    table: dict[str, Any] = _parsed(source, "TOML", read_text(source, MAX_CONFIG_BYTES))
    return table


def read_document(source: Source) -> Any:
    """A JSON, YAML or TOML file, whatever its extension."""
    suffix = source.name.rpartition(".")[2].lower()
    named = {"json": "JSON", "toml": "TOML", "yaml": "YAML", "yml": "YAML"}.get(suffix)
    # JSON goes first where it can be JSON: YAML would read 1e-5 as text.
    order = ["JSON"] if _JSON_START.match(head_text(source) or "") else []
    is_json = bool(order) and named in (None, "JSON")
    text = read_text(source, MAX_TEXT_BYTES if is_json else MAX_CONFIG_BYTES)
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
    return (head_text(source, 256) or "").lstrip().startswith("{")
