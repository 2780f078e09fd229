"""What the probe says of a model that it has built."""

from __future__ import annotations

from typing import Any, TypedDict

# A shape and a dtype; None for what takes any value, such as a lazy layer's weight.
Described = list[Any] | None
# The stored tensors that fill a tensor of the model, and its shape and dtype if they were converted.
Arrival = tuple[list[str], Described]


class _Always(TypedDict):
    tensors: dict[str, Described]
    # Those that are trained, in the model's order.
    parameters: list[str] | None
    ties: list[list[str]]


class ModelAnswer(_Always, total=False):
    settings: dict[str, Any]
    # What loading the checkpoint does, or else why that could not be followed.
    arrivals: dict[str, Arrival]
    optional: list[str]
    dropped: list[str]
    untraced: str
    # Stored tensors that have a place in the model, and that the script does not pass on.
    withheld: list[str]
    # Whether the loader goes on past absent and spare tensors, and its name if it is not `load_state_dict`.
    lenient: bool
    loader: str
    # From a command: the tensors that it trains, and what building its model again has shown.
    trained: list[str]
    causes: dict[str, Any] | None
    # From transformers: stored names whose conversion fails, the checkpoint's config with the same defaults,
    # and the name of the base model.
    unconverted: dict[str, str]
    saved: dict[str, Any] | None
    prefix: str
