"""Servers on the loopback interface, and an environment with none of the user's own credentials."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest


class Files(BaseHTTPRequestHandler):
    """Serves `server.root` in ranges, and the few calls of the hub's API that a listing needs."""

    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append((self.path, self.headers.get("Authorization")))
        server.proxy_logins.append(self.headers.get("Proxy-Authorization"))
        if server.stalls:
            server.released.wait()
        elif server.statuses:
            self.answer(server.statuses.pop(0), b"", **server.refusal_headers)
        elif server.forwards_to:
            self.answer(302, b"", Location=server.forwards_to + self.path)
        elif path.startswith("/api/models/"):
            self.describe(path.split("/")[3:])
        else:
            self.send_file(server.root / path.replace("/resolve/main", "").lstrip("/"))

    do_HEAD = do_GET

    def describe(self, steps):
        folder = self.server.root.joinpath(*steps[:2])
        files = [
            {"type": "file", "path": f.name, "size": f.stat().st_size, "oid": "0"} for f in folder.iterdir()
        ]
        self.answer(200, json.dumps(files if "tree" in steps else {"id": "/".join(steps[:2])}).encode())

    def send_file(self, file):
        if not file.is_file():
            return self.answer(self.server.absent_status, b"")
        wanted, size = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")), file.stat().st_size
        if not wanted or self.server.ignores_ranges:
            return self.answer(200, file.read_bytes())
        start, end = int(wanted[1]), min(int(wanted[2]) + 1, size)
        end = min(end, start + self.server.longest_range)
        if start >= size:
            return self.answer(416, b"")
        with file.open("rb") as stream:
            stream.seek(start)
            body = stream.read(end - start)
        headers = {"Content-Range": f"bytes {start}-{end - 1}/{size}", "ETag": f'"{file.stat().st_mtime_ns}"'}
        if len(body) > 1:
            self.server.after_reading()
        return self.answer(206, body, **headers)

    def answer(self, status, body, **headers):
        self.server.sent += len(body)
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.server.send_body(self.wfile, b"" if self.command == "HEAD" else body)

    def flush_headers(self):
        self.server.send_head(self.wfile, b"".join(self._headers_buffer))
        self._headers_buffer = []

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    stalls = ignores_ranges = False
    forwards_to = None
    sent = 0
    absent_status = 404
    longest_range = 1 << 40

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Files)
        self.root, self.url = Path.cwd(), f"http://127.0.0.1:{self.server_port}"
        # Each of `statuses` answers one request, before any file is served.
        self.requests, self.statuses, self.released = [], [], threading.Event()
        self.refusal_headers, self.proxy_logins = {}, []
        self.send_head = self.send_body = lambda stream, data: stream.write(data)
        self.after_reading = lambda: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client may hang up early."""

    def stop(self):
        self.released.set()
        self.shutdown()
        self.server_close()


@pytest.fixture(autouse=True)
def _own_settings(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "HF_", "HUGGING", "FSSPEC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("NETRC", "HF_HOME", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")


@pytest.fixture
def serve(_in_empty_folder):
    servers = []
    yield lambda: servers.append(Server()) or servers[-1]
    for server in servers:
        server.stop()


@pytest.fixture
def server(serve):
    return serve()
