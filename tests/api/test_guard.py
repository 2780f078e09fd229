import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import ckptcheck


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.ModuleDict({"tags": nn.Embedding(71, 3)})

    def forward(self, tags):
        return self.encoder["tags"](tags)


def fault(action):
    with pytest.raises(ckptcheck.IdOutOfRange) as raised, ckptcheck.guard():
        action()
    return raised.value


def test_the_exception_has_the_module_the_id_the_limit_and_the_line():
    error = fault(lambda: Tagger()(torch.tensor([3, 71, 75])))
    assert str(error).startswith("encoder.tags has 71 rows, and is given the id 75")
    (finding,) = error.report.errors
    assert finding.data == {"field": "encoder.tags", "limit": 71, "max": 75, "min": 3, "count": 2}
    assert (finding.path, finding.excerpt.text) == (__file__, 'return self.encoder["tags"](tags)')


USES = {
    "embedding": lambda ids: F.embedding(ids, torch.ones(4, 2), max_norm=1.0),
    "bag": lambda ids: nn.EmbeddingBag(4, 2)(ids.int()[None]),
    "cross_entropy": lambda ids: F.cross_entropy(torch.ones(2, 4), ids),
    "sequence": lambda ids: nn.CrossEntropyLoss(ignore_index=9)(torch.ones(1, 4, 2), ids[None]),
    "nll_loss": lambda ids: F.nll_loss(torch.ones(2, 4), ids),
    "one_hot": lambda ids: F.one_hot(ids, num_classes=4),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("value", [-100, -1, 0, 3, 4, 9])
def test_it_refuses_exactly_what_torch_does(use, value):
    ids = torch.tensor([1, value])
    try:
        USES[use](ids)
    except (IndexError, RuntimeError):
        assert fault(lambda: USES[use](ids)).report.errors[0].data["limit"] == 4
    else:
        with ckptcheck.guard():
            USES[use](ids)


def test_it_holds_in_other_threads_and_until_the_last_guard_ends():
    kernel, model, bad = torch.embedding, Tagger(), torch.tensor([71])
    with ckptcheck.guard(), ThreadPoolExecutor() as pool:
        with ckptcheck.guard():
            pass
        assert isinstance(pool.submit(model, bad).exception(), ckptcheck.IdOutOfRange)
    assert torch.embedding is kernel


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
def test_it_changes_no_result_and_breaks_no_transform():
    model, ids = Tagger(), torch.tensor([[0, 70]])
    expected = model(ids)
    with ckptcheck.guard():
        variants = (
            model,
            torch.jit.script(model),
            torch.jit.trace(model, ids),
            torch.fx.symbolic_trace(model),
            torch.vmap(model),
            torch.compile(model, backend="eager", fullgraph=True),
        )
        assert all(torch.equal(variant(ids), expected) for variant in variants)
        assert copy.deepcopy(model).to("meta")(ids.to("meta")).is_meta
        assert F.cross_entropy(torch.ones(1, 2), torch.tensor([[0.5, 0.5]])) > 0
