import pytest

from ckptcheck.files.hub_cache import cache_folders, cached, is_offline
from tests.models import write


@pytest.mark.parametrize(
    ("environment", "folders"),
    [
        ({}, []),
        ({"HOME": "h", "HF_HOME": ""}, ["h/.cache/huggingface/hub"]),
        ({"HOME": "h", "XDG_CACHE_HOME": "x"}, ["x/huggingface/hub"]),
        ({"HF_HOME": "f", "HF_HUB_CACHE": "c"}, ["c/"]),
        ({"HF_HOME": "f", "TRANSFORMERS_CACHE": "t"}, ["t/", "f/hub"]),
    ],
)
def test_the_first_variable_that_is_set_locates_the_cache(environment, folders):
    assert cache_folders(environment) == folders


@pytest.mark.parametrize("cache", ["hf_home/hub", "older"])
def test_a_model_is_found_in_the_cache_of_either_library(monkeypatch, cache):
    monkeypatch.setenv("TRANSFORMERS_CACHE", "older")
    write(f"{cache}/models--lab--tiny/snapshots/main/config.json", "{}")
    assert cached("lab/tiny").path.endswith(f"{cache}/models--lab--tiny/snapshots/main")


@pytest.mark.parametrize("name", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_only_a_true_value_sets_the_hub_offline(name):
    assert [is_offline({name: value}) for value in ("1", "ON", "0", "off", "")] == [True] * 2 + [False] * 3
