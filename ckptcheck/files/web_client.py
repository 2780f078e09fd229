"""urllib3 as ckptcheck needs it: with the environment's proxies, and no patience for a trickle."""

from __future__ import annotations

import http.client
import io
import time
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import InvalidHeader

from ckptcheck.files import remote

# A server that sends less than this in `remote.TIMEOUT_SECONDS` counts as silent.
MIN_PROGRESS_BYTES = 1 << 10
MAX_RETRY_AFTER_SECONDS = 20
MAX_KEPT_CONNECTIONS = 32


class BoundedRetry(urllib3.Retry):
    def get_retry_after(self, response: urllib3.BaseHTTPResponse) -> float | None:
        try:
            return min(super().get_retry_after(response) or 0, MAX_RETRY_AFTER_SECONDS)
        except (InvalidHeader, ValueError, OverflowError):
            return None


class Pace:
    """A socket's time-out starts again at every byte. This one does only after real progress."""

    def __init__(self) -> None:
        self._restart()

    def advance(self, size: int) -> None:
        self._owed -= size
        if self._owed <= 0:
            self._restart()

    def seconds_left(self) -> float:
        """Raises TimeoutError where there are none."""
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left

    def _restart(self) -> None:
        self._owed, self._deadline = MIN_PROGRESS_BYTES, time.monotonic() + remote.TIMEOUT_SECONDS


class _PacedStream(io.RawIOBase):
    def __init__(self, stream: Any, sock: Any) -> None:
        self._stream, self._socket, self._pace = stream, sock, Pace()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._socket.settimeout(self._pace.seconds_left())
        size: int = self._stream.readinto(buffer)
        self._pace.advance(size)
        return size

    def close(self) -> None:
        self._stream.close()
        super().close()


class _PacedResponse(http.client.HTTPResponse):
    """At this level the pace holds for the headers as well as the body."""

    def __init__(self, sock: Any, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp = io.BufferedReader(_PacedStream(self.fp.detach(), sock))


class _PlainConnection(HTTPConnection):
    response_class = _PacedResponse


class _SecureConnection(HTTPSConnection):
    response_class = _PacedResponse


class _PlainPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _PlainConnection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


class WebClient:
    def __init__(self) -> None:
        self._proxies = getproxies()
        self._manager = cache(_manager)

    def get(self, url: str, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        """One request, with its body unread. A redirect is not followed, since it may need another proxy."""
        parts = urlsplit(url)
        proxy = self._proxies.get(parts.scheme)
        if proxy and proxy_bypass(parts.netloc):
            proxy = None
        return self._manager(proxy).request(
            "GET",
            url,
            headers=headers,
            timeout=remote.TIMEOUT_SECONDS,
            retries=False,
            redirect=False,
            preload_content=False,
            decode_content=False,
        )


def basic_login(user: str, password: str) -> str:
    login = urllib3.make_headers(basic_auth=f"{user}:{password}".encode().decode("latin-1"))
    return login["authorization"]


def login_in(url: str) -> str | None:
    parts = urlsplit(url)
    return basic_login(unquote(parts.username), unquote(parts.password or "")) if parts.username else None


def _manager(proxy: str | None) -> urllib3.PoolManager:
    manager = urllib3.PoolManager(maxsize=MAX_KEPT_CONNECTIONS)
    if proxy:
        address = proxy if "://" in proxy else f"http://{proxy}"
        login = login_in(address)
        headers = {"Proxy-Authorization": login} if login else None
        manager = urllib3.ProxyManager(address, proxy_headers=headers, maxsize=MAX_KEPT_CONNECTIONS)
    manager.pool_classes_by_scheme = {"http": _PlainPool, "https": _SecurePool}
    return manager
