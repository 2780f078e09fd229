"""Feed damaged files to the command line, under a cap on memory and time.

This runs in a process of its own, without torch: `python -m tests.fuzzing.harness FOLDER ROUNDS [NAME...]`
for seeded damage. FOLDER holds what `samples.py` wrote.
"""

import io
import json
import os
import random
import re
import resource
import signal
import sys
import traceback
import zipfile
from pathlib import Path

from tests.support import invoke

MAX_BYTES = 2 << 30
MAX_SECONDS = 5
_AWKWARD = [
    b"-1",
    b"0",
    b"9" * 20,
    b"1e999",
    b"null",
    b"[]",
    b"{}",
    b"true",
    b'""',
    b'"../x"',
    b"[[1]]",
    b"1.5",
]
_VALUE = re.compile(rb'-?\d+|"[^"\n]*"|\[[^][]*\]|\{[^{}]*\}|(?<=: )\S+')
# Rounds that found a fault, beyond those of a quick run.
_ONCE_FAILED = {"encoded_data-1-d.npz": [224], "encoded_data-5-d.arrow": [279]}


class Hang(BaseException):
    pass


class Sample:
    """One file to damage, within a folder in which `words` is a command that reads it."""

    def __init__(self, folder, name, file, words, member=None, is_sized=False, is_slow=False):
        self.name, self.words, self.member = name, words, member
        self.folder = Path(folder, name).resolve()
        self.path = self.folder / file
        # Whether the format records its own length, so that no cut copy may pass.
        self.is_sized = is_sized
        # Whether each try starts a process, so that it gets a tenth of the rounds.
        self.is_slow = is_slow
        self.original = self.path.read_bytes()
        self.content = zipfile.ZipFile(self.path).read(member) if member else self.original

    def status_with(self, content):
        self.path.write_bytes(self._archived(content) if self.member else content)
        os.chdir(self.folder)
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
        try:
            result = invoke(*self.words)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            self.path.write_bytes(self.original)
        assert result.exit_code in (0, 1, 2) and result.output, result.output
        return result.exit_code

    def _archived(self, content):
        """With a right checksum, so that the damage reaches the parser behind it."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(self.original)) as old, zipfile.ZipFile(buffer, "w") as new:
            for name in old.namelist():
                new.writestr(name, content if name == self.member else old.read(name))
        return buffer.getvalue()


def load_samples(folder, names=()):
    def hang(*_):
        raise Hang(f"more than {MAX_SECONDS} seconds")

    signal.signal(signal.SIGPROF, hang)
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    listed = json.loads(Path(folder, "samples.json").read_text())
    return [Sample(folder, **entry) for entry in listed if not names or entry["name"] in names]


def scrambled(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        # Descriptions lie at a file's two ends.
        near = int(rng.expovariate(1 / 300)) % len(data)
        at, length = (
            rng.choice([near, len(data) - 1 - near, rng.randrange(len(data))]),
            rng.choice([1, 2, 4, 8]),
        )
        values = list(_VALUE.finditer(bytes(data), at, at + 200))
        kind = rng.randrange(7)
        if kind < 2 and values:
            value = rng.choice(values)
            data[value.start() : value.end()] = rng.choice(_AWKWARD).ljust(len(value[0]))
        elif kind < 4:
            data[at] = rng.randrange(256)
        elif kind == 4:
            data[at : at + length] = rng.choice([b"\xff", b"\0", b"\x7f"]) * length
        elif kind == 5:
            start = rng.randrange(len(data))
            data[at:at] = data[start : start + 4 * length]
        elif len(data) > length:
            del data[at : at + length]
    return bytes(data)


def failures(sample, rounds):
    if sample.status_with(sample.content):
        yield sample.name, "does not pass when whole"
    rounds = rounds // 10 if sample.is_slow else rounds
    for number in (*range(rounds), *_ONCE_FAILED.get(sample.name, ())):
        rng = random.Random(f"{sample.name} {number}")
        is_cut = number % 5 == 0
        size = rng.randrange(len(sample.content))
        content = sample.content[:size] if is_cut else scrambled(sample.content, rng)
        try:
            status = sample.status_with(content)
            assert status or not (is_cut and sample.is_sized), f"it passed with {size} bytes"
        except (Exception, Hang) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            yield (
                f"{sample.name}: {place.filename}:{place.lineno}",
                f"round {number}\n{traceback.format_exc(-4)}",
            )


if __name__ == "__main__":
    folder, rounds, *names = sys.argv[1:]
    found = dict(found for sample in load_samples(folder, names) for found in failures(sample, int(rounds)))
    for place, detail in found.items():
        print(place, detail)
    sys.exit(bool(found))
