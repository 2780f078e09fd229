"""Keep a dry run out of experiment trackers and the Hugging Face Hub, where a script names them itself."""

from __future__ import annotations

from typing import Any

from .patching import Function, after_import, around
from .session import stop

_UPLOADS = ("create_commit", "upload_file", "upload_folder", "upload_large_folder", "create_repo")


def install() -> None:
    after_import("wandb", lambda module: around(module, "init")(_init_disabled))
    after_import("mlflow", lambda module: around(module, "set_tracking_uri")(lambda *args, **kwargs: None))
    after_import("huggingface_hub.hf_api", _stop_at_uploads)
    after_import("transformers.training_args", _train_without_pushing)


def _init_disabled(original: Function, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **{**kwargs, "mode": "disabled"})


def _stop_at_uploads(api: Any) -> None:
    # The module's functions are methods that were bound as it was imported.
    for owner in (api.HfApi, api):
        for name in _UPLOADS:
            around(owner, name)(lambda *args, **kwargs: stop("upload"))


def _train_without_pushing(module: Any) -> None:
    """The Trainer would create its repository before the first step."""

    @around(module.TrainingArguments, "__post_init__")
    def finish(original: Function, arguments: Any) -> None:
        original(arguments)
        arguments.push_to_hub = False
