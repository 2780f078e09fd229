"""The Hugging Face Hub and object stores, through fsspec and with each service's usual credentials."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ckptcheck.files import remote
from ckptcheck.records.errors import CannotCheck, needs_package


class _Service(NamedTuple):
    packages: str
    advice: str


SERVICES = {
    "hf": _Service("huggingface_hub", "the name may be wrong, or the model private or gated: hf auth login"),
    "s3": _Service("s3fs", "check the credentials, such as AWS_PROFILE, and their right to list and get"),
}


class FsspecStore:
    quotes_names = False

    def __init__(self, url: str) -> None:
        self._scheme = url.partition("://")[0]
        self._service = SERVICES[self._scheme]
        self._files = self._connect(url)
        self._listed: dict[str, remote.Found] = {}

    def look_up(self, path: str) -> remote.Found:
        path = path.rstrip("/")
        if path in self._listed:
            return self._listed[path]
        try:
            with self._explained(path):
                return _found(self._files.info(path))
        except FileNotFoundError:
            return None

    def names(self, path: str) -> list[str]:
        path = path.rstrip("/")
        with self._explained(path):
            entries = self._files.ls(path, detail=True)
        # Some tools mark a folder with an empty object whose name ends in a slash.
        found = {name: _found(entry) for entry in entries if (name := entry["name"].rpartition("/")[2])}
        self._listed.update({f"{path}/{name}": facts for name, facts in found.items()})
        return list(found)

    def fetch(self, path: str, offset: int, length: int) -> bytes:
        with self._explained(path), self._files.open(path, cache_type="none") as file:
            file.seek(offset)
            return bytes(file.read(length))

    def _connect(self, url: str) -> Any:
        try:
            import fsspec

            fsspec.get_filesystem_class(self._scheme)
        except (ImportError, ValueError):
            raise needs_package(f"reading {url}", f"fsspec {self._service.packages}", "remote") from None
        with self._explained(url):
            if self._scheme != "s3":
                return fsspec.filesystem(self._scheme, skip_instance_cache=True)
            from botocore.session import Session

            waits = dict.fromkeys(("connect_timeout", "read_timeout"), remote.TIMEOUT_SECONDS)
            files = fsspec.filesystem(
                "s3",
                anon=Session().get_credentials() is None,
                config_kwargs={**waits, "retries": {"total_max_attempts": 1}},
                skip_instance_cache=True,
            )
            # s3fs repeats each request itself, five times unless told.
            files.retries = 2
            return files

    @contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        """No library's message is passed on: it may quote a signed URL or a key."""
        try:
            yield
        except Exception as error:
            causes = list(_causes(error))
            status = next((code for cause in causes if (code := _status(cause))), None)
            names = " ".join(kind.__name__ for cause in causes for kind in type(cause).__mro__)
            if status in (401, 403) or isinstance(error, PermissionError):
                raise remote.refused(path, status or 403, self._service.advice) from None
            if isinstance(error, FileNotFoundError):
                raise FileNotFoundError(2, "no such file", path) from None
            if "Timeout" in names:
                raise remote.timed_out(path) from None
            trouble = "cannot be reached" if "Connect" in names else f"failed with {type(error).__name__}"
            raise CannotCheck(
                f"{path}: the server {f'answered HTTP {status}' if status else trouble}"
            ) from None


def _found(entry: dict[str, Any]) -> remote.Found:
    return "folder" if entry["type"] == "directory" else int(entry["size"])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is None:
            return
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        response = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    status = getattr(response, "status_code", response)
    return status if isinstance(status, int) else None
