import pytest


@pytest.fixture
def one_import():
    from tests.families import in_process

    with in_process():
        yield
