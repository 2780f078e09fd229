"""Keep a command out of experiment trackers and the Hugging Face Hub, where a script names them itself."""

from __future__ import annotations

from typing import Any, Callable

from ..patching import Function, after_import, around

_UPLOADS = ("create_commit", "upload_file", "upload_folder", "upload_large_folder", "create_repo")


def install() -> None:
    after_import("wandb", lambda module: around(module, "init")(_init_disabled))
    after_import("mlflow", lambda module: around(module, "set_tracking_uri")(lambda *args, **kwargs: None))
    at_upload(_refuse_upload)
    after_import("transformers.training_args", _train_without_pushing)


def _init_disabled(original: Function, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **{**kwargs, "mode": "disabled"})


def at_upload(action: Callable[[], None]) -> None:
    """Call this in place of each upload. The latest action is the one that counts."""

    def replace(api: Any) -> None:
        # The module's functions are methods that were bound as it was imported.
        for owner in (api.HfApi, api):
            for name in _UPLOADS:
                around(owner, name)(lambda *args, **kwargs: action())

    after_import("huggingface_hub.hf_api", replace)


def _refuse_upload() -> None:
    raise PermissionError("ckptcheck lets no code that it runs write to the Hugging Face Hub")


def _train_without_pushing(module: Any) -> None:
    """The Trainer would create its repository before the first step."""

    @around(module.TrainingArguments, "__post_init__")
    def finish(original: Function, arguments: Any) -> None:
        original(arguments)
        arguments.push_to_hub = False
