"""A model's chat template, and the process that renders chats with it."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ckptcheck.files.text import MAX_CONFIG_BYTES, read_text
from ckptcheck.formats.chats import template_worker as worker
from ckptcheck.formats.chats.layouts import Example
from ckptcheck.formats.vocabularies.token_files import json_table
from ckptcheck.records.errors import CannotCheck, needs_package
from ckptcheck.records.raw_text import ChatTemplate
from ckptcheck.records.source import Source

# Earlier versions have known ways out of the sandbox.
LEAST_JINJA = (3, 1, 6)
# What is meant to be one token. Zephyr and Tulu spell their roles in pieces by design, as Llama 2 its [INST].
MARKER = re.compile(
    r"<[|\uff5c](?!(?:user|assistant|system)\|)[\w\u2581]{1,40}[|\uff5c]>|<\w+_of_turn>|</?s>"
)


class Rendered(NamedTuple):
    text: str
    prompt: str | None
    # In characters.
    answers: Sequence[Sequence[int]] = ()
    dropped: Sequence[str] = ()


def template_file(source: Source) -> ChatTemplate:
    return ChatTemplate(source.path, read_text(source, MAX_CONFIG_BYTES))


def templates_in(folder: Source) -> dict[str, ChatTemplate]:
    """By name, as transformers finds them beside a tokenizer. Files beat the tokenizer's config."""
    files = {"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"}
    sources = {name: folder.child(file) for name, file in files.items()}
    if found := {name: template_file(source) for name, source in sources.items() if source.is_file()}:
        return found
    config = folder.child("tokenizer_config.json")
    stated = json_table(config).get("chat_template")
    if isinstance(stated, list):
        stated = {str(each.get("name")): each.get("template") for each in stated if isinstance(each, dict)}
    named = stated if isinstance(stated, dict) else {"default": stated}
    texts = {name: named.get(name) for name in files}
    return {name: ChatTemplate(config.path, text) for name, text in texts.items() if isinstance(text, str)}


class Renderer:
    """For one thread. `syntax_error` says why the template cannot be used at all."""

    def __init__(self, template: ChatTemplate, tokens: Mapping[str, str]) -> None:
        _require_jinja()
        self._template = template
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        # Not the working folder, which may be a model's, with any Python files in it.
        path = [entry for entry in sys.path if os.path.abspath(entry) != os.getcwd()]
        self.syntax_error: str | None = self._ask([path, template.text, tokens])

    def render(self, chats: Sequence[tuple[Example, bool]]) -> list[Rendered | str]:
        """Each chat comes with whether its answers are to be found. A string is the template's refusal."""
        answers = self._ask([[*example, masks] for example, masks in chats])
        return [each if isinstance(each, str) else Rendered(*each) for each in answers]

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:
            pass

    def _ask(self, request: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request, default=str).encode() + b"\n")
            self._process.stdin.flush()
        line = self._process.stdout.readline()
        if line.endswith(b"\n"):
            return json.loads(line)
        status = self._process.wait()
        self.close()
        causes = {
            worker.TOO_MUCH_TIME: f"runs past its limit of {worker.BATCH_SECONDS} seconds",
            worker.TOO_MUCH_MEMORY: f"needs more than its limit of {worker.MAX_MEMORY_BYTES >> 30} GiB",
            worker.TOO_MUCH_TEXT: f"writes more than its limit of {worker.CHAT_CHARACTERS} characters a chat",
        }
        cause = causes.get(status, f"ended the process that rendered it, with status {status}")
        raise CannotCheck(f"the chat template in {self._template.path} {cause}")


def _require_jinja() -> None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        installed = tuple(int(part) for part in version("jinja2").split(".")[:3] if part.isdigit())
    except PackageNotFoundError:
        installed = ()
    if installed < LEAST_JINJA:
        raise needs_package("a chat template", "'jinja2>=3.1.6'", "chat")
