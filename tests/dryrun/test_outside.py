"""The Hub here is a server of the test's own, and the trackers are stand-ins."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.dryrun.running import run_script


@pytest.fixture
def requests_to_the_hub(monkeypatch, tmp_path):
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.path)
            self.send_error(400)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield requests
        server.shutdown()


def test_the_run_ends_where_it_would_upload(requests_to_the_hub):
    answer = run_script("""
        import huggingface_hub, transformers
        assert not transformers.TrainingArguments("out", push_to_hub=True).push_to_hub
        step()
        huggingface_hub.upload_file(path_or_fileobj=b"weights", path_in_repo="model.pt", repo_id="me/model")
    """)
    answer.assert_clean()
    assert answer.skips("from its upload on") and requests_to_the_hub == []


def test_an_upload_before_any_step_is_not_a_pass(requests_to_the_hub):
    answer = run_script("import huggingface_hub; huggingface_hub.HfApi().create_repo('me/model')", prelude="")
    assert (answer.status, requests_to_the_hub) == (2, [])
    assert "Hub" in answer["reason"]


def test_trackers_stay_off_when_the_script_turns_them_on():
    Path("wandb.py").write_text("def init(mode): print(mode)")
    Path("mlflow.py").write_text("def set_tracking_uri(uri): print(uri)")
    script = "import mlflow, wandb; wandb.init(mode='online'); mlflow.set_tracking_uri('the server')"
    assert run_script(script, prelude="").output == "disabled\n"
