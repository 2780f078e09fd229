import argparse
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import ckptcheck
from tests.models import LanguageModel, as_torch_sees, copy_fixtures, described, save, words, write_dictionary
from tests.support import ROOT, ask, invoke


def rules(report):
    return [finding.rule for finding in report.errors]


def test_importing_it_loads_nothing_else_and_asking_about_files_loads_no_torch():
    script = (
        "import sys; before = set(sys.modules); import ckptcheck; print(set(sys.modules) - before)\n"
        "[getattr(ckptcheck, name) for name in ckptcheck.__all__]\n"
        "print(ckptcheck.diff('old.pt', 'data-bin').verdict, 'torch' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "fixtures", env=environment)
    assert output.decode().splitlines() == ["{'ckptcheck'}", "fail False"]


@pytest.mark.parametrize(
    ("command", "call"),
    [
        ("inspect old.pt", lambda: ckptcheck.inspect(Path("old.pt"))),
        ("inspect odl.pt", lambda: ckptcheck.inspect("odl.pt")),
        (
            "diff old.pt data-bin --old-vocab old-bin",
            lambda: ckptcheck.diff("old.pt", Path("data-bin"), old_vocab=Path("old-bin")),
        ),
        (
            "diff old.pt data-bin --ignore vocab-size --fail-on warning",
            lambda: ckptcheck.diff("old.pt", "data-bin", ignore="vocab-size", fail_on="warning"),
        ),
        ("vocab data-bin --checkpoint old.pt", lambda: ckptcheck.vocab("data-bin", checkpoint="old.pt")),
        (
            "vocab tagger/input_pos.npy --field input_pos.npy=5",
            lambda: ckptcheck.vocab("tagger/input_pos.npy", fields={"input_pos.npy": 5}),
        ),
    ],
)
def test_the_report_is_that_of_the_command_line(command, call):
    copy_fixtures()
    report, answer = call(), ask(*command.split())
    assert (report.to_dict(), report.exit_status) == (answer, answer.status)
    assert f"{report}\n" == invoke(*command.split()).stdout


@pytest.mark.parametrize(
    "changes", [{}, {"vocab": 50}, {"dim": 12}, {"depth": 3}, {"depth": 1}, {"stack": "blocks"}]
)
def test_objects_in_memory_get_the_verdict_of_their_files(changes):
    old, new = LanguageModel(), LanguageModel(**changes)
    from_files = ckptcheck.diff(save("old.pt", old), save("new.pt", new))
    assert bool(from_files) == (not changes)
    for checkpoint in ("old.pt", old, old.state_dict(), {"epoch": 3, "model": old.state_dict()}):
        for target in ("new.pt", new, new.state_dict()):
            report = ckptcheck.diff(checkpoint, target)
            assert [(f.rule, f.keys) for f in report.errors] == [(f.rule, f.keys) for f in from_files.errors]


def test_values_are_read_from_memory():
    old = LanguageModel().bfloat16()
    old.lm_head.weight = nn.Parameter(torch.rand(8, 37).T)
    assert ckptcheck.inspect(old, values=True) and ckptcheck.diff(old, LanguageModel(), values=True)
    old.lm_head.weight.data[30, 2] = torch.nan
    (finding,) = ckptcheck.inspect(old, values=True).errors
    assert (finding.rule, finding.keys) == ("bad-values", ("lm_head.weight",))


def test_optimizer_state_is_set_against_a_live_models_parameters():
    model = LanguageModel()
    optimizer = torch.optim.Adam(model.parameters())
    sum(one.sum() for one in model.parameters()).backward()
    optimizer.step()
    save("old.pt", {"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    assert ckptcheck.diff("old.pt", model, resume=True)
    model.embed_tokens.requires_grad_(False)
    assert ckptcheck.diff("old.pt", model, resume=True).findings[0].rule == "resume-state"


def test_a_live_hugging_face_model_brings_its_settings():
    import transformers

    def bert(heads):
        sizes = {"vocab_size": 9, "hidden_size": 4, "num_hidden_layers": 1, "intermediate_size": 4}
        return transformers.BertModel(transformers.BertConfig(num_attention_heads=heads, **sizes))

    bert(2).save_pretrained("old")
    assert ckptcheck.diff("old", bert(2)).findings == ()
    assert (
        rules(ckptcheck.diff("old", bert(1)))
        == rules(ckptcheck.diff(bert(2), bert(1)))
        == ["setting-changed"]
    )


def test_a_model_on_the_meta_device_or_with_lazy_layers_is_a_target():
    with torch.device("meta"):
        hollow = LanguageModel(vocab=50)
    assert rules(ckptcheck.diff(LanguageModel(), hollow)) == ["vocab-size"]
    assert ckptcheck.diff(nn.Linear(3, 2), nn.LazyLinear(2))


def test_inspect_finds_the_weights_and_settings_in_a_training_state():
    model = LanguageModel().bfloat16()
    state = {
        "args": argparse.Namespace(heads=4),
        "model": model,
        "ema": LanguageModel(depth=1).state_dict(),
        "optimizer": torch.optim.SGD(model.parameters()),
    }
    report = ckptcheck.inspect(state).to_dict()
    assert described(report) == as_torch_sees(model.state_dict())
    assert report["checkpoint"]["settings"] == {"heads": 4}
    assert described(ckptcheck.inspect(state, key="ema").to_dict()) == as_torch_sees(state["ema"])
    assert "no one set of weights" in ckptcheck.inspect(state, key="teacher").reason


def test_a_dictionary_is_set_against_a_live_embedding_and_no_command_names_the_model():
    write_dictionary("dict.txt", words(33))
    assert ckptcheck.vocab("dict.txt", checkpoint=LanguageModel(vocab=37))
    report = ckptcheck.vocab("dict.txt", checkpoint=LanguageModel(vocab=30))
    assert rules(report) == ["vocab-size"]
    assert {fix.command for fix in report.errors[0].fixes} == {None}


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: ckptcheck.inspect(3), TypeError),
        (lambda: ckptcheck.vocab(), TypeError),
        (lambda: ckptcheck.vocab("dict.txt", LanguageModel()), TypeError),
        (lambda: ckptcheck.load("old.pt", LanguageModel()), TypeError),
        (lambda: ckptcheck.inspect("old.pt", ignore="vocab_size"), ValueError),
        (lambda: ckptcheck.inspect("old.pt", fail_on="note"), ValueError),
        (lambda: ckptcheck.absent, AttributeError),
    ],
)
def test_a_wrong_call_raises(call, error):
    with pytest.raises(error):
        call()


def test_a_failed_report_is_false_and_raises_with_its_whole_text():
    report = ckptcheck.diff(LanguageModel(), LanguageModel(vocab=50))
    assert not report and repr(report).startswith("<Report fail: vocab-size: ")
    with pytest.raises(ckptcheck.CheckFailed) as raised:
        report.raise_for_errors()
    copied = pickle.loads(pickle.dumps(raised.value))
    assert (str(copied), copied.report) == (str(report), report)


def test_what_could_not_be_checked_has_not_passed():
    with pytest.raises(ckptcheck.CheckFailed, match=r"absent\.pt"):
        ckptcheck.inspect("absent.pt").raise_for_errors()


def test_names_stay_text_in_a_notebook_and_in_an_assertion():
    report = ckptcheck.diff({"<b>\x1b[2J": torch.ones(7, 7)}, nn.Linear(1, 1))
    assert "&lt;b&gt;" in report._repr_html_() and "<b>" not in report._repr_html_()
    assert "\x1b" not in repr(report) + str(report)
