"""The Hugging Face Hub and object stores, through fsspec and with each service's usual credentials."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ckptcheck.files import remote
from ckptcheck.files.changes import InputChanged, Versions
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
        self._entries: dict[str, dict[str, Any]] = {}
        self._versions = Versions()

    def look_up(self, path: str) -> remote.Found:
        path = path.rstrip("/")
        if path not in self._entries:
            try:
                with self._explained(path):
                    self._entries[path] = self._files.info(path)
            except FileNotFoundError:
                return None
        entry = self._entries[path]
        if entry["type"] == "directory":
            return "folder"
        self._versions.require_same(path, int(entry["size"]), entry.get("ETag"))
        return int(entry["size"])

    def names(self, path: str) -> list[str]:
        path = path.rstrip("/")
        with self._explained(path):
            entries = self._files.ls(path, detail=True)
        # Some tools mark a folder with an empty object whose name ends in a slash.
        named = {name: entry for entry in entries if (name := entry["name"].rpartition("/")[2])}
        for name, entry in named.items():
            self._entries.setdefault(f"{path}/{name}", entry)
        return list(named)

    def fetch(self, path: str, offset: int, length: int) -> bytes:
        with self._explained(path), self._files.open(path, cache_type="none") as file:
            if self._scheme == "hf":
                return self._fetch_from_hub(path, file.url(), offset, length)
            # s3fs asks for the version that it has just opened, and is refused if that has been replaced.
            self._versions.require_same(path, file.size, file.details.get("ETag"))
            file.seek(offset)
            return bytes(file.read(length))

    def _fetch_from_hub(self, path: str, url: str, offset: int, length: int) -> bytes:
        """The request that the Hub's file system makes, which does not tell what version was sent."""
        from huggingface_hub import constants, utils

        headers = {"Range": f"bytes={offset}-{offset + length - 1}", **utils.build_hf_headers()}
        response = utils.http_backoff("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
        utils.hf_raise_for_status(response)
        total = response.headers.get("Content-Range", "").rpartition("/")[2]
        size = int(total) if total.isdecimal() else len(response.content)
        self._versions.require_same(
            path, size, response.headers.get("ETag"), urlsplit(str(response.url)).netloc
        )
        return bytes(response.content)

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
        except InputChanged:
            raise
        except Exception as error:
            causes = list(remote.causes(error))
            status = next((code for cause in causes if (code := _status(cause))), None)
            names = " ".join(kind.__name__ for cause in causes for kind in type(cause).__mro__)
            # The version, or the range, that was there a moment ago is there no longer.
            if status in (412, 416) or "FileExpired" in names:
                raise InputChanged(path) from None
            if status in (401, 403) or isinstance(error, PermissionError):
                raise remote.AccessRefused(path, status or 403, self._service.advice) from None
            if isinstance(error, FileNotFoundError):
                raise FileNotFoundError(2, "no such file", path) from None
            if "Timeout" in names:
                raise remote.timed_out(path) from None
            trouble = "cannot be reached" if "Connect" in names else f"failed with {type(error).__name__}"
            raise CannotCheck(
                f"{path}: the server {f'answered HTTP {status}' if status else trouble}"
            ) from None


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        response = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    status = getattr(response, "status_code", response)
    return status if isinstance(status, int) else None
