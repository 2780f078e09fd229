"""Weight norm and spectral norm, against torch's own."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

from tests.conversions.layers import X, assert_same_outputs, converted
from tests.fixes.proofs import refused
from tests.models import save

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*")

WEIGHT_NORMS = [
    nn.utils.weight_norm,
    parametrizations.weight_norm,
    partial(parametrizations.weight_norm, dim=1),
    partial(nn.utils.weight_norm, dim=None),
]
SPECTRAL_NORMS = [nn.utils.spectral_norm, parametrizations.spectral_norm]


def network(wrap=lambda layer: layer):
    layers = nn.Conv1d(5, 6, 3), nn.Conv1d(6, 6, 3), nn.ConvTranspose1d(6, 6, 3), nn.ConvTranspose1d(6, 4, 3)
    return nn.Sequential(*map(wrap, (*layers, nn.Linear(8, 8))))


def trained(wrap):
    torch.manual_seed(0)
    model = network(wrap)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(3):
        model(X).square().mean().backward()
        optimizer.step()
    return model


@pytest.mark.parametrize("wrap", [*WEIGHT_NORMS, *SPECTRAL_NORMS])
def test_a_norm_is_folded_and_unfolded_with_the_outputs_kept(wrap):
    old, plain, again = trained(wrap), network(), network(wrap)
    converted(old, plain, "fold")
    assert_same_outputs(old, plain)
    converted(plain, again, "fold", path="plain.pt", lossy=wrap in SPECTRAL_NORMS)
    assert_same_outputs(old, again)
    back = converted(again, network(), "fold", path="again.pt")
    torch.testing.assert_close(dict(back), dict(plain.state_dict()))


@pytest.mark.parametrize(("was", "now"), [WEIGHT_NORMS[1::-1], SPECTRAL_NORMS, SPECTRAL_NORMS[::-1]])
def test_another_spelling_is_a_renaming(was, now):
    old, new = trained(was), network(now)
    converted(old, new, None)
    assert_same_outputs(old, new)


def test_a_layer_of_zeros_gets_a_direction():
    old, new = network(), network(parametrizations.weight_norm)
    nn.init.zeros_(old[1].weight)
    converted(old, new, "fold")
    assert_same_outputs(old, new)


def test_a_direction_of_zeros_is_refused():
    old = network(nn.utils.weight_norm)
    nn.init.zeros_(old[1].weight_v)
    refused(save("old.pt", old), save("new.pt", network())).only("bad-values")


@pytest.mark.parametrize("allow", [(), ("--allow", "*_mask")])
def test_pruning_is_refused(allow):
    old = network(lambda layer: prune.l1_unstructured(layer, "weight", 0.5))
    answer = refused(save("old.pt", old), save("new.pt", network()), *allow)
    assert "on one side only" in answer.alarms[-1]["message"]


def test_a_norm_that_lacks_a_part_is_refused():
    old = {
        name: t for name, t in trained(nn.utils.spectral_norm).state_dict().items() if name != "0.weight_u"
    }
    assert "0.weight_v" in str(refused(save("old.pt", old), save("new.pt", network())).alarms)
