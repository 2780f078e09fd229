"""Each offered command is pasted, and the question is then asked again."""

import os
import shlex
import subprocess
import sys

import pytest
import torch
from torch import nn

from tests.fixes.proofs import GROWN, SHUFFLED, Speaker, load, offered, paste, refused, set_up, trained
from tests.models import LanguageModel, copy_fixtures, save, write
from tests.support import ROOT, ask, imports_of

MODELS = """
from torch import nn
class Net(nn.Module):
    def __init__(self, name, classes):
        super().__init__()
        self.add_module(name, nn.Linear(4, 6))
        self.mix = nn.Linear(6, 7)
        self.classifier = nn.Linear(7, classes)
"""


def commands(answer):
    return [fix["command"] for finding in answer.alarms for fix in finding["fixes"] if fix["command"]]


def with_head(classes):
    model = LanguageModel()
    model.classifier = nn.Linear(8, classes)
    return model


@pytest.mark.parametrize(
    ("old", "new", "lossy"),
    [
        (nn.DataParallel(LanguageModel()), LanguageModel(), False),
        (LanguageModel(stack="blocks", depth=3), LanguageModel(), True),
        (LanguageModel(), with_head(3), True),
        (with_head(5), with_head(3), True),
        ({"a.weight": torch.ones(3)}, {"a.weight": torch.ones(3).long()}, False),
    ],
)
def test_the_offered_fix_gives_a_copy_that_passes(old, new, lossy):
    fix = offered(ask("diff", save("old.pt", old), save("new.pt", new)), "fix")
    assert fix["lossy"] == lossy
    ask("diff", paste(fix), "new.pt").assert_clean()


@pytest.mark.parametrize(("tokens", "lossy"), [(SHUFFLED, False), (GROWN, True)])
def test_the_offer_carries_the_flags_of_the_question(tokens, lossy):
    model = Speaker()
    content = {"model": model.state_dict(), "ema": Speaker().state_dict(), "opt": trained(model).state_dict()}
    set_up(content, tokens, "run.pt")
    flags = "--key", "model", "--old-vocab", "old/vocab.json", "--resume"
    fix = offered(ask("diff", "run.pt", "new", *flags), "fix")

    assert fix["lossy"] == lossy and " ".join(flags) in fix["command"]
    ask("diff", paste(fix), "new", *flags).assert_clean()


def test_the_offer_carries_a_python_target_and_its_arguments():
    names = {}
    exec(MODELS, names)
    target = f"{write('models.py', MODELS)}:Net", "--arg", "name='1'", "--arg", "classes=3"
    fix = offered(ask("diff", save("old.pt", names["Net"]("first", 5)), *target), "fix")
    names["Net"]("1", 3).load_state_dict(load(paste(fix)), strict=True)


@pytest.mark.parametrize(
    "question",
    [
        ("diff", "old.pt", "data-bin"),
        ("vocab", "data-bin", "--checkpoint", "old.pt"),
        ("launch", "--", "fairseq-train", "data-bin", "--finetune-from-model", "old.pt"),
    ],
)
@pytest.mark.parametrize(("name", "replaced"), [("fix", "old.pt"), ("reindex", "data-bin")])
def test_both_ways_out_of_a_changed_dictionary_work(question, name, replaced):
    copy_fixtures()
    out = paste(offered(ask(*question), name))
    assert ask(*(out if word == replaced else word for word in question)).status == 0


def test_the_offer_for_an_id_one_past_the_end_gives_it_a_row():
    copy_fixtures()
    out = paste(offered(ask("vocab", "tagger", "--checkpoint", "tagger/model.pt"), "fix"))
    assert ask("vocab", "tagger", "--checkpoint", out).status == 0


def test_the_new_vocabulary_may_lie_beside_the_checkpoint():
    model = set_up(Speaker(), GROWN, "new/model.pt")
    out = paste(offered(ask("diff", model, "new", "--old-vocab", "old"), "fix"))
    ask("diff", out, "new/vocab.json").assert_clean()


def test_losses_of_one_kind_are_added_up():
    copy_fixtures()
    assert (
        "1 row dropped, 56 rows start untrained" in offered(ask("diff", "old.pt", "data-bin"), "fix")["title"]
    )


def test_a_pickled_module_is_offered_a_format_that_can_rename():
    torch.save(nn.DataParallel(Speaker()), "old.pt")
    out = paste(offered(ask("diff", "old.pt", save("new.pt", Speaker())), "fix"))
    Speaker().load_state_dict(load(out), strict=True)


def test_a_refusal_offers_the_flags_that_get_past_it():
    answer = refused(save("old.pt", with_head(5)), save("new.pt", with_head(3)))
    assert paste(offered(answer, "fix")) == "out.pt"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_shell_runs_the_offer_whatever_the_names_hold():
    old, taken = (
        save("./-it's $(a) b.pt", nn.DataParallel(Speaker())),
        write("-it's $(a) b.fitted.pt", "mine"),
    )
    line = offered(ask("diff", old, save("new.pt", Speaker())), "fix")["command"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    subprocess.run(
        f"{sys.executable} -m {line}", shell=True, check=True, capture_output=True, env=environment
    )

    ask("diff", "./-it's $(a) b.fitted2.pt", "new.pt").assert_clean()
    assert os.path.getsize(taken) == len("mine")


@pytest.mark.parametrize("new", [LanguageModel(dim=12), LanguageModel(vocab=40), nn.Conv2d(3, 5, 3)])
def test_nothing_is_offered_that_would_be_refused_or_would_guess(new):
    answer = ask("diff", save("old.pt", nn.DataParallel(LanguageModel())), save("new.pt", new))
    assert (answer.status, commands(answer)) == (1, [])


def test_a_diff_that_passes_imports_nothing_of_fix():
    imported = imports_of("diff", *[save("old.pt", Speaker())] * 2)
    assert "ckptcheck.rules" in imported and "ckptcheck.fixes" not in imported


def test_the_advice_to_allow_is_quoted_whatever_the_name():
    shared = {"a.weight": torch.zeros(2, 3), "b.weight": torch.zeros(3, 4)}
    answer = ask("diff", save("old.pt", shared), save("new.pt", shared | {"it's; $x.bias": torch.zeros(5)}))
    flags = answer.only("missing-keys")["fixes"][-1]["title"].partition(" pass ")[2]
    assert shlex.split(flags) == ["--allow", "it's; $x.*"]


def test_the_offer_keeps_the_choices_of_the_refused_command():
    shared = {"a.weight": torch.zeros(2, 3), "b.weight": torch.zeros(3, 4)}
    pair = save("old.pt", shared), save("new.pt", shared | {"head.bias": torch.zeros(5)})
    (line,) = commands(refused(*pair, "--init", "pieces", "--shard-size", "1KB", out="copy"))
    assert "--init pieces --shard-size 1000 " in line
