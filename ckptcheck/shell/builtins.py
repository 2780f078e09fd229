"""The commands that change the shell itself, and the few whose output needs nothing to be run."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from itertools import zip_longest

from ckptcheck.shell import conditions
from ckptcheck.shell.arithmetic import calculate
from ckptcheck.shell.conditions import Truth
from ckptcheck.shell.disk import resolve
from ckptcheck.shell.evaluator import Leave, Shell
from ckptcheck.shell.nested import evaluate, source
from ckptcheck.shell.pieces import number_range
from ckptcheck.shell.words import Word, is_known, unknown

Builtin = Callable[[Shell, Sequence[Word]], Truth]

_CONVERSION = re.compile(r"%(0?\d{0,2})([sd])")


def _operands(words: Sequence[Word]) -> list[Word]:
    return [word for word in words[1:] if not re.fullmatch(r"--?[A-Za-z-]*", word.text)]


def _whole(text: str) -> int | None:
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else None


def _cd(shell: Shell, words: Sequence[Word]) -> Truth:
    scope, given = shell.scope, _operands(words)
    default = scope.text("OLDPWD" if words[-1].text == "-" else "HOME") or unknown("cd")
    folder = resolve(scope.folder, given[0].text if given else default)
    absent = shell.disk.find(folder).state == "absent"
    if given and is_known(folder):
        shell.observer.landmark(not absent)
    if absent and shell.deciding:
        return False
    if absent and given and not shell.depends_on:
        shell.observer.needs(given[0], folder, "cd would fail, so the paths after it were not followed")
    if words[0].text == "pushd":
        scope.pushed = (*scope.pushed, scope.folder)
    scope.set("OLDPWD", scope.folder)
    scope.folder = unknown(f"cd {given[0].text if given else ''}") if absent else folder
    return None if shell.deciding and not os.path.isdir(folder) else True


def _popd(shell: Shell, _words: Sequence[Word]) -> Truth:
    if shell.scope.pushed:
        shell.scope.folder, shell.scope.pushed = shell.scope.pushed[-1], shell.scope.pushed[:-1]
    return True


def _set(shell: Shell, words: Sequence[Word]) -> Truth:
    texts = [word.text for word in words[1:]]
    if "--" in texts:
        shell.scope.arguments = tuple(texts[texts.index("--") + 1 :])
    elif texts and texts[0][:1] not in "-+":
        shell.scope.arguments = tuple(texts)
    elif texts and ("allexport" in texts or "a" in texts[0]):
        shell.scope.exports_all = texts[0].startswith("-")
    return True


def _shift(shell: Shell, words: Sequence[Word]) -> Truth:
    places = _whole(words[1].text) if words[1:] else 1
    shell.scope.arguments = (unknown("$@"),) if places is None else shell.scope.arguments[places:]
    return True


def _leave(shell: Shell, words: Sequence[Word]) -> Truth:
    given = _whole(words[1].text) if words[1:] else 0
    raise Leave(words[0].text, words[0].spot, None if given is None else given == 0, given or 1)


def _read(shell: Shell, words: Sequence[Word]) -> Truth:
    options = "".join(word.text for word in words[1:] if word.text.startswith("-"))
    names = [word.text for word in _operands(words) if word.text.isidentifier()]
    takes_all = "d" in options and any(not word.text for word in words)
    is_plain = words[0].text == "read" and set(options) <= set("-rad" if takes_all else "-ra")
    given = shell.input
    if not (given and names and is_plain and not shell.deciding and (is_known(given.text) or takes_all)):
        shell.forget(names)
        return None if shell.deciding else True
    line = given.text if takes_all else given.text.partition("\n")[0]
    separators = shell.scope.text("IFS")
    if "a" in options:
        items = {str(place): part for place, part in enumerate(_read_fields(line, separators))}
        shell.scope.set(names[0], items, given.spot)
        return True
    for name, part in zip_longest(names, _read_fields(line, separators, len(names)), fillvalue=""):
        shell.scope.set(name, part, given.spot)
    return True


def _read_fields(line: str, separators: str | None, most: int | None = None) -> list[str]:
    """As `read` splits a line. The last of `most` fields takes all that is left."""
    if separators is None:
        separators = " \t\n"
    blanks = "".join(character for character in separators if character.isspace())
    line = line.strip(blanks)
    if not separators or most == 1:
        return [line]
    between = f"[{re.escape(separators)}]"
    if blanks == separators:
        between += "+"
    return re.split(between, line, maxsplit=most - 1 if most else 0)


def _getopts(shell: Shell, words: Sequence[Word]) -> Truth:
    scope, place = shell.scope, _whole(shell.scope.text("OPTIND") or "1")
    if len(words) != 3 or place is None:
        return None
    option, value, *_ = (*scope.arguments[place - 1 :], "", "")
    scope.set("OPTIND", str(place))
    if not re.match(r"-\w", option):
        return False
    takes_value = f"{option[1]}:" in words[1].text
    scope.set(words[2].text, option[1] if option[1] in words[1].text else "?")
    scope.set("OPTARG", (option[2:] or value) if takes_value else "")
    scope.set("OPTIND", str(place + 1 + (takes_value and not option[2:])))
    return True


def _let(shell: Shell, words: Sequence[Word]) -> Truth:
    for word in words[1:]:
        calculate(word.text, shell.scope)
    return True


def _printf(shell: Shell, words: Sequence[Word]) -> Truth:
    texts = [word.text for word in words[1:]]
    name, texts = (texts[1], texts[2:]) if texts[:1] == ["-v"] and texts[1:] else (None, texts)
    result = _formatted(texts[0], texts[1:]) if texts else None
    if name:
        shell.scope.set(name, unknown(f"${name}") if result is None else result)
    else:
        shell.write(result)
    return True


def _formatted(template: str, values: list[str]) -> str | None:
    conversions = _CONVERSION.findall(template)
    template = template.replace("\\n", "\n")
    if not len(conversions) == len(values) == template.count("%") or "\\" in template:
        return None
    typed = [
        _whole(value) if kind == "d" else value for (_, kind), value in zip(conversions, values, strict=True)
    ]
    return None if None in typed else template % tuple(typed)


def _printing(result: Callable[[Shell, list[str]], str | None]) -> Builtin:
    def builtin(shell: Shell, words: Sequence[Word]) -> Truth:
        if shell.output is not None:
            text = result(shell, [word.text for word in words[1:]])
            shell.write(None if text is None else text + "\n")
        return True

    return builtin


def _of_path(result: Callable[[Shell, str], str]) -> Builtin:
    def of_path(shell: Shell, texts: list[str]) -> str | None:
        paths = [text for text in texts if text not in ("--", "-f", "-e", "-m")]
        return result(shell, paths[0].rstrip("/") or "/") if len(paths) == 1 and is_known(paths[0]) else None

    return _printing(of_path)


def _basename(_shell: Shell, texts: list[str]) -> str | None:
    texts = [text for text in texts if text != "--"]
    if not 1 <= len(texts) <= 2 or texts[0].startswith("-"):
        return None
    name = os.path.basename(texts[0].rstrip("/"))
    return name.removesuffix("".join(texts[1:])) if is_known(name) else None


def _real_path(shell: Shell, text: str) -> str:
    path = resolve(shell.scope.folder, text)
    return os.path.realpath(path) if is_known(path) else path


def _seq(_shell: Shell, texts: list[str]) -> str | None:
    numbers = [number for text in texts if (number := _whole(text)) is not None]
    if len(numbers) != len(texts) or not 1 <= len(numbers) <= 3:
        return None
    step = numbers[1] if len(numbers) == 3 else 1
    return "\n".join(number_range(numbers[0] if numbers[1:] else 1, numbers[-1], step)) if step else None


def _echo(_shell: Shell, texts: list[str]) -> str | None:
    return None if texts and texts[0] in ("-n", "-e", "-ne", "-en") else " ".join(texts)


def _expr(shell: Shell, texts: list[str]) -> str | None:
    result = (
        calculate(" ".join(texts), shell.scope) if all(not text[:1].isalpha() for text in texts) else None
    )
    return None if result is None else str(result)


BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys((":", "true", "trap", "ulimit", "umask", "wait", "shopt", "alias"), lambda _s, _w: True),
    **dict.fromkeys(("exit", "return", "break", "continue"), _leave),
    **dict.fromkeys(("read", "mapfile", "readarray"), _read),
    **dict.fromkeys(("cd", "pushd"), _cd),
    **dict.fromkeys(("source", "."), source),
    **dict.fromkeys(("realpath", "readlink"), _of_path(_real_path)),
    "false": lambda _shell, _words: False,
    "popd": _popd,
    "set": _set,
    "shift": _shift,
    "getopts": _getopts,
    "let": _let,
    "eval": evaluate,
    "test": lambda shell, words: conditions.test(shell, words[1:]),
    "[": lambda shell, words: conditions.test(shell, words[1:-1]),
    "printf": _printf,
    "echo": _printing(_echo),
    "expr": _printing(_expr),
    "pwd": _printing(lambda shell, _texts: shell.scope.folder),
    "seq": _printing(_seq),
    "basename": _printing(_basename),
    "dirname": _of_path(lambda _shell, path: os.path.dirname(path) or "."),
}
