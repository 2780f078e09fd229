"""What `cp`, `mkdir`, `wget` and their kind would do to the files."""

from __future__ import annotations

import os
from collections.abc import Callable

from ckptcheck.shell.disk import Change, Disk, resolve
from ckptcheck.shell.words import Command, is_known


def _operands(command: Command) -> list[str]:
    return [word.text for word in command.words[1:] if word.text and not word.text.startswith("-")]


def _option(command: Command, short: str, *long: str) -> str | None:
    texts = [word.text for word in command.words[1:]]
    for text, following in zip(texts, [*texts[1:], None], strict=False):
        name, _, value = text.partition("=")
        if name in long:
            return value or following
        if text.startswith("-") and text[1:].isalpha() and text.endswith(short):
            return following
    return None


def _record(command: Command, disk: Disk, text: str, change: Change) -> None:
    path = resolve(command.folder, text)
    disk.record(path, change, command.depends_on is None)
    if change.kind in ("copy", "write") and is_known(path):
        disk.record(os.path.dirname(path), Change("add", change.spot))


def _make_folders(command: Command, disk: Disk) -> None:
    for text in _operands(command):
        _record(command, disk, text, Change("folder", command.words[0].spot))


def _touch(command: Command, disk: Disk) -> None:
    for path in (resolve(command.folder, text) for text in _operands(command)):
        if is_known(path) and not os.path.exists(path):
            disk.record(path, Change("write", command.words[0].spot), command.depends_on is None)


def _remove(command: Command, disk: Disk) -> None:
    for text in _operands(command):
        _record(command, disk, text, Change("remove", command.words[0].spot))


def _copy(command: Command, disk: Disk) -> None:
    name, spot, sources = os.path.basename(command.words[0].text), command.words[0].spot, _operands(command)
    into = _option(command, "t", "--target-directory") if name != "rsync" else None
    if into in sources:
        sources.remove(into)
    if not sources:
        return
    destination = into or (sources.pop() if sources[1:] else ".")
    is_folder = (
        into
        or sources[1:]
        or destination.endswith("/")
        or disk.is_folder(resolve(command.folder, destination))
    )
    is_symbolic = name == "ln" and any(w.text.startswith("-") and "s" in w.text for w in command.words[1:])
    for text in sources:
        contents = text.endswith("/.") or (name == "rsync" and text.endswith("/"))
        inside = os.path.basename(text.rstrip("/")) if is_folder and not contents else ""
        target = resolve(command.folder, os.path.join(destination, inside))
        # A symbolic link's text is read from the link's own folder.
        origin = resolve(os.path.dirname(target) if is_symbolic else command.folder, text)
        is_local = ":" not in text and is_known(origin)
        if origin != target:
            _record(
                command, disk, target, Change("copy", spot, origin) if is_local else Change("write", spot)
            )
            if name == "mv":
                _record(command, disk, origin, Change("remove", spot))


def _download(command: Command, disk: Disk) -> None:
    spot, is_curl = command.words[0].spot, command.words[0].text.endswith("curl")
    named = _option(command, "o", "--output") if is_curl else _option(command, "O", "--output-document")
    folder = _option(command, "P", "--directory-prefix", "--output-dir") or "."
    addresses = [text for text in _operands(command) if "://" in text or not is_known(text)]
    for name in [named] if named else [os.path.basename(text.partition("?")[0]) for text in addresses]:
        if name not in ("-", ""):
            _record(command, disk, os.path.join(folder, name), Change("write", spot))


def _unpack(command: Command, disk: Disk) -> None:
    folder = _option(command, "d" if command.words[0].text.endswith("unzip") else "C", "--directory")
    disk.record(resolve(command.folder, folder or "."), Change("maybe", command.words[0].spot))


def _decompress(command: Command, disk: Disk) -> None:
    for text in _operands(command):
        disk.record(
            resolve(command.folder, os.path.splitext(text)[0]), Change("maybe", command.words[0].spot)
        )


def _git(command: Command, disk: Disk) -> None:
    operands = _operands(command)
    if operands[:1] == ["clone"] and operands[1:]:
        name = (
            os.path.basename(operands[-1].rstrip("/")).removesuffix(".git")
            if ":" in operands[-1]
            else operands[-1]
        )
        disk.record(resolve(command.folder, name), Change("maybe", command.words[0].spot))
    elif operands[:1] in (["pull"], ["checkout"], ["switch"], ["lfs"], ["submodule"]):
        disk.record_anywhere(command.words[0].spot)


FILE_COMMANDS: dict[str, Callable[[Command, Disk], None]] = {
    "mkdir": _make_folders,
    "rm": _remove,
    "git": _git,
    **dict.fromkeys(("touch", "tee"), _touch),
    **dict.fromkeys(("cp", "mv", "ln", "rsync", "scp"), _copy),
    **dict.fromkeys(("wget", "curl"), _download),
    **dict.fromkeys(("tar", "unzip"), _unpack),
    **dict.fromkeys(("gunzip", "gzip", "bunzip2", "bzip2", "unxz", "xz", "unzstd", "zstd"), _decompress),
}
