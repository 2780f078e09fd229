import base64
import os
import shutil
import socket
import ssl
import subprocess
import time
from types import SimpleNamespace

import pytest

from ckptcheck.files.changes import InputChanged
from ckptcheck.files.locate import locate
from ckptcheck.files.web_client import MAX_RETRY_AFTER_SECONDS
from ckptcheck.records.errors import CannotCheck
from tests.models import write

DATA = bytes(range(250)) * 400


@pytest.fixture
def url(server):
    return f"{server.url}/{write('m.bin', DATA)}"


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=taken.append, time=time.time))
    return taken


def fetched(url):
    return locate(url).read(0, len(DATA))


def in_pieces(size):
    def send(stream, data):
        for start in range(0, len(data), size):
            stream.write(data[start : start + size])
            time.sleep(0.02)

    return send


@pytest.mark.parametrize("part", ["send_head", "send_body", "ranges"])
def test_a_trickle_is_given_up(server, url, monkeypatch, part):
    monkeypatch.setattr("ckptcheck.files.remote.TIMEOUT_SECONDS", 0.3)
    if part == "ranges":
        server.longest_range, part = 1, "send_body"
    setattr(server, part, in_pieces(1))
    with pytest.raises(CannotCheck, match="did not answer in time"):
        fetched(url)


def test_a_slow_download_may_outlast_the_time_out(server, url, monkeypatch):
    monkeypatch.setattr("ckptcheck.files.remote.TIMEOUT_SECONDS", 1)
    server.send_body = in_pieces(1500)
    assert fetched(url) == DATA


def test_the_rest_of_a_short_range_is_asked_for(server, url):
    server.longest_range = 30_000
    assert fetched(url) == DATA


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_a_body_that_breaks_off_is_asked_for_again_but_not_for_ever(server, url, pauses, ignores_ranges):
    server.ignores_ranges = ignores_ranges
    source, limits = locate(url), [len(DATA), 10]
    server.send_body = lambda stream, data: stream.write(data[: limits.pop() if limits else 10])
    assert source.read(0, len(DATA)) == DATA
    with pytest.raises(CannotCheck, match="broke off"):
        source.read(0, len(DATA))


@pytest.mark.parametrize(("asked", "taken"), [("3", [3]), ("86400", [MAX_RETRY_AFTER_SECONDS]), ("soon", [])])
def test_a_busy_server_gets_the_pause_that_it_asks_for(server, url, pauses, asked, taken):
    server.statuses, server.refusal_headers = [429], {"Retry-After": asked}
    assert (fetched(url), pauses) == (DATA, taken)


@pytest.mark.parametrize("content", [DATA[::-1], DATA + b"more", b""], ids=["same size", "longer", "empty"])
def test_a_file_replaced_while_it_is_read_is_refused(url, content):
    source = locate(url)
    os.utime(write("m.bin", content), (0, 0))
    with pytest.raises(InputChanged):
        source.read(0, 10)


def test_a_trainers_files_are_found_in_a_bucket_that_forbids_what_it_lacks(server):
    server.absent_status = 403
    with pytest.raises(CannotCheck, match="refused access"):
        locate(f"{server.url}/run/").children()
    names = ["model.safetensors", "optimizer.pt", "scheduler.pt", "trainer_state.json"]
    for name in names:
        write(f"run/{name}", "x")
    assert [file.name for file in locate(f"{server.url}/run/").children()] == names


def test_endless_redirects_end(server, url):
    server.forwards_to = server.url
    with pytest.raises(CannotCheck, match="keeps redirecting"):
        fetched(url)


def test_each_step_of_a_redirect_goes_through_its_own_proxy(serve, server, url, monkeypatch):
    proxy, storage = serve(), serve()
    server.forwards_to = storage.url
    monkeypatch.setenv("http_proxy", proxy.url.replace("http://", "me:p%40ss@"))
    monkeypatch.setenv("no_proxy", server.url.removeprefix("http://"))
    assert fetched(url) == DATA
    assert {path for path, _ in proxy.requests} == {f"{storage.url}/m.bin"}
    assert set(proxy.proxy_logins) == {f"Basic {base64.b64encode(b'me:p@ss').decode()}"}
    assert (storage.requests, set(server.proxy_logins)) == ([], {None})


def test_a_refused_connection_is_told_without_the_librarys_words():
    with socket.socket() as closed, pytest.raises(CannotCheck) as raised:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/m.bin"
        fetched(f"{url}?Signature=hunter2")
    assert str(raised.value) == f"{url}: the server cannot be reached (connection refused)"


@pytest.mark.skipif(shutil.which("openssl") is None, reason="needs openssl to make a certificate")
def test_a_certificate_must_be_trusted(server, url, monkeypatch):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out own.pem -subj /CN=own"
    subprocess.run(
        [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("own.pem", "key.pem")
    accept = server.get_request
    server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("127.0.0.1", 0))
    url = url.replace("http:", "https:")
    with pytest.raises(CannotCheck, match="certificate is not trusted"):
        fetched(url)
    monkeypatch.setenv("SSL_CERT_FILE", "own.pem")
    assert fetched(url) == DATA
