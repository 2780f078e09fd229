"""Answers for `nvidia-smi` in a dry run, as one idle GPU. It runs as a script, apart from the package."""

from __future__ import annotations

import sys

_MEMORY_MIB = 81920
# The value of each field, and its unit.
_FIELDS = {
    "index": ("0", ""),
    "count": ("1", ""),
    "name": ("ckptcheck fake GPU", ""),
    "uuid": ("GPU-00000000-0000-0000-0000-000000000000", ""),
    "compute_cap": ("8.0", ""),
    "driver_version": ("525.60.13", ""),
    "memory.total": (str(_MEMORY_MIB), "MiB"),
    "memory.free": (str(_MEMORY_MIB), "MiB"),
    "memory.used": ("0", "MiB"),
    "utilization.gpu": ("0", "%"),
    "utilization.memory": ("0", "%"),
    "fan.speed": ("0", "%"),
    "temperature.gpu": ("30", ""),
    "temperature.memory": ("30", ""),
    "power.draw": ("50.00", "W"),
}
_NAME = _FIELDS["name"][0]


def answer(words: list[str]) -> str | None:
    """None for a question that it has no answer to."""
    options = dict(word.partition("=")[::2] for word in words)
    if "--query-gpu" in options:
        return _table(options["--query-gpu"].split(","), options.get("--format", "").split(","))
    if "--query-compute-apps" in options:
        return "" if "noheader" in options.get("--format", "") else options["--query-compute-apps"] + "\n"
    if "-L" in options or "--list-gpus" in options:
        return f"GPU 0: {_NAME} (UUID: {_FIELDS['uuid'][0]})\n"
    return None if words else f"0  {_NAME}  0MiB / {_MEMORY_MIB}MiB\n"


def _table(names: list[str], form: list[str]) -> str:
    heads, cells = [], []
    for name in map(str.strip, names):
        value, unit = _FIELDS.get(name.removeprefix("gpu_"), ("[N/A]", ""))
        heads.append(f"{name} [{unit}]" if unit else name)
        cells.append(f"{value} {unit}" if unit and "nounits" not in form else value)
    rows = [cells] if "noheader" in form else [heads, cells]
    return "".join(", ".join(row) + "\n" for row in rows)


if __name__ == "__main__":
    text = answer(sys.argv[1:])
    if text is None:
        sys.exit("the dry run's nvidia-smi has no answer to these options")
    sys.stdout.write(text)
