"""A project in git, its lock, and a clone that lacks what git ignores."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import jsonschema

from tests.models import write
from tests.support import ROOT, ask

SCHEMA = jsonschema.Draft202012Validator(
    json.loads((ROOT / "ckptcheck/schemas/lock.schema.json").read_text())
)


def git(*words):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    subprocess.run(["git", *identity, *words], check=True, capture_output=True)


def locked(gate, *ignored):
    """Commits the working folder with that gate and its lock, and gives the lock's text."""
    write("ckptcheck.toml", gate)
    write(".gitignore", "\n".join(ignored))
    git("init")
    git("add", "-A")
    answer = ask("lock")
    assert answer.status == 0, answer
    git("add", "-A")
    git("commit", "-m", "Lock")
    text = Path("ckptcheck.lock").read_text()
    SCHEMA.validate(json.loads(text))
    return text


@contextmanager
def clone():
    home = os.getcwd()
    place = next(path for number in range(99) if not os.path.exists(path := f"{home}-clone{number}"))
    git("clone", ".", place)
    os.chdir(place)
    try:
        yield
    finally:
        os.chdir(home)


def both(change=lambda: None):
    """What `check` says after a change, with the real files and in a clone."""
    with clone():
        change()
        cloned = ask("check")
    change()
    return ask("check"), cloned


def alarms(answer):
    return sorted((one["data"]["entry"], one["rule"], one["severity"]) for one in answer.alarms)
