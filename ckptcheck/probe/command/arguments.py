"""The settings that the command parses for itself, with those of an experiment put back."""

from __future__ import annotations

from contextlib import suppress
from copy import deepcopy
from typing import Any

from ..patching import Function, after_import, around
from .asked import question

_namespaces: list[Any] = []
_configs: list[Any] = []
_runner_configs: list[dict[str, Any]] = []
# The length of the run, as a trainer was told it. Scripts often write that out, with no flag.
run: dict[str, Any] = {}


def install() -> None:
    after_import("argparse", lambda module: around(module.ArgumentParser, "parse_known_args")(_parse))
    after_import("hydra._internal.hydra", lambda module: around(module.Hydra, "compose_config")(_compose))
    after_import("mmengine.runner.runner", lambda module: around(module.Runner, "__init__")(_init_runner))


def parsed() -> dict[str, Any]:
    """As they are now, since scripts lay their config files over them. One left at None says nothing."""
    if _runner_configs:
        return _runner_configs[-1]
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


def _init_runner(original: Function, runner: Any, *args: Any, **kwargs: Any) -> None:
    """MMEngine's Runner is handed the parts of its config by their names, and the whole as `cfg`."""
    config = kwargs.get("cfg")
    if config and isinstance(kwargs.get("model"), dict):
        for path, value in question["put_back"]:
            _put(kwargs, path, value)
            _put(config, path, value)
        # Building takes entries out of it.
        _runner_configs.append(deepcopy({name: config[name] for name in config}))
    original(runner, *args, **kwargs)


def _put(table: Any, path: list[str], value: Any) -> None:
    with suppress(LookupError, TypeError):
        for key in path[:-1]:
            table = table[key]
        if path[-1] in table:
            table[path[-1]] = value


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
