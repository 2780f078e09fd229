"""Look for the settings behind a misfit, where the checkpoint's way into the model has been traced."""

from __future__ import annotations

from typing import Any, Callable, Mapping

from .misfit import Goal, Shapes


def causes_of(
    model: Any, answer: Mapping[str, Any], given: Any, question: Mapping[str, Any], prepare: Callable[[], Any]
) -> Any:
    """`given` is the script's own state dict, if it has one. The outcome has the checkpoint's names."""
    if "arrivals" not in answer or "loader" in answer or question["put_back"]:
        return None
    wanted, stored_names = _wanted(answer, given, question["stored"])
    built = {name: tuple(entry[0]) for name, entry in answer["tensors"].items() if entry}
    if wanted == built:
        return None
    goal = Goal(wanted, not answer.get("lenient"), question["allow"])
    if not goal.misfits(built, built):
        return None
    from .experiment import causes

    found = causes(model, goal, question["saved_values"], prepare)
    for part in ("settled", "left") if found else ():
        found[part] = [[stored_names.get(name, name), axis] for name, axis in found[part]]
    return found


def _wanted(
    answer: Mapping[str, Any], given: Any, stored: Mapping[str, Any]
) -> tuple[Shapes, dict[str, str]]:
    """The checkpoint's shapes by the names under which they reach the model, and its own name for each."""
    tensors = answer["tensors"]
    wanted: Shapes = {name: tuple(tensors[name][0]) for name in answer["optional"] if tensors.get(name)}
    stored_names, taken = {}, set(answer["dropped"])
    for name, (origins, change) in answer["arrivals"].items():
        taken.update(origins)
        if tensors[name]:
            wanted[name] = tuple((change or stored[origins[0]])[0])
            stored_names[name] = name if change else origins[0]
    for name in given or stored:
        origins = getattr(given[name], "origins", ()) if given else (name,)
        if len(origins) == 1 and origins[0] not in taken:
            wanted[name], stored_names[name] = tuple(stored[origins[0]][0]), origins[0]
    withheld = answer.get("withheld", ())
    # A script that passes on only what fits may leave out a head on purpose, but not this much.
    shown_by = stored if 4 * len(withheld) > len(stored) else tensors
    wanted.update((name, tuple(shown_by[name][0])) for name in withheld if shown_by[name])
    return wanted, stored_names
