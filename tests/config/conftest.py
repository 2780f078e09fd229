import pytest

from ckptcheck.config import hydra_process


@pytest.fixture
def no_hydra(monkeypatch):
    monkeypatch.setattr(hydra_process, "interpreters", lambda python: [])
