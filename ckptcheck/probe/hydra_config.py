"""Compose a config with Hydra and resolve it with OmegaConf. Reads a JSON question, and prints the answer.

It prints nothing where they are not installed. None of the user's code is imported, so none of their
resolvers, plugins or structured configs is known here.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import Any

MAX_MEMORY_BYTES = 2 << 30
MAX_ABSENT_CONFIGS = 50
# A reference costs OmegaConf about 2000 calls.
MAX_CALLS_PER_VALUE = 500_000


class TooExpanded(BaseException):
    """No Exception, which OmegaConf would catch."""


class Composition:
    def __init__(self, question: dict[str, Any]) -> None:
        from hydra._internal.config_loader_impl import ConfigLoaderImpl
        from hydra._internal.utils import create_config_search_path

        self.question = question
        # Each file and its package, in the order of merging.
        self.layers: list[tuple[str, str]] = []
        # What no file holds, with Hydra's words for that.
        self.absent: dict[str, str] = {}
        self.sweeps: list[str] = []
        self._files: dict[str, tuple[str, str]] = {}
        with contextlib.suppress(ImportError):
            from hydra import version

            version.setbase(question["version_base"])
        path = create_config_search_path(question["roots"][0])
        for root in question["roots"][1:]:
            path.get_path().insert(-1, type(path.get_path()[0])("command-line", root))
        self._watch_files()
        self._loader = ConfigLoaderImpl(path)

    def compose(self) -> Any:
        from hydra.core.config_store import ConfigStore
        from hydra.errors import MissingConfigException
        from hydra.types import RunMode
        from omegaconf import OmegaConf

        request = (self.question["name"], self._overrides(), RunMode.RUN)
        while True:
            if self.question["has_schema"] or any(not name.startswith("hydra/") for name in self.absent):
                # A schema in the code may have keys that no file has, so any key may be overridden.
                OmegaConf.set_struct = lambda *_: None
            self._files.clear()
            try:
                composed = self._loader.load_configuration(*request)
                break
            except MissingConfigException as error:
                name = error.missing_cfg_file
                if not name or name in self.absent or len(self.absent) > MAX_ABSENT_CONFIGS:
                    raise
                self.absent[name] = _cause(error)
                group, _, option = name.rpartition("/")
                ConfigStore.instance().store(name=option, node={}, group=group or None)
        if hasattr(self._loader, "compute_defaults_list"):
            used = self._loader.compute_defaults_list(*request).defaults
            self.layers = [
                (self._files[each.config_path][0], each.package)
                for each in used
                if each.config_path in self._files
            ]
        else:
            # Hydra 1.0 merges in the order in which it reads.
            self.layers = list(self._files.values())
        values = OmegaConf.to_container(composed, resolve=False)
        values.pop("hydra", None)
        return values

    def _overrides(self) -> list[str]:
        """With the first job of a sweep."""
        from hydra.core.override_parser.overrides_parser import OverridesParser

        words = list(self.question["overrides"])
        if self.question["multirun"]:
            for place, override in enumerate(OverridesParser.create(self._loader).parse_overrides(words)):
                if override.is_sweep_override():
                    self.sweeps.append(words[place])
                    first = next(override.sweep_string_iterator()) if override.is_discrete_sweep() else "???"
                    words[place] = f"{words[place].partition('=')[0]}={first}"
        return words

    def _watch_files(self) -> None:
        from hydra._internal.sources_registry import SourcesRegistry

        sources = SourcesRegistry.instance().types
        in_folder, in_package = sources["file"], sources["pkg"]
        load = in_folder.load_config

        def noting(source: Any, config_path: str, *arguments: Any, **named: Any) -> Any:
            result = load(source, config_path, *arguments, **named)
            file = os.path.abspath(os.path.join(source.path, source._normalize_file_name(config_path)))
            self._files[config_path] = (file, result.header.get("package") or "")
            return result

        def without_import(provider: str, path: str) -> Any:
            if provider == "hydra":
                return in_package(provider, path)
            homes = (*self.question["packages_in"], *sys.path)
            folders = [
                os.path.join(home, *path.partition("://")[2].replace("/", ".").split(".")) for home in homes
            ]
            return in_folder(provider, next(filter(os.path.isdir, folders), folders[0]))

        in_folder.load_config = noting
        sources["pkg"] = without_import


def resolve(values: dict[str, Any], room: int) -> list[tuple[list[str], Any]]:
    """The values that hold a reference and that OmegaConf can resolve, each with its keys."""
    from omegaconf import OmegaConf

    references: list[list[str]] = []
    root = OmegaConf.create(_accepted(values, [], references))
    found = []
    for keys in references:
        sys.settrace(_call_limit())
        try:
            value = root
            for key in keys:
                value = value[key]
            if OmegaConf.is_config(value):
                value = OmegaConf.to_container(value, resolve=True)
        except Exception:
            continue
        finally:
            sys.settrace(None)
        text = str(value)
        room -= len(text)
        if room < 0:
            raise TooExpanded
        if "${" not in text and "???" not in text:
            found.append((keys, value))
    return found


def _accepted(value: Any, keys: list[str], references: list[list[str]]) -> Any:
    """Without text such as `${HOME:-.`, for which OmegaConf would refuse all the rest."""
    from omegaconf import OmegaConf

    if isinstance(value, dict):
        return {str(key): _accepted(inner, [*keys, str(key)], references) for key, inner in value.items()}
    if "${" in str(value):
        try:
            OmegaConf.create([value])
        except Exception:
            return "???"
        references.append(keys)
    return value


def _call_limit() -> Any:
    calls = iter(range(MAX_CALLS_PER_VALUE))

    def count(*_: Any) -> None:
        if next(calls, None) is None:
            raise TooExpanded

    return count


def _cause(error: BaseException) -> str:
    text = str(error) or str(error.__cause__)
    return " ".join(text.partition("Config search path:")[0].split())[:400]


def _assign(values: dict[str, Any], keys: list[str], value: Any) -> None:
    for key in keys[:-1]:
        if not isinstance(values.get(key), dict):
            values[key] = {}
        values = values[key]
    values[keys[-1]] = value


def answer(question: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {"values": question.get("values")}
    if result["values"] is None:
        import hydra

        try:
            tree = Composition(question)
            result = {
                "values": tree.compose(),
                "layers": tree.layers,
                "absent": tree.absent,
                "sweeps": tree.sweeps,
            }
        except Exception as error:
            return {"refusal": f"Hydra {hydra.__version__} says: {_cause(error)}"}
        for keys, value in question["assignments"]:
            _assign(result["values"], keys, value)
    try:
        for keys, value in resolve(result["values"], question["room"]):
            _assign(result["values"], keys, value)
    except TooExpanded:
        return {"too_expanded": True}
    return result


def main() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != here]
    # Hydra would import every module of this package, which an editable install finds in the repository.
    sys.modules["hydra_plugins"] = None  # type: ignore[assignment]
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    question = json.load(sys.stdin)
    os.chdir(question["folder"])
    os.environ = question["environment"]  # noqa: B003
    print("\n" + json.dumps(answer(question), default=str))


if __name__ == "__main__":
    main()
