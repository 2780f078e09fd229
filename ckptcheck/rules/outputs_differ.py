"""Two models that give different outputs for one input, with the error drawn by depth."""

from __future__ import annotations

import math
import re

from ckptcheck.compare.same.outputs import ModuleError, OutputsDiffer
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import shape_text
from ckptcheck.rules.base import finding, to_finding

MAX_ROWS = 24
# The bars are logarithmic, and start at float32's own precision.
DECADES = 7
CELLS_PER_DECADE = 4

_IN_A_LAYER = re.compile(r"(^|\.)\d+\.")


@to_finding.register
def _differ(fact: OutputsDiffer) -> Finding:
    output, astray = fact.output, fact.astray
    if output.change is not None:
        how = f"by up to {output.change:.2g}, where the largest is {output.largest:.2g}"
    elif output.old_shape != output.new_shape:
        how = f"in shape: {shape_text(output.new_shape)}, and was {shape_text(output.old_shape)}"
    else:
        how = "in which values are finite"
    module = astray.name if astray else fact.runs.model
    message = f"the outputs of {fact.path} differ from those of {fact.old} {how}; first in {module}"
    if astray is None:
        effect = f"every module that has a counterpart agrees, so the cause is near the end of {module}"
    elif astray.given is not None and astray.given > astray.tolerance:
        holder = module.rpartition(".")[0] or fact.runs.model
        effect = f"what it is given already differs, so the cause is in what {holder} does before it"
    else:
        effect = "everything that was compared before it agrees"
    data = {"max": output.change, "module": module, "largest": output.largest, "output": output.name}
    advice = Fix("Compare the two models there: the layout of the weights, the settings and the code")
    return finding(
        fact,
        message,
        advice,
        data={**data, "tolerance": output.tolerance},
        picture=_by_depth(fact),
        effect=effect,
    )


def _by_depth(fact: OutputsDiffer) -> tuple[tuple[str, ...], ...]:
    """Each layer as one row, what lies outside the layers, and the module that goes astray."""
    modules = fact.runs.modules
    holders = {name[: dot.start()] for name in {m.name for m in modules} for dot in re.finditer(r"\.", name)}
    steps = [m for m in modules if not _IN_A_LAYER.search(m.name) and (_is_layer(m) or m.name not in holders)]
    shown = {id(module) for module in [*steps[:: len(steps) // MAX_ROWS + 1], *steps[-1:], fact.astray]}
    rows = [_row(m.name, m.error, m is fact.astray) for m in modules if id(m) in shown]
    if fact.output.change is not None:
        rows.append(_row(fact.output.name, fact.output.change / (fact.output.largest or 1), False))
    return (("by depth", "error", "as a share of the largest value, on a log scale"), *rows) if rows else ()


def _is_layer(module: ModuleError) -> bool:
    return module.name.rpartition(".")[2].isdigit()


def _row(name: str, error: float, is_first: bool) -> tuple[str, ...]:
    decades = min(max(math.log10(error) + DECADES, 0), DECADES) if error else 0
    bar = "█" * round(decades * CELLS_PER_DECADE)
    return name, f"{error:.0e}" if error else "0", f"{bar}  <- first" if is_first else bar
