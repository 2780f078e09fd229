"""The settings that the command parses for itself, with those of an experiment put back."""

from __future__ import annotations

from typing import Any

from ..patching import Function, after_import, around
from .asked import question

_namespaces: list[Any] = []
_configs: list[Any] = []
# The length of the run, as a trainer was told it. Scripts often write that out, with no flag.
run: dict[str, Any] = {}


def install() -> None:
    after_import("argparse", lambda module: around(module.ArgumentParser, "parse_known_args")(_parse))
    after_import("hydra._internal.hydra", lambda module: around(module.Hydra, "compose_config")(_compose))


def parsed() -> dict[str, Any]:
    """As they are now, since scripts lay their config files over them. One left at None says nothing."""
    if _configs:
        return _resolved(_configs[-1])
    return {name: value for each in _namespaces for name, value in vars(each).items() if value is not None}


def _parse(original: Function, *args: Any, **kwargs: Any) -> Any:
    namespace, rest = original(*args, **kwargs)
    for path, value in question["put_back"]:
        if len(path) == 1 and hasattr(namespace, path[0]):
            setattr(namespace, path[0], value)
    _namespaces.append(namespace)
    return namespace, rest


def _compose(original: Function, *args: Any, **kwargs: Any) -> Any:
    from omegaconf import OmegaConf

    config = original(*args, **kwargs)
    for path, value in question["put_back"]:
        OmegaConf.update(config, ".".join(path), value, merge=False)
    _configs.append(config)
    return config


def _resolved(config: Any) -> dict[str, Any]:
    from omegaconf import OmegaConf

    table = {}
    for key in (key for key in config if key != "hydra"):
        try:
            value = config[key]
            if OmegaConf.is_dict(value):
                value = _resolved(value)
            table[key] = OmegaConf.to_container(value, resolve=True) if OmegaConf.is_list(value) else value
        except Exception:
            continue  # Still to be given, or known only later in the run.
    return table
