"""Byte ranges over HTTP and HTTPS.

fsspec's own HTTP file system cannot serve: where a server ignores ranges, it downloads the whole file.
"""

from __future__ import annotations

import base64
import netrc
import os
import re
import ssl
import time
import urllib.request as web
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from ckptcheck.files import remote
from ckptcheck.records.errors import CannotCheck

# A file this small is taken whole from a server that ignores ranges.
MAX_WHOLE_BYTES = 1 << 20
RETRY_SECONDS = (0.5, 2.0)

# HTTP cannot list a folder, so these are asked for one by one.
_USUAL_FILES = (
    *("config.json", "generation_config.json", "adapter_config.json", "adapter_model.safetensors"),
    *("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"),
    *("pytorch_model.bin.index.json", "diffusion_pytorch_model.safetensors", ".metadata"),
    *("tokenizer.json", "tokenizer_config.json"),
)
_TRANSIENT = (429, 500, 502, 503, 504)
_KEPT_IN_PATH = "/%:@!$&'()*+,;=~?"


class _Reply(NamedTuple):
    data: bytes
    size: int
    is_page: bool
    is_folder: bool


class _Credentials(web.BaseHandler):
    """They go to the one server that they are for, and not to where it redirects."""

    def __init__(self, origin: str, login: str | None) -> None:
        self._origin, self._login = origin, login

    def http_request(self, request: web.Request) -> web.Request:
        if self._login and request.full_url.startswith(f"{self._origin}/"):
            token = base64.b64encode(self._login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        return request

    https_request = http_request


class WebStore:
    quotes_names = True

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.path = origin + (parts.path or "/")
        self._query = f"?{parts.query}" if parts.query else ""
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
        self._opener = web.OpenerDirector()
        for handler in (
            *(web.ProxyHandler(), web.HTTPHandler(), web.HTTPSHandler(), web.UnknownHandler()),
            *(web.HTTPRedirectHandler(), web.HTTPDefaultErrorHandler(), web.HTTPErrorProcessor()),
            _Credentials(origin, login or _saved_login(parts.hostname or "")),
        ):
            self._opener.add_handler(handler)

    def look_up(self, path: str) -> remote.Found:
        if path.endswith("/"):
            return "folder"
        reply = self._get(path, 0, 1)
        return None if reply is None else "folder" if reply.is_folder else reply.size

    def names(self, path: str) -> list[str]:
        if self._query and not self.path.endswith("/"):
            raise CannotCheck(f"{self.path} is a link to one file, so its folder cannot be read")

        def probe(name: str) -> bool | CannotCheck:
            try:
                reply = self._get(f"{path.rstrip('/')}/{name}", 0, 1)
            except CannotCheck as obstacle:
                return obstacle
            return reply is not None and not reply.is_page

        with ThreadPoolExecutor(len(_USUAL_FILES)) as pool:
            found = dict(zip(_USUAL_FILES, pool.map(probe, _USUAL_FILES), strict=True))
        names = [name for name, answer in found.items() if answer is True]
        for answer in found.values():
            # A bucket that may not be listed answers 403 for what it lacks.
            if isinstance(answer, CannotCheck) and not (names and "HTTP 403" in str(answer)):
                raise answer
        return names

    def fetch(self, path: str, offset: int, length: int) -> bytes:
        reply = self._get(path, offset, length)
        if reply is None:
            raise CannotCheck(f"{path} went away while it was being read (HTTP 404)")
        return reply.data

    def _get(self, path: str, offset: int, length: int) -> _Reply | None:
        """None for a file that is not there. No library's message is passed on: it may quote the URL."""
        headers = {"Range": f"bytes={offset}-{offset + length - 1}", "User-Agent": "ckptcheck"}
        failure = ""
        for pause in (0, *RETRY_SECONDS):
            time.sleep(pause)
            try:
                request = web.Request(quote(path + self._query, _KEPT_IN_PATH + "[]"), headers=headers)
                with self._opener.open(request, timeout=remote.TIMEOUT_SECONDS) as response:
                    return _reply(path, response, offset, length)
            except HTTPError as error:
                error.close()
                if error.code not in _TRANSIENT:
                    return _answered(path, error.code)
                failure = f"the server answered HTTP {error.code}"
            except (OSError, HTTPException, ValueError) as error:
                cause = error.reason if isinstance(error, URLError) else error
                if not isinstance(cause, ConnectionResetError | HTTPException):
                    raise _unreachable(path, cause) from None
                failure = "the server broke off the connection"
        raise CannotCheck(f"{path}: {failure}; try again later")


def _reply(path: str, response: HTTPResponse, offset: int, length: int) -> _Reply:
    is_page = response.headers.get_content_type() == "text/html"
    if is_page and urlsplit(response.url).path == f"{urlsplit(path).path}/":
        return _Reply(b"", 0, is_page, is_folder=True)
    sent = re.fullmatch(r"bytes (\d{1,19})-\d+/(\d{1,19})", response.headers.get("Content-Range", ""))
    if response.status == 206 and sent and int(sent[1]) == offset:
        data = response.read(length)
        if len(data) < min(length, int(sent[2]) - offset):
            raise ConnectionResetError
        return _Reply(data, int(sent[2]), is_page, is_folder=False)
    if response.status == 200 and (is_page or (response.length or 0) <= MAX_WHOLE_BYTES):
        whole = response.read(MAX_WHOLE_BYTES + 1)
        if len(whole) <= MAX_WHOLE_BYTES or is_page:
            return _Reply(whole[offset:][:length], len(whole), is_page, is_folder=False)
    raise CannotCheck(
        f"{path}: the server ignores requests for byte ranges, so only the whole file can be had; "
        "download it, and check the copy"
    )


def _answered(path: str, status: int) -> _Reply | None:
    if status in (404, 410):
        return None
    if status == 416:  # An empty file has no first byte.
        return _Reply(b"", 0, is_page=False, is_folder=False)
    if status in (401, 403):
        raise remote.refused(path, status, "a signed link may have expired, and a login goes in ~/.netrc")
    raise CannotCheck(f"{path}: the server answered HTTP {status}")


def _unreachable(path: str, cause: object) -> CannotCheck:
    if isinstance(cause, TimeoutError):
        return remote.timed_out(path)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return CannotCheck(
            f"{path}: the server's certificate is not trusted; SSL_CERT_FILE can name your own"
        )
    why = f" ({cause.strerror.lower()})" if isinstance(cause, OSError) and cause.strerror else ""
    return CannotCheck(f"{path}: the server cannot be reached{why}")


def _saved_login(host: str) -> str | None:
    with suppress(OSError, netrc.NetrcParseError, UnicodeError):
        if entry := netrc.netrc(os.environ.get("NETRC")).authenticators(host):
            return f"{entry[0]}:{entry[2]}"
    return None
