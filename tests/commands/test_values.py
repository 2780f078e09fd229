import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from torch.utils.serialization import config

from ckptcheck.formats.checkpoints import numbers
from ckptcheck.formats.checkpoints.summaries import MAX_WATCHED_ROWS
from tests.models import LanguageModel, hollow, save, words, write
from tests.support import ask

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NAN, INF = float("nan"), float("inf")
FLOATS = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
FLOATS += ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "complex64"]
WRITERS = {
    "zip": torch.save,
    "legacy": lambda weights, path: torch.save(weights, path, _use_new_zipfile_serialization=False),
    "safetensors": safetensors.torch.save_file,
    "m.npz": lambda weights, path: np.savez_compressed(path, **weights),
    "distributed": lambda weights, path: dcp.save(weights, checkpoint_id=path),
}


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(numbers, "BLOCK_ELEMENTS", 50)
    monkeypatch.setattr(numbers, "SCATTERED_BLOCK_ELEMENTS", 70)


@pytest.fixture
def weights():
    torch.manual_seed(0)
    return LanguageModel().state_dict()


def notes(answer):
    return {f["data"]["state"]: f for f in answer["findings"] if f["rule"] == "values-moved"}


@pytest.mark.parametrize("kind", WRITERS)
def test_nan_and_infinity_are_one_finding_in_every_format(weights, kind):
    WRITERS[kind](weights, kind)
    ask("inspect", kind, "--values").assert_clean()
    weights["lm_head.weight"][-1, -1], weights["layers.0.norm.bias"][:2] = NAN, -INF
    WRITERS[kind](weights, kind)
    finding = ask("inspect", kind, "--values").only("bad-values")
    assert set(finding["keys"]) == {"lm_head.weight", "layers.0.norm.bias"}
    assert finding["data"] == {"nan": 1, "infinite": 2}
    assert ask("inspect", kind).skips("--values")


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("value", [NAN, -NAN, INF, -INF, -3.0])
def test_each_float_type_is_judged_as_torch_judges_it(name, value):
    tensor = torch.tensor([1.0, -2.0, value, 0.5]).to(getattr(torch, name))
    is_finite = bool(tensor.to(torch.complex128 if tensor.is_complex() else torch.float64).isfinite().all())
    answer = ask("inspect", save("m.pt", {"a.weight": tensor}), "--values")
    assert answer.rules == ([] if is_finite else ["bad-values"])
    assert not answer.skips("values of")


def test_bytes_that_no_tensor_covers_do_not_count():
    base = torch.ones(20, 20)
    base[:, 0] = NAN
    ask(
        "inspect", save("m.pt", {"a.weight": base[:, 1:], "b.weight": base.t()[2]}), "--values"
    ).assert_clean()


def test_the_values_inside_a_sparse_tensor_are_read():
    save("m.pt", {"a.weight": torch.tensor([[0, NAN]]).to_sparse()})
    ask("inspect", "m.pt", "--values").only("bad-values")


def test_an_enormous_view_of_one_value_is_skipped():
    assert ask("inspect", save("m.pt", {"a.weight": hollow(10**7, 10**7)}), "--values").skips("a.weight")


@pytest.mark.parametrize(
    ("name", "tensor", "is_healthy"),
    [
        ("attn.future", torch.full((4, 4), -INF).triu(1), True),
        ("attn.alibi_mask", torch.full((4, 4), -INF).triu(1) + 0.5, True),
        ("observer.min_val", torch.tensor(INF), True),
        ("embed_positions._float_tensor", torch.tensor([NAN]), True),
        ("attn.mask", torch.full((4, 4), NAN), False),
        ("mask_head.weight", torch.full((4, 4), -INF).triu(1), False),
    ],
)
def test_deliberate_infinities_are_healthy(weights, name, tensor, is_healthy):
    assert ask("inspect", save("m.pt", weights | {name: tensor}), "--values").status == (not is_healthy)


@pytest.mark.parametrize("value", [65504.0, 65519.0, 65520.0, -90000.0])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_overflow_is_what_the_real_load_gives(weights, value, dtype):
    model = LanguageModel().to(dtype)
    target = save("new.pt", model)
    weights["lm_head.bias"][3] = value
    model.load_state_dict(weights)
    answer = ask("diff", save("old.pt", weights), target, "--values")
    assert answer.rules == ([] if model.lm_head.bias.isfinite().all() else ["bad-values"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e5m2])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("zeroed", "tokens", "reported"),
    [
        ([1], None, None),
        ([34, 35, 36], None, None),
        ([4, 9, 36], None, [4, 9]),
        ([34, 35, 36], 34, None),
        ([34, 35, 36], 37, [34, 35, 36]),
    ],
)
def test_rows_of_zeros_count_only_for_tokens_in_use(weights, dtype, transposed, zeroed, tokens, reported):
    table = weights["embed_tokens.weight"]
    table[zeroed], table[20:23, :5] = -0.0, 0.0
    table = table.to(dtype)
    save("run/m.pt", weights | {"embed_tokens.weight": table.t().contiguous().t() if transposed else table})
    if tokens:
        write("run/vocab.json", json.dumps({word: n for n, word in enumerate(words(tokens))}))
    answer = ask("inspect", "run/m.pt", "--values")
    assert [finding["data"]["rows"] for finding in answer.alarms] == ([reported] if reported else [])


@pytest.mark.parametrize("kind", ["zip", "distributed"])
@pytest.mark.parametrize("marked", [torch.full((99,), 1.5), torch.full((99,), 77)])
def test_a_changed_byte_fails_its_checksum(weights, kind, marked):
    WRITERS[kind](weights | {"a.marked": marked}, kind)
    file = Path(kind) if kind == "zip" else next(Path(kind).glob("*.distcp"))
    raw = marked.numpy().tobytes()
    file.write_bytes(file.read_bytes().replace(raw, b"\xff" * 4 + raw[4:]))
    ask("inspect", kind).assert_clean()
    answer = ask("inspect", kind, "--values")
    assert "checksum" in answer.only("broken-file")["message"]


def test_every_member_is_summed(weights):
    members = zipfile.ZipFile(save("m.pt", {"model": weights, "optimizer": [torch.ones(3)]})).namelist()
    assert f"{len(members)} zip checksums" in ask("inspect", "m.pt", "--values")["checked"]


def test_checksums_that_were_never_written_are_skipped(weights):
    with config.patch({"save.compute_crc32": False}):
        save("m.pt", weights)
    answer = ask("inspect", "m.pt", "--values")
    answer.assert_clean()
    assert answer.skips("checksums turned off")


def test_fine_tuning_shows_what_moved_and_how_far(weights):
    name = "layers.1.up.weight"
    tuned = weights | {name: (weights[name] * 0.9).t().contiguous().t()}
    answer = ask("diff", save("old.pt", weights), save("new.pt", tuned), "--values")
    answer.assert_clean()
    assert set(notes(answer)["equal"]["keys"]) == weights.keys() - {name}
    moved = notes(answer)["moved"]["data"]
    assert moved["relative"] == {name: pytest.approx(0.1)}
    assert moved["largest"] == {name: pytest.approx((tuned[name] - weights[name]).abs().max().item())}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn])
def test_a_conversion_is_told_from_a_change(weights, dtype):
    narrow = {name: tensor.to(dtype) for name, tensor in weights.items()}
    safetensors.torch.save_file(narrow | {"lm_head.bias": (weights["lm_head.bias"] * 2).to(dtype)}, "new")
    for files in ((save("old.pt", weights), "new"), ("new", "old.pt")):
        found = notes(ask("diff", *files, "--values"))
        assert found["moved"]["keys"] == ["lm_head.bias"]
        assert "lm_head.weight" in found["rounded"]["keys"]


def test_renamed_tensors_are_compared_with_their_partners(weights):
    wrapped = save("old.pt", {f"module.{name}": tensor for name, tensor in weights.items()})
    assert len(notes(ask("diff", wrapped, save("new.pt", weights), "--values"))["equal"]["keys"]) == len(
        weights
    )


def test_a_target_that_diverged_is_a_warning(weights):
    old = save("old.pt", weights)
    weights["lm_head.bias"][0] = NAN
    finding = ask("diff", old, save("new.pt", weights), "--values").only("bad-values")
    assert (finding["severity"], finding["path"]) == ("warning", "new.pt")


def test_rows_past_the_limit_are_not_claimed_as_checked(monkeypatch):
    monkeypatch.setattr(numbers, "BLOCK_ELEMENTS", 1 << 18)
    answer = ask(
        "inspect", save("m.pt", {"embed_tokens.weight": hollow(MAX_WATCHED_ROWS + 1, 1)}), "--values"
    )
    assert answer.skips("rows of zeros")
    assert not any("rows of zeros" in line for line in answer["checked"])
