import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from ckptcheck.records.facts.files import Broken
from ckptcheck.records.frozen import Frozen


def test_a_subclass_that_is_used_before_its_base_has_the_fields_of_both():
    class Base(Frozen):
        path: str

    class Cut(Base):
        size: int = 3

    assert vars(Cut("a.pt")) == {"path": "a.pt", "size": 3}
    assert [field.name for field in dataclasses.fields(Base)] == ["path"]


def test_an_instance_cannot_be_changed():
    class Cut(Frozen):
        size: int

    with pytest.raises(dataclasses.FrozenInstanceError):
        Cut(1).size = 2


def test_threads_may_each_make_the_first_instance():
    for _ in range(50):

        class Cut(Frozen):
            size: int

        with ThreadPoolExecutor(4) as pool:
            assert [cut.size for cut in pool.map(Cut, range(4))] == [0, 1, 2, 3]


def test_a_fact_comes_back_from_a_worker():
    assert pickle.loads(pickle.dumps(Broken("a.pt", "is cut short"))).damage == "is cut short"
