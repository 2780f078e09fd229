import base64
import json
import os
import socket
import sys
from pathlib import Path

import boto3
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from moto.server import ThreadedMotoServer

from ckptcheck.files.changes import InputChanged
from ckptcheck.files.locate import locate
from ckptcheck.reports import FORMATS
from tests.models import LanguageModel, as_torch_sees, described, save, write
from tests.support import ask, invoke, spawn

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

WEIGHTS = LanguageModel().state_dict()


def save_sharded(folder, weights=WEIGHTS):
    places = {name: f"model-0000{1 + n % 2}-of-00002.safetensors" for n, name in enumerate(weights)}
    write(f"{folder}/model.safetensors.index.json", json.dumps({"weight_map": places}))
    write(f"{folder}/config.json", '{"dim": 8}')
    for file in set(places.values()):
        safetensors.torch.save_file(
            {n: t for n, t in weights.items() if places[n] == file}, f"{folder}/{file}"
        )
    return folder


@pytest.mark.parametrize("kind", ["zip", "safetensors"])
def test_a_500_mb_model_costs_less_than_2_mb(server, kind):
    names, shape = [f"layers.{number}.weight" for number in range(250)], (500, 1000)
    # The data is left as holes in the file.
    if kind == "zip":
        with torch.serialization.skip_data():
            save("model.bin", {name: torch.empty(shape) for name in names})
    else:
        spans = ([2_000_000 * n, 2_000_000 * (n + 1)] for n in range(250))
        header = json.dumps({n: {"dtype": "F32", "shape": shape, "data_offsets": next(spans)} for n in names})
        with open("model.bin", "wb") as file:
            file.write(len(header).to_bytes(8, "little") + header.encode())
            file.truncate(file.tell() + 500_000_000)
    answer = ask("inspect", f"{server.url}/model.bin")
    answer.assert_clean()
    assert described(answer) == dict.fromkeys(names, (shape, "float32"))
    assert server.sent < 2_000_000


@pytest.mark.parametrize("path", ["my model/", "my%20model/model.safetensors.index.json"])
def test_shards_and_config_are_found_without_a_listing(server, path):
    save_sharded("my model")
    answer = ask("inspect", f"{server.url}/{path}")
    assert (described(answer), answer["checkpoint"]["settings"]) == (as_torch_sees(WEIGHTS), {"dim": 8})
    Path("my model/model-00002-of-00002.safetensors").unlink()
    assert "model-00002" in ask("inspect", f"{server.url}/{path}").only("broken-file")["message"]


def test_values_are_streamed_on_either_side(server):
    large = torch.randn(300, 1000)
    save("old.pt", {"a.weight": large, "b.weight": large.t()})
    large[-1, -1] = float("nan")
    save("new.pt", {"a.weight": large, "b.weight": large.t()})
    assert ask("inspect", f"{server.url}/new.pt", "--values").only("bad-values")["data"]["nan"] == 2
    ask("diff", f"{server.url}/old.pt", f"{server.url}/old.pt", "--values").assert_clean()


@pytest.mark.parametrize(("status", "says"), [(403, "refused access (HTTP 403)"), (404, "404"), (500, "500")])
def test_each_refusal_says_what_it_is(server, monkeypatch, status, says):
    monkeypatch.setattr("ckptcheck.files.web_store.RETRIES.backoff_factor", 0)
    server.statuses += [status] * 9
    answer = ask("inspect", f"{server.url}/m.pt")
    assert (answer.status, answer.rules) == (2, ["missing-file"] * (status == 404))
    assert says in answer["reason"]


def test_a_passing_failure_is_tried_again(server):
    server.statuses.append(503)
    ask("inspect", f"{server.url}/{save('m.pt', WEIGHTS)}").assert_clean()


def test_an_empty_remote_file_is_broken(server):
    assert "empty" in ask("inspect", f"{server.url}/{write('m.pt', '')}").only("broken-file")["message"]


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_silent_server_times_out(server, monkeypatch, scheme):
    monkeypatch.setattr("ckptcheck.files.remote.TIMEOUT_SECONDS", 0.2)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    server.stalls = True
    url = "s3://bucket/m.pt" if scheme == "s3" else f"{server.url}/m.pt"
    assert "did not answer in time" in ask("inspect", url)["reason"]


def test_a_server_that_ignores_ranges_serves_only_small_files(server):
    server.ignores_ranges = True
    ask("inspect", f"{server.url}/{save('small.pt', WEIGHTS)}").assert_clean()
    answer = ask("inspect", f"{server.url}/{save('large.pt', {'a.weight': torch.ones(600, 600)})}")
    assert answer.status == 2
    assert "ignores requests for byte ranges" in answer["reason"]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", ["m.pt", "absent.pt", "notes.md"])
def test_secrets_in_a_url_are_used_and_never_shown(server, form, name):
    save("m.pt", WEIGHTS)
    write("notes.md", b"\0\1\2")
    url = server.url.replace("//", "//me:hunter2@") + f"/{name}?Signature=hunter2"
    write("ckptcheck.toml", f'[[inspect]]\ncheckpoint = "{url}"')
    for words in (("inspect", url), ("diff", "m.pt", url), ("check",)):
        assert "hunter2" not in invoke(*words, "--format", form).output
    assert server.requests[0] == (
        f"/{name}?Signature=hunter2",
        f"Basic {base64.b64encode(b'me:hunter2').decode()}",
    )


def test_a_saved_login_does_not_follow_a_redirect(serve):
    first, second = serve(), serve()
    first.forwards_to = second.url
    write("netrc", "machine 127.0.0.1 login me password hunter2")
    ask("inspect", f"{first.url}/{save('m.pt', WEIGHTS)}").assert_clean()
    assert all(login for _, login in first.requests)
    assert not any(login for _, login in second.requests)


@pytest.fixture
def bucket(monkeypatch):
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    endpoint = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    client = boto3.client(
        "s3", endpoint_url=endpoint, aws_access_key_id="dummy-key", aws_secret_access_key="dummy-secret"
    )
    client.create_bucket(Bucket="models")

    def upload(folder):
        for file in filter(Path.is_file, Path(folder).rglob("*")):
            client.put_object(Bucket="models", Key=file.as_posix(), Body=file.read_bytes())
        return f"s3://models/{folder}"

    yield upload
    moto.stop()


def test_files_folders_and_runs_in_s3(bucket):
    sharded = bucket(save_sharded("sharded"))
    for step in (1, 2):
        dcp.save({"model": WEIGHTS}, checkpoint_id=f"run/step-{step}")
    Path("run/step-2/.metadata").unlink()
    assert ask("inspect", bucket("run"))["run"]["newest_whole"] == "s3://models/run/step-1"
    answer = ask("diff", "s3://models/run/step-1", sharded, "--values")
    answer.assert_clean()
    assert [finding["data"]["state"] for finding in answer["findings"]] == ["equal"]
    for absent in ("s3://models/absent.pt", "s3://no-such-bucket/m.pt"):
        assert ask("inspect", absent).rules == ["missing-file"]


@pytest.mark.parametrize("is_listed", [False, True])
def test_an_s3_object_replaced_while_it_is_read_is_refused(bucket, is_listed):
    write("run/m.bin", bytes(100_000))
    folder = locate(bucket("run"))
    source = folder.children()[0] if is_listed else locate(f"{folder}/m.bin")
    assert source.read(0, 1) == b"\0"
    write("run/m.bin", b"1" * 100_000)
    bucket("run")
    with pytest.raises(InputChanged):
        source.read(90_000, 1)


def test_a_hub_file_replaced_while_it_is_read_is_refused(server):
    path = save("lab/tiny/model.pt", {"a.weight": torch.ones(300, 300)})
    server.after_reading = lambda: os.utime(path, (0, len(server.requests)))
    result = spawn("inspect", f"hf://{path}", "--values", env={"HF_ENDPOINT": server.url})
    assert (result.returncode, "changed while it was being read" in result.stdout) == (2, True)


def test_s3_refusing_access_shows_no_key(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    server.statuses += [403] * 9
    answer = ask("inspect", "s3://models/m.pt")
    assert "HTTP 403" in answer["reason"]
    assert "dummy-key" in server.requests[0][1]
    assert "dummy" not in json.dumps(answer)


def test_a_hub_model_is_read_with_the_users_token(server):
    save_sharded("lab/tiny")
    write("hf_home/hub/models--lab--tiny/refs/main", "abc")
    write("hf_home/hub/models--lab--tiny/snapshots/abc/config.json", "{}")
    env = {"HF_ENDPOINT": server.url, "HF_TOKEN": "hf_dummy"}
    result = spawn("inspect", "hf://lab/tiny", "--format", "json", env=env)
    assert described(json.loads(result.stdout)) == as_torch_sees(WEIGHTS)
    assert all(login == "Bearer hf_dummy" for path, login in server.requests if "lab/tiny" in path)


@pytest.fixture
def no_network(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("looked up a host"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("opened a connection"))
    for name in ("fsspec", "huggingface_hub"):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.parametrize(
    "name", ["lab/tiny", "hf://lab/tiny", "hf://lab/tiny@abc/model.safetensors.index.json"]
)
def test_the_hub_cache_needs_no_network_and_no_extra(no_network, name):
    write("hf_home/hub/models--lab--tiny/refs/main", "abc")
    save_sharded("hf_home/hub/models--lab--tiny/snapshots/abc")
    assert described(ask("inspect", name)) == as_torch_sees(WEIGHTS)


@pytest.mark.parametrize("path", ["chekpoints/best.pt", "checkpoints/bset", "outputs/run1", "gpt2"])
def test_a_mistyped_path_never_reaches_the_network(no_network, path):
    save("checkpoints/best.pt", WEIGHTS)
    assert ask("inspect", path).rules == ask("diff", "checkpoints", path).rules == ["missing-file"]


def test_a_missing_extra_is_named(no_network):
    assert "pip install fsspec s3fs" in ask("inspect", "s3://models/m.pt")["reason"]
