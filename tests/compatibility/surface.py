"""All that programs may rely on, as lines of text.

`python -m tests.compatibility.surface` adds the new lines to promised.txt. No line is ever taken out.
"""

import dataclasses
import inspect
import json
from pathlib import Path

import click

import ckptcheck
from ckptcheck.cli import main
from ckptcheck.records.findings import RULES
from ckptcheck.reports import FORMATS
from tests.support import ROOT

PROMISED = Path(__file__).with_name("promised.txt")
# Fields that only the reports use.
_PRIVATE = {
    "evidence",
    "effect",
    "excerpt",
    "picture",
    "tables",
    "extra",
    "stopped_early",
    "routine",
    "has_failed_part",
    "not_found",
}


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        how = (
            "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"{parameter.kind.description} {place}"
        )
        default = "required" if parameter.default is parameter.empty else f"default {parameter.default!r}"
        yield f"python {name}({parameter.name}): {how}, {default}"


def python_api():
    for name in ckptcheck.__all__:
        value = getattr(ckptcheck, name)
        yield f"python {name}"
        if inspect.isfunction(value):
            yield from parameters(name, value)
        elif inspect.isclass(value):
            fields = (
                [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            )
            members = {*fields, *vars(value)} - _PRIVATE
            yield from (f"python {name}.{member}" for member in members if not member.startswith("_"))
            yield from (f"python {name} is a {base.__name__}" for base in value.__mro__[1:-1])


def command_line():
    context = click.Context(main)
    for name in main.list_commands(context):
        yield f"command {name}"
        for parameter in main.get_command(context, name).get_params(context):
            if isinstance(parameter, click.Option) and "--help" not in parameter.opts:
                takes = "nothing" if parameter.is_flag else "values" if parameter.multiple else "a value"
                yield from (f"command {name} {flag} takes {takes}" for flag in parameter.opts)
    yield from (f"format {name}" for name in FORMATS)
    yield from (f"rule {name}" for name in RULES)


def schema_fields(node, path):
    if isinstance(node, dict):
        yield from (f"{path}.{name}" for name in node.get("properties", ()))
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        is_structure = isinstance(key, int) or key in ("properties", "$defs", "items", "oneOf")
        yield from schema_fields(child, path if is_structure else f"{path}.{key}")


def surface():
    lines = {*python_api(), *command_line()}
    for path in (ROOT / "ckptcheck/schemas").glob("*.json"):
        lines.update(schema_fields(json.loads(path.read_text()), f"json {path.name.partition('.')[0]}"))
    return lines


if __name__ == "__main__":
    kept = PROMISED.read_text().splitlines() if PROMISED.exists() else []
    PROMISED.write_text("".join(f"{line}\n" for line in sorted({*kept, *surface()})))
