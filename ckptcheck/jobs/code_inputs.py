"""What a job's own code adds to its command: the defaults of its arguments, and the files that it opens."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ckptcheck.config.options import Option, plain
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.program import UNDECIDED, Parameter, Program
from ckptcheck.jobs.tracing import MAX_STATEMENTS, CodeTrace
from ckptcheck.records.errors import CannotCheck
from ckptcheck.shell.words import Word, is_known


def trace_code(job: Job, program_at: Callable[[str], Program]) -> None:
    """Fills `job.uses` and `job.defaults`. Raises CannotCheck past a limit."""
    code = job.code
    parameters = code.parameters
    if not parameters and "exec" in code.names:
        # Its constants are its settings, which flags and Python files override.
        parameters = dict(code.constants)
        for word in job.options.positional:
            parameters |= program_at(job.path(word.text)).constants
    values, defaults = argument_values(job, parameters, code.replaces_defaults)
    try:
        trace = CodeTrace(code, values, lambda text: job.exists(job.path(text)))
    except RecursionError:
        raise CannotCheck("it is nested too deeply to follow") from None
    job.uses, job.trains = trace.uses, trace.trains
    job.passed, job.restores_optimizer = trace.passed, trace.restores_optimizer
    job.tested = set(map(job.path, trace.tested))
    for name, parameter in defaults.items():
        is_used = name in trace.read or name not in code.names or not code.parameters
        is_plain = isinstance(parameter.default, str | int | float) and parameter.default != ""
        if is_used and is_plain and name not in trace.changed:
            job.defaults[name] = _as_option(parameter)
    if trace.is_cut_short:
        raise CannotCheck(f"it is past the limit of {MAX_STATEMENTS} statements, calls expanded")


def argument_values(
    job: Job, parameters: dict[str, Parameter], replaces_defaults: bool
) -> tuple[dict[str, Any], dict[str, Parameter]]:
    """The value of each parameter, and those parameters that surely keep their default."""
    # A config may give any argument a value, under a key that only the program knows.
    has_config = any(job.code.parameters or not need.path.endswith(".py") for need in job.of("config"))
    are_defaults_sure = not (job.options.unread or has_config or replaces_defaults)
    given = dict(_given(job, parameters))
    defaults = {name: one for name, one in parameters.items() if name not in given and are_defaults_sure}
    values = dict.fromkeys(parameters, UNDECIDED) | {name: one.default for name, one in defaults.items()}
    return values | given, defaults


def _given(job: Job, parameters: dict[str, Parameter]) -> Iterator[tuple[str, Any]]:
    options = job.options
    by_flag = {plain(flag): one for one in parameters.values() for flag in one.flags}
    bare = list(options.positional)
    for name, option in options.given.items():
        # argparse takes the start of a flag for all of it.
        starts = [one for flag, one in by_flag.items() if flag.startswith(name) and option.flag[:2] == "--"]
        parameter = by_flag.get(name) or (starts[0] if len(starts) == 1 else None)
        if parameter is None:
            continue
        if parameter.is_switch and not option.keys:
            # A switch just before a bare word looks as if it took a value.
            bare += [] if option.is_switch else [option.word]
            yield parameter.dest, UNDECIDED if parameter.default is UNDECIDED else True
        else:
            is_plain = not (option.is_switch or option.items or option.following)
            yield parameter.dest, _value(option, parameter) if is_plain else UNDECIDED
    places = [one for one in parameters.values() if not one.flags]
    for place, parameter in enumerate(places if bare else ()):
        yield parameter.dest, bare[place].text if len(bare) == len(places) else UNDECIDED


def _value(option: Option, parameter: Parameter) -> Any:
    value = option.value
    if isinstance(parameter.default, str) or isinstance(value, str) or not is_known(option.text):
        return option.text
    # What becomes of "False" or "None" depends on the parser's `type`.
    return value if type(value) is int else UNDECIDED


def _as_option(parameter: Parameter) -> Option:
    flag, text = max(parameter.flags, key=len, default=parameter.dest), str(parameter.default)
    word = Word(text, parameter.spot.narrowed(f"default={text}").narrowed(text))
    return Option(flag, word, isinstance(parameter.default, bool), literal=(parameter.default,))
