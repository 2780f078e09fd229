"""Turn a URL from the command line into a source."""

from __future__ import annotations

import re

from ckptcheck.files import hub_cache
from ckptcheck.files.remote import RemoteSource
from ckptcheck.records.errors import CannotCheck, NotFound
from ckptcheck.records.facts.files import Missing
from ckptcheck.records.locking import current_lock
from ckptcheck.records.source import Source

# A model's page, or a file's, as a browser shows it.
_HUB_PAGE = re.compile(
    r"https://huggingface\.co/(?!datasets/|spaces/)([\w.-]+/[\w.-]+)"
    r"(?:/(?:tree|blob|resolve)/([\w.-]+)(/[^?#]*)?)?/?(?:[?#].*)?"
)


def open_url(url: str) -> Source:
    if page := _HUB_PAGE.fullmatch(url):
        url = f"hf://{page[1]}{'' if page[2] in (None, 'main') else f'@{page[2]}'}{page[3] or ''}"
    scheme, _, rest = url.partition("://")
    if scheme == "hf" and (local := hub_cache.cached(rest)) and hub_cache.is_enough(local):
        return local
    lock = current_lock()
    return lock.remote(url, lambda: _connect(url)) if lock else _connect(url)


def _connect(url: str) -> Source:
    scheme, _, rest = url.partition("://")
    source = _web(url) if scheme in ("http", "https") else _service(scheme, rest)
    if source.is_file() or source.is_dir():
        return source
    raise NotFound(Missing(source.path, is_remote=True))


def _web(url: str) -> Source:
    from ckptcheck.files.web_store import WebStore

    try:
        store = WebStore(url)
    except ValueError:
        raise CannotCheck("the URL that was given is not valid") from None
    return RemoteSource(store.path, store)


def _service(scheme: str, rest: str) -> Source:
    from ckptcheck.files.fsspec_store import SERVICES, FsspecStore

    if scheme not in SERVICES:
        raise CannotCheck(f"ckptcheck reads hf://, s3://, http:// and https://, not {scheme}://")
    if re.match(r"[^/]*:.*@", rest):
        raise CannotCheck(f"{scheme}:// takes no credentials in the URL; set them as for its own tools")
    url = f"{scheme}://{rest}"
    return RemoteSource(url, FsspecStore(url))
