"""Real `load_state_dict` is the oracle."""

import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from tests.models import LanguageModel, save
from tests.support import ask

MODELS = st.fixed_dictionaries(
    {
        "vocab": st.sampled_from([8, 24, 37, 53]),
        "dim": st.sampled_from([4, 8, 12]),
        "inner": st.sampled_from([8, 20, 28]),
        "depth": st.integers(1, 3),
    }
)
NAMINGS = st.fixed_dictionaries({"stack": st.sampled_from(["layers", "blocks"])})


def torch_complains_of(weights, model):
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        return set(re.findall(r'"([^"]+)"', str(error)) + re.findall(r"size mismatch for (\S+):", str(error)))
    return set()


def named(answer):
    return {name for f in answer.alarms for name in (*f["keys"], *f["data"].get("mapping", {}).values())}


@settings(max_examples=150)
@given(MODELS, MODELS, NAMINGS, st.sampled_from(["", "module.", "_orig_mod.", "net."]), st.data())
def test_we_name_exactly_the_tensors_that_torch_does(old_sizes, new_sizes, naming, prefix, data):
    changed = data.draw(st.sets(st.sampled_from(sorted(old_sizes))))
    model = LanguageModel(**(old_sizes | {name: new_sizes[name] for name in changed}))
    weights = {prefix + name: t for name, t in LanguageModel(**old_sizes, **naming).state_dict().items()}

    answer = ask("diff", save("old.pt", weights), save("new.pt", model))

    complaints = torch_complains_of(weights, model)
    assert named(answer) == complaints
    assert answer.status == bool(complaints)


@given(MODELS, NAMINGS, st.sampled_from(["module.", "model.encoder."]))
def test_the_mapping_makes_torch_load_the_right_values(sizes, naming, prefix):
    trained, model = LanguageModel(**sizes, **naming), LanguageModel(**sizes)
    weights = {prefix + name: tensor for name, tensor in trained.state_dict().items()}

    mapping = ask("diff", save("old.pt", weights), save("new.pt", model)).only("renamed-keys")["data"][
        "mapping"
    ]

    model.load_state_dict({mapping[name]: tensor for name, tensor in weights.items()})
    assert all(map(torch.equal, model.parameters(), trained.parameters()))


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"dim": 12}, "shape-mismatch"),
        ({"inner": 28}, "shape-mismatch"),
        ({"vocab": 53}, "vocab-size"),
        ({"depth": 4}, "missing-keys"),
        ({"depth": 1}, "unexpected-keys"),
        ({"head": "decoder"}, "renamed-keys"),
    ],
)
def test_one_change_is_one_finding(change, rule):
    assert ask("diff", save("old.pt", LanguageModel()), save("new.pt", LanguageModel(**change))).rules == [
        rule
    ]


def test_a_recurrent_width_and_its_sums_are_one_finding():
    def decoder(hidden):
        return nn.ModuleDict({"rnn": nn.LSTM(10 + hidden, hidden)})

    finding = ask("diff", save("old.pt", decoder(16)), save("new.pt", decoder(24))).only("shape-mismatch")
    assert len(finding["keys"]) == 4


def test_a_dimension_is_named_after_its_setting():
    save("old.pt", {"model": LanguageModel().state_dict(), "args": {"hidden_dim": 8, "batch_size": 8}})
    finding = ask("diff", "old.pt", save("new.pt", LanguageModel(dim=12))).only("shape-mismatch")
    assert finding["message"].startswith("hidden_dim is 8 in the checkpoint and 12 in new.pt")


def test_allowed_tensors_become_notes_and_an_idle_glob_is_mentioned():
    old, new = LanguageModel(), LanguageModel()
    new.lm_head = nn.Linear(8, 5)
    answer = ask("diff", save("old.pt", old), save("new.pt", new), "--allow", "lm_head.*", "--allow", "hed.*")
    answer.assert_clean()
    assert answer["findings"][0]["keys"] == ["lm_head.weight", "lm_head.bias"]
    assert "'hed.*' matches no tensor" in answer["findings"][1]["message"]


@pytest.mark.parametrize("keeps_versions", [True, False])
def test_a_missing_batch_counter_is_judged_as_torch_judges_it(keeps_versions):
    model = nn.Sequential(nn.BatchNorm1d(3))
    weights = model.state_dict() if keeps_versions else dict(model.state_dict())
    del weights["0.num_batches_tracked"]
    assert named(ask("diff", save("old.pt", weights), save("new.pt", model))) == torch_complains_of(
        weights, model
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_old_weight_norm_names_load_into_the_new_form():
    old, new = nn.utils.weight_norm(nn.Linear(2, 3)), nn.utils.parametrizations.weight_norm(nn.Linear(2, 3))
    assert torch_complains_of(old.state_dict(), new) == set()
    ask("diff", save("old.pt", old), save("new.pt", new)).assert_clean()


@pytest.mark.parametrize(
    ("was", "now", "severities"),
    [
        (torch.float16, torch.float32, []),
        (torch.float32, torch.bfloat16, ["note"]),
        (torch.float32, torch.int8, ["error"]),
        (torch.int64, torch.int16, ["error"]),
        (torch.int8, torch.float32, ["warning"]),
    ],
)
def test_a_cast_is_judged_by_what_it_loses(was, now, severities):
    old, new = ({"a.w": torch.zeros(2, dtype=dtype)} for dtype in (was, now))
    answer = ask("diff", save("old.pt", old), save("new.pt", new))
    assert [finding["severity"] for finding in answer["findings"]] == severities


@pytest.mark.parametrize("weights", [{}, {"other.weight": torch.zeros(99)}])
def test_a_checkpoint_of_which_nothing_arrives_is_one_finding(weights):
    assert ask("diff", save("old.pt", weights), save("new.pt", LanguageModel())).rules == ["nothing-loads"]
