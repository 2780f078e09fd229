"""Among several models and their parts, the one that a checkpoint is most like."""

from __future__ import annotations

from collections import Counter
from typing import Any, Collection, Iterator, NamedTuple, Sequence

from .describe import described

# Wrappers that add only a first part to each name.
_WRAPPERS = ("module", "_orig_mod")


class Candidate(NamedTuple):
    model: Any
    # Its name within another model, and that one's class. Empty for a model of its own.
    part: str
    owner: str
    # From 0 to 1.
    fit: float
    is_plausible: bool
    is_exact: bool


def best_fit(roots: Sequence[Any], stored: dict[str, Any] | None, trained: Collection[int] = ()) -> Candidate:
    """Without a checkpoint, the largest. `trained` has the ids of the parameters that an optimizer holds."""

    def rank(candidate: Candidate) -> tuple[float, bool, int]:
        parameters = [each for each in candidate.model.parameters() if described(each)]
        is_trained = any(id(each) in trained for each in parameters)
        return candidate.fit, is_trained, sum(each.numel() for each in parameters)

    found = [each for root in roots for each in _candidates(root, stored)]
    most = max((each.fit for each in found), default=0)
    nothing = Candidate(None, "", "", 0, False, False)
    return max((each for each in found if each.fit == most), key=rank, default=nothing)


def unwrapped(model: Any) -> Any:
    while len(model._modules) == 1 and next(iter(model._modules)) in _WRAPPERS:
        model = next(model.children())
    return model


def _candidates(root: Any, stored: dict[str, Any] | None) -> Iterator[Candidate]:
    shapes = {name: (described(each) or [None])[0] for name, each in root.state_dict(keep_vars=True).items()}
    if not shapes:
        return
    if stored is None:
        yield Candidate(unwrapped(root), "", "", 1, True, True)
        return
    sizes: Counter[str] = Counter()
    named: Counter[str] = Counter()
    shaped: Counter[str] = Counter()
    for name, shape in shapes.items():
        parts = name.split(".")
        for depth in range(len(parts)):
            path, rest = ".".join(parts[:depth]), ".".join(parts[depth:])
            sizes[path] += 1
            if rest in stored:
                named[path] += 1
                shaped[path] += shape in (None, stored[rest][0])
    for path, module in root.named_modules():
        is_wrapped = all(part in _WRAPPERS for part in path.split(".") if path)
        # Any two stacks of layers have such names as `0.weight` in common.
        is_generic = type(module).__module__.startswith("torch.nn.") and not is_wrapped
        is_exact = shaped[path] == sizes[path] == len(stored)
        if (named[path] or not path) and (is_exact or not is_generic):
            fit = (named[path] + shaped[path]) / (sizes[path] + len(stored))
            if not path:
                fit = max(fit, 0.9 * _likeness(shapes, stored))
            is_plausible = fit > 0.5 or 2 * named[path] > min(sizes[path], len(stored)) > 2 or is_exact
            is_plausible = is_plausible or named[path] == sizes[path] == len(stored)
            yield Candidate(
                module, "" if is_wrapped else path, type(root).__name__, fit, is_plausible, is_exact
            )


def _likeness(shapes: dict[str, Any], stored: dict[str, Any]) -> float:
    """For a model whose tensors have been renamed."""
    own = Counter((name.rpartition(".")[2], str(shape)) for name, shape in shapes.items())
    saved = Counter((name.rpartition(".")[2], str(entry[0])) for name, entry in stored.items())
    return 2 * sum((own & saved).values()) / (len(shapes) + len(stored))
