"""Byte ranges over HTTP and HTTPS.

fsspec's own HTTP file system cannot serve: where a server ignores ranges, it downloads the whole file.
"""

from __future__ import annotations

import netrc
import os
import re
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError, MaxRetryError, ProtocolError

from ckptcheck.files import remote
from ckptcheck.files.changes import Versions
from ckptcheck.files.web_client import BoundedRetry, Pace, WebClient, basic_login, login_in
from ckptcheck.records.errors import CannotCheck

# A file this small is taken whole from a server that ignores ranges.
MAX_WHOLE_BYTES = 1 << 20
RETRIES = BoundedRetry(
    total=None, read=2, status=2, redirect=10, status_forcelist=(429, 500, 502, 503, 504), backoff_factor=1
)

# HTTP cannot list a folder, so these are asked for one by one.
_USUAL_FILES = (
    *("config.json", "generation_config.json", "adapter_config.json", "adapter_model.safetensors"),
    *("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"),
    *("pytorch_model.bin.index.json", "diffusion_pytorch_model.safetensors", ".metadata"),
    *("tokenizer.json", "tokenizer_config.json", "optimizer.pt", "scheduler.pt", "trainer_state.json"),
)
_KEPT_IN_URL = "/%:@!$&'()*+,;=~?[]"


class _Reply(NamedTuple):
    data: bytes
    size: int
    is_page: bool = False
    is_folder: bool = False


class WebStore:
    quotes_names = True

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.path = self._origin + (parts.path or "/")
        self._query = f"?{parts.query}" if parts.query else ""
        self._login = login_in(url) or _saved_login(parts.hostname or "")
        self._client = WebClient()
        self._versions = Versions()

    def look_up(self, path: str) -> remote.Found:
        if path.endswith("/"):
            return "folder"
        reply = self._get(path, 0, 1)
        if reply is None:
            return None
        return "folder" if reply.is_folder else reply.size

    def names(self, path: str) -> list[str]:
        if self._query and not self.path.endswith("/"):
            raise CannotCheck(f"{self.path} is a link to one file, so its folder cannot be read")
        forbidden: dict[str, remote.AccessRefused] = {}

        def is_there(name: str) -> bool:
            try:
                reply = self._get(f"{path.rstrip('/')}/{name}", 0, 1)
            except remote.AccessRefused as refusal:
                # A bucket that may not be listed answers 403 for what it lacks.
                if refusal.status != 403:
                    raise
                forbidden[name] = refusal
                return False
            return reply is not None and not reply.is_page

        with ThreadPoolExecutor(len(_USUAL_FILES)) as pool:
            answers = list(pool.map(is_there, _USUAL_FILES))
        names = [name for name, answer in zip(_USUAL_FILES, answers, strict=True) if answer]
        if forbidden and not names:
            raise forbidden[min(forbidden, key=_USUAL_FILES.index)]
        return names

    def fetch(self, path: str, offset: int, length: int) -> bytes:
        """A server may send only the start of a range, and is then asked for the rest."""
        parts, end, pace = [], offset + length, Pace()
        while offset < end:
            try:
                pace.seconds_left()
            except TimeoutError:
                raise remote.timed_out(path) from None
            reply = self._get(path, offset, end - offset)
            if reply is None:
                raise CannotCheck(f"{path} went away while it was being read (HTTP 404)")
            if not reply.data:
                break
            parts.append(reply.data)
            offset += len(reply.data)
            pace.advance(len(reply.data))
        return b"".join(parts)

    def _get(self, path: str, offset: int, length: int) -> _Reply | None:
        """None for a file that is not there. No library's message is passed on: it may quote the URL."""
        try:
            return self._get_patiently(path, offset, length)
        except (HTTPError, OSError, ValueError) as error:
            raise _unreachable(path, error) from None

    def _get_patiently(self, path: str, offset: int, length: int) -> _Reply | None:
        """urllib3's own loop would log a signed URL, and would not try again for a body that breaks off."""
        url, retries = quote(path + self._query, _KEPT_IN_URL), RETRIES
        while True:
            response = None
            try:
                response = self._client.get(url, self._headers(url, offset, length))
                if location := response.get_redirect_location():
                    url = urljoin(url, quote(location, _KEPT_IN_URL + "#", "latin-1"))
                elif not retries.is_retry("GET", response.status):
                    return self._read(path, url, response, offset, length)
                retries = _once_more(path, retries, response)
            except ProtocolError as error:
                retries = retries.increment("GET", error=error)
            finally:
                if response is not None:
                    response.close()
                    response.release_conn()
            retries.sleep(response)

    def _headers(self, url: str, offset: int, length: int) -> dict[str, str]:
        headers = {"Range": f"bytes={offset}-{offset + length - 1}", "User-Agent": "ckptcheck"}
        # A login goes to the one server that it is for, and not to where that redirects.
        if self._login and url.startswith(f"{self._origin}/"):
            headers["Authorization"] = self._login
        return headers

    def _read(
        self, path: str, url: str, response: BaseHTTPResponse, offset: int, length: int
    ) -> _Reply | None:
        if response.status in (404, 410):
            return None
        reply = _reply(path, url, response, offset, length)
        if not reply.is_page:
            self._versions.require_same(path, reply.size, response.headers.get("ETag"), urlsplit(url).netloc)
        return reply


def _once_more(path: str, retries: BoundedRetry, response: BaseHTTPResponse) -> BoundedRetry:
    try:
        return retries.increment("GET", response=response)
    except MaxRetryError:
        if response.get_redirect_location():
            raise CannotCheck(f"{path}: the server keeps redirecting (HTTP {response.status})") from None
        raise CannotCheck(f"{path}: the server answered HTTP {response.status}; try again later") from None


def _reply(path: str, url: str, response: BaseHTTPResponse, offset: int, length: int) -> _Reply:
    status = response.status
    if status == 416:  # An empty file has no first byte.
        return _Reply(b"", 0)
    if status in (401, 403):
        raise remote.AccessRefused(
            path, status, "a signed link may have expired, and a login goes in ~/.netrc"
        )
    if status >= 300:
        raise CannotCheck(f"{path}: the server answered HTTP {status}")
    is_page = response.headers.get("Content-Type", "").lower().startswith("text/html")
    if is_page and urlsplit(url).path == f"{quote(urlsplit(path).path, _KEPT_IN_URL)}/":
        return _Reply(b"", 0, is_page, is_folder=True)
    sent = re.fullmatch(r"bytes (\d{1,19})-(\d{1,19})/(\d{1,19})", response.headers.get("Content-Range", ""))
    if status == 206 and sent and int(sent[1]) == offset:
        data = _body(response, min(length, int(sent[2]) + 1 - offset))
        return _Reply(data, int(sent[3]), is_page)
    if status == 200 and (is_page or (response.length_remaining or 0) <= MAX_WHOLE_BYTES):
        whole = _body(response, MAX_WHOLE_BYTES + 1)
        if len(whole) <= MAX_WHOLE_BYTES or is_page:
            return _Reply(whole[offset:][:length], len(whole), is_page)
    raise CannotCheck(
        f"{path}: the server ignores requests for byte ranges, so only the whole file can be had; "
        "download it, and check the copy"
    )


def _body(response: BaseHTTPResponse, limit: int) -> bytes:
    """urllib3 notices that a body is cut short only at the read after its last byte."""
    data = response.read(max(limit, 0))
    return data + response.read(limit - len(data)) if len(data) < limit else data


def _unreachable(path: str, error: Exception) -> CannotCheck:
    causes = list(remote.causes(error))
    if any(isinstance(cause, TimeoutError) for cause in causes):
        return remote.timed_out(path)
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return CannotCheck(
            f"{path}: the server's certificate is not trusted; SSL_CERT_FILE can name your own"
        )
    if any(isinstance(cause, ProtocolError) for cause in causes):
        return CannotCheck(f"{path}: the server broke off the connection; try again later")
    reasons = [cause.strerror for cause in causes if isinstance(cause, OSError) and cause.strerror]
    why = f" ({reasons[0].lower()})" if reasons else ""
    return CannotCheck(f"{path}: the server cannot be reached{why}")


def _saved_login(host: str) -> str | None:
    with suppress(OSError, netrc.NetrcParseError, UnicodeError):
        if entry := netrc.netrc(os.environ.get("NETRC")).authenticators(host):
            return basic_login(entry[0], entry[2] or "")
    return None
