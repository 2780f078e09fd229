import pytest
import torch
from torch import nn

from tests.fixes.proofs import GROWN, SHUFFLED, Speaker, assert_follows, fixed, load, refused, set_up, trained
from tests.models import save


def by_rank(model):
    return [{"params": [p for p in model.parameters() if p.ndim == rank]} for rank in (1, 2)]


def saved(model, optimizer):
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


@pytest.mark.parametrize("flags", [(), ("--resume",)])
@pytest.mark.parametrize("groups", [lambda model: list(model.parameters()), by_rank])
def test_moments_move_with_their_rows_and_the_next_step_works(groups, flags):
    old, new = Speaker(), Speaker(len(GROWN))
    before = trained(old, groups=groups(old))
    fixed(set_up(saved(old, before), GROWN), "new", *flags)

    after = torch.optim.AdamW(groups(new))
    new.load_state_dict(load("out.pt")["model"])
    after.load_state_dict(load("out.pt")["optimizer"])
    for name in ("exp_avg", "exp_avg_sq"):
        assert_follows(before.state[old.lm_head.weight][name], after.state[new.lm_head.weight][name])
        assert not after.state[new.lm_head.weight][name][2:8].any()
        assert torch.equal(before.state[old.mix.weight][name], after.state[new.mix.weight][name])
    new(torch.arange(len(GROWN))).square().mean().backward()
    after.step()
    assert all(parameter.isfinite().all() for parameter in new.parameters())


def test_the_moments_of_a_fresh_tensor_start_anew():
    old, new = Speaker(), Speaker()
    new.lm_head = nn.Linear(8, 5)
    fixed(
        save("old.pt", saved(old, trained(old))),
        save("new.pt", new),
        "--allow",
        "lm_head.bias",
        "--allow",
        "lm_head.weight",
        "--resume",
    )

    optimizer = torch.optim.AdamW(new.parameters())
    optimizer.load_state_dict(load("out.pt")["optimizer"])
    assert new.embed_tokens.weight in optimizer.state and new.lm_head.weight not in optimizer.state
    new(torch.arange(9)).sum().backward()
    optimizer.step()


@pytest.mark.parametrize("wrap", [lambda state: state, lambda state: [state]])
def test_an_optimizer_with_other_parameters_is_removed_or_refused(wrap):
    old = Speaker()
    old.extra = nn.Linear(3, 2)
    content = {"model": old.state_dict(), "optimizer": wrap(trained(old).state_dict()), "epoch": 3}
    arguments = save("old.pt", content), save("new.pt", Speaker())

    refused(*arguments, "--resume").only("resume-state")
    assert "state dropped" in str(fixed(*arguments))
    assert list(load("out.pt")) == ["model", "epoch"]


def flat_state(model, padding=0):
    flat = torch.cat(
        [*(parameter.detach().flatten() for parameter in model.parameters()), torch.zeros(padding)]
    )
    return {
        "state": {0: {"step": 2, "exp_avg": flat, "exp_avg_sq": flat**2}},
        "param_groups": [{"params": [0]}],
    }


def test_flat_moments_of_mixed_precision_move_with_their_rows():
    old, new = Speaker(tied=True), Speaker(len(GROWN), tied=True)
    fixed(set_up({"model": old.state_dict(), "optimizer": flat_state(old)}, GROWN), "new", "--resume")

    nn.utils.vector_to_parameters(load("out.pt")["optimizer"]["state"][0]["exp_avg"], new.parameters())
    assert_follows(old.lm_head.bias, new.lm_head.bias)
    assert_follows(old.embed_tokens.weight, new.embed_tokens.weight)
    assert torch.equal(old.mix.weight, new.mix.weight)


def test_moments_whose_owner_is_unknown_are_never_left_stale():
    old = Speaker()
    model = set_up({"model": old.state_dict(), "optimizer": flat_state(old, padding=3)}, SHUFFLED)

    refused(model, "new", "--resume").only("resume-state")
    fixed(model, "new")
    assert load("out.pt")["optimizer"]["state"] == {}


def test_saved_parameter_names_are_renamed_too():
    old = nn.DataParallel(Speaker())
    optimizer = trained(old.module, groups=list(old.named_parameters()))
    fixed(save("old.pt", saved(old, optimizer)), save("new.pt", Speaker()))
    assert load("out.pt")["optimizer"]["param_groups"][0]["param_names"] == list(
        dict(Speaker().named_parameters())
    )
