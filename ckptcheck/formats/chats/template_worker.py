"""Renders a chat template, as a process of its own: the template is untrusted, and may never finish.

It reads lines of JSON and answers each: first the template, and then batches of chats. Jinja's sandbox keeps
the template from Python's objects, and the system ends the process when its time or memory is spent.
It is started by its path, and imports nothing from ckptcheck.
"""

from __future__ import annotations

import faulthandler
import json
import re
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from os.path import commonprefix
from typing import Any, NamedTuple

MAX_MEMORY_BYTES = 2 << 30
# CPU time: for a batch, for each chat of it, and for each pair of a chat's messages.
BATCH_SECONDS = 3
CHAT_SECONDS = 0.01
PAIR_SECONDS = 0.0001
# The text of a batch: for each chat, and for each character that was sent.
CHAT_CHARACTERS = 50_000
GROWTH = 10
# The exit status that says which limit was passed.
TOO_MUCH_TIME = 1 if sys.platform == "win32" else -signal.SIGPROF
TOO_MUCH_MEMORY, TOO_MUCH_TEXT = 3, 4

# What stands for a message's content in an outline. No filter changes digits.
_BLANK = "7390{:06}0937"
_BLANKS = re.compile(r"7390(\d{6})0937")
_ANCHOR_CHARACTERS = 24
_REASONING = ("reasoning_content", "thinking", "reasoning")

Chat = Sequence[Mapping[str, Any]]
Spans = list[tuple[int, int]]


class Outline(NamedTuple):
    """A chat rendered with blanks for its contents, which shows where each goes."""

    # The template's own text, before each blank and after the last.
    frames: list[str]
    # The message of each blank.
    messages: list[int]
    answers: Spans


class TemplateRunner:
    """The environment is that of transformers' `apply_chat_template`."""

    def __init__(self, source: str, tokens: Mapping[str, str]) -> None:
        from jinja2 import TemplateError, ext, nodes, sandbox

        runner = self
        self._tokens, self._has_blocks = tokens, False
        self._written = 0
        self._blocks: Spans = []
        self._outline_of_roles = lru_cache(1024)(self._plain_outline)
        self.room = 0

        class GenerationTag(ext.Extension):
            tags = {"generation"}  # noqa: RUF012

            def parse(self, parser: Any) -> Any:
                line = next(parser.stream).lineno
                body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
                runner._has_blocks = True
                return nodes.CallBlock(self.call_method("mark"), [], [], body).set_lineno(line)

            def mark(self, caller: Callable[[], str]) -> str:
                text = caller()
                runner._blocks.append((runner._written, runner._written + len(text)))
                return text

        def raise_exception(message: str) -> None:
            raise TemplateError(message)

        environment = sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, ext.loopcontrols]
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = raise_exception
        environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
        self._template = environment.from_string(source)

    def answer(self, chat: Chat, prompt: int | None, keywords: Mapping[str, Any], masks: bool) -> list[Any]:
        """The text, that of the prompt, where the answers are, and the parts that the text lacks."""
        chat = [_with_reasoning(message) for message in chat]
        text = self._render(chat, keywords)
        blocks = self._blocks
        opening = None if prompt is None else self._render(chat[:prompt], keywords, asks=True)
        self.room -= len(text) + len(opening or "")
        if not keywords and all(len(m) == 2 and isinstance(m.get("content"), str) for m in chat):
            outline = self._outline_of_roles(tuple(message["role"] for message in chat), masks)
        else:
            outline = self._outline(chat, keywords, masks)
        answers: Spans | None = blocks
        if masks and not self._has_blocks:
            answers = _filled(outline, chat, text) if outline else None
        if answers is None:
            answers = self._answers(chat, keywords, text)
        return [text, opening, answers, _dropped(outline, chat, text)]

    def _render(self, chat: Chat, keywords: Mapping[str, Any], asks: bool = False) -> str:
        given = {"tools": None, "documents": None, **self._tokens, **keywords}
        given |= {"messages": chat, "add_generation_prompt": asks}
        pieces = []
        self._written, self._blocks = 0, []
        for piece in self._template.generate(given):
            pieces.append(piece)
            self._written += len(piece)
            if self._written > self.room:
                sys.exit(TOO_MUCH_TEXT)
        return "".join(pieces)

    def _tried(self, chat: Chat, keywords: Mapping[str, Any], asks: bool = False) -> str | None:
        """For a chat that is not the user's, so that a refusal means nothing."""
        try:
            return self._render(chat, keywords, asks)
        except MemoryError:
            raise
        except Exception:
            return None

    def _plain_outline(self, roles: Sequence[str], masks: bool) -> Outline | None:
        return self._outline([{"role": role, "content": ""} for role in roles], {}, masks)

    def _outline(self, chat: Chat, keywords: Mapping[str, Any], masks: bool) -> Outline | None:
        blanked = [
            {**message, "content": _BLANK.format(number)} if _is_plain(message) else message
            for number, message in enumerate(chat)
        ]
        text = self._tried(blanked, keywords)
        if text is None:
            return None
        parts = _BLANKS.split(text)
        answers = self._answers(blanked, keywords, text) if masks and not self._has_blocks else []
        return Outline(parts[::2], [int(number) for number in parts[1::2]], answers)

    def _answers(self, chat: Chat, keywords: Mapping[str, Any], text: str) -> Spans:
        """What each answer adds to the prompt before it. A template may rewrite the turns before the last."""
        spans, end = [], 0
        for number, message in enumerate(chat):
            if message["role"] != "assistant":
                continue
            content = message["content"].strip() if _is_plain(message) else ""
            before = self._tried(chat[:number], keywords, asks=True) or ""
            start = max(_shared(before, text), end)
            if content and not (before and text.startswith(before)):
                start = max(text.find(content, start), start)
            end = _end_of_answer(text, start, content, self._tried(chat[: number + 1], keywords) or "")
            spans.append((start, end))
        return spans


def _shared(one: str, other: str) -> int:
    return len(one) if other.startswith(one) else len(commonprefix([one, other]))  # noqa: RUF071


def _end_of_answer(text: str, start: int, content: str, as_last: str) -> int:
    """`as_last` is the chat rendered as far as this answer."""
    if as_last and text.startswith(as_last):
        return max(len(as_last), start)
    closing = as_last.rpartition(content[-_ANCHOR_CHARACTERS:])[2] if content else ""
    if content and (found := text.find(content, start)) >= 0:
        end = found + len(content)
    elif closing.strip() and (found := text.find(closing.split()[0], start)) >= 0:
        end, closing = found, closing.lstrip()
    else:
        return max(_shared(as_last, text), start)
    return end + _shared(closing, text[end : end + len(closing)])


def _filled(outline: Outline, chat: Chat, text: str) -> Spans | None:
    """The outline's answers in the real text. None where that is not the outline with its blanks filled."""
    if any(number >= len(chat) or not _is_plain(chat[number]) for number in outline.messages):
        return None
    given = [chat[number]["content"] for number in outline.messages]
    for contents in (given, [content.strip() for content in given]):
        if text == "".join(
            frame + content for frame, content in zip(outline.frames, [*contents, ""], strict=True)
        ):
            edges = _moved([edge for span in outline.answers for edge in span], outline.frames, contents)
            return list(zip(edges[::2], edges[1::2], strict=True))
    return None


def _moved(edges: Sequence[int], frames: Sequence[str], contents: Sequence[str]) -> list[int]:
    width = len(_BLANK.format(0))
    moved, blanks, passed, shift = [], 0, 0, 0
    for edge in edges:
        while blanks < len(contents) and passed + len(frames[blanks]) + width <= edge:
            passed += len(frames[blanks]) + width
            shift += len(contents[blanks]) - width
            blanks += 1
        moved.append(edge + shift)
    return moved


def _dropped(outline: Outline | None, chat: Chat, text: str) -> list[str]:
    parts = []
    placed = set(outline.messages if outline else range(len(chat)))
    for number, message in enumerate(chat):
        if number not in placed and _is_plain(message) and message["content"].strip():
            parts.append(f"the {message['role']} message")
        calls = message.get("tool_calls")
        if isinstance(calls, list) and any(_name_of(call) not in text for call in calls):
            parts.append("a tool call")
    return list(dict.fromkeys(parts))


def _name_of(call: Any) -> str:
    function = call.get("function") or call if isinstance(call, dict) else None
    return str(function.get("name") or "") if isinstance(function, dict) else ""


def _is_plain(message: Mapping[str, Any]) -> bool:
    return isinstance(message.get("content"), str) and not message.get("tool_calls")


def _with_reasoning(message: Mapping[str, Any]) -> Mapping[str, Any]:
    for name in _REASONING:
        if name in message:
            return {"thinking": message[name], **message, "reasoning_content": message[name]}
    return message


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _outcome(work: Callable[..., Any], *arguments: Any) -> Any:
    """A failure becomes its message. A template can raise anything."""
    try:
        return work(*arguments)
    except MemoryError:
        raise
    except Exception as error:
        line = getattr(error, "lineno", None)
        return f"{str(error)[:200] or type(error).__name__}{f' (line {line})' if line else ''}"


def _reply(value: Any) -> None:
    print(json.dumps(value), flush=True)


def _allow(seconds: float) -> None:
    """From now on. Either timer ends the process even in the middle of one long operation."""
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(seconds, exit=True)
        return
    import resource

    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    # macOS refuses this limit.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))


def _serve() -> None:
    sys.path[:], source, tokens = json.loads(sys.stdin.readline())
    import jinja2.sandbox  # noqa: F401

    _allow(BATCH_SECONDS)
    runner = _outcome(TemplateRunner, source, tokens)
    _reply(runner if isinstance(runner, str) else None)
    for line in sys.stdin:
        jobs = json.loads(line)
        seconds = sum(CHAT_SECONDS + PAIR_SECONDS * len(chat) ** 2 for chat, *_ in jobs)
        _allow(BATCH_SECONDS + seconds)
        runner.room = CHAT_CHARACTERS * len(jobs) + GROWTH * len(line)
        _reply([_outcome(runner.answer, *job) for job in jobs])


if __name__ == "__main__":
    try:
        _serve()
    except MemoryError:
        sys.exit(TOO_MUCH_MEMORY)
