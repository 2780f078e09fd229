"""What sbatch takes from its options and from `#SBATCH` lines: the folder, variables and array tasks."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

from ckptcheck.shell.disk import resolve
from ckptcheck.shell.programs import SBATCH_SHORT, SBATCH_SWITCHES
from ckptcheck.shell.script import Script
from ckptcheck.shell.words import SourceSpan, Word

MAX_TASKS = 64

# Slurm runs a copy of the script, in a folder that holds nothing else.
SPOOLED_SCRIPT = "/var/spool/slurmd/jobNNNNN/slurm_script"

_NOWHERE = SourceSpan(None, b"", 0, 0)
_COUNTS = {
    "nodes": ("SLURM_NNODES", "SLURM_JOB_NUM_NODES"),
    "ntasks": ("SLURM_NTASKS", "SLURM_NPROCS"),
    "ntasks-per-node": ("SLURM_NTASKS_PER_NODE",),
    "gpus-per-node": ("SLURM_GPUS_PER_NODE",),
}
_TASK_OPTIONS = ("nodes", "ntasks", "ntasks-per-node")
_TASK_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?")


def split_options(words: Sequence[Word]) -> tuple[dict[str, Word], list[Word]]:
    """sbatch's own options by their long names, and then the script with its arguments."""
    options, rest = {}, list(words)
    while rest and rest[0].text.startswith("-"):
        word = rest.pop(0)
        is_long = word.text.startswith("--")
        name, _, value = word.text[2:].partition("=") if is_long else (word.text[1:2], "", word.text[2:])
        if value or (name not in SBATCH_SWITCHES and rest):
            options[SBATCH_SHORT.get(name, name)] = word.part(value) if value else rest.pop(0)
    return options, rest


def tasks(
    script: Script,
    given: Mapping[str, str],
    folder: str,
    environment: Mapping[str, str],
    skip: Callable[[str, str], None],
) -> Iterator[tuple[str, dict[str, str]]]:
    """The folder and environment of each run of the script: one, or one for each task of an array."""
    options = {**_directives(script), **given}
    variables = dict(environment)
    if options:
        variables.setdefault("SLURM_SUBMIT_DIR", folder)
        variables.update(re.findall(r"(\w+)=([^,]*)", options.get("export", "")))
    if "job-name" in options:
        variables["SLURM_JOB_NAME"] = options["job-name"]
    for option, names in _COUNTS.items():
        # A range leaves the number to the scheduler.
        if options.get(option, "").isdigit():
            variables.update(dict.fromkeys(names, options[option]))
    folder = resolve(folder, options.get("chdir", "."))
    numbers = list(islice(_task_numbers(options.get("array", "")), MAX_TASKS + 1))
    if not numbers or "SLURM_ARRAY_TASK_ID" in environment:
        yield folder, variables
        return
    if numbers[MAX_TASKS:]:
        skip(f"the tasks of {script.path} after the first {MAX_TASKS}", "set SLURM_ARRAY_TASK_ID to pick one")
    for number in numbers[:MAX_TASKS]:
        yield folder, {**variables, "SLURM_ARRAY_TASK_ID": str(number)}


def ranks(own: Sequence[Word], environment: Mapping[str, str]) -> int | None:
    """Of a program that srun starts with these options. One task on each node may start more itself."""
    given = {name: word.text for name, word in split_options(own)[0].items()}
    if "nodes" in given:
        # The job's number of tasks was for all of its nodes.
        given.setdefault("ntasks", "")
    texts = (given.get(name, environment.get(_COUNTS[name][0], "")) for name in _TASK_OPTIONS)
    nodes, total, each = (int(text) if re.fullmatch("[0-9]{1,6}", text) else 0 for text in texts)
    total = total or nodes * each
    return total if total > nodes > 0 else None


def _directives(script: Script) -> dict[str, str]:
    found: dict[str, str] = {}
    for line in script.between(0, len(script.content)).splitlines():
        # sbatch stops reading directives at the first command.
        if line.strip() and not line.lstrip().startswith("#"):
            break
        if re.match(r"#SBATCH\s", line):
            options, _ = split_options([Word(text, _NOWHERE) for text in _split(line[len("#SBATCH") :])])
            found |= {name: word.text for name, word in options.items()}
    return found


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        return text.split()


def _task_numbers(text: str) -> Iterator[int]:
    for part in text.partition("%")[0].split(","):
        if match := _TASK_RANGE.fullmatch(part):
            yield from range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))
