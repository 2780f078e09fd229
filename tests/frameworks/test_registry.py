"""Each framework speaks for its own checkpoints, runs and programs, and for no others."""

import pytest

from ckptcheck.conventions.resuming import SavedRun
from ckptcheck.frameworks import conventions_of, frameworks
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.source import Source
from ckptcheck.records.training import TrainingState
from ckptcheck.records.vocabulary import Vocabulary

TENSORS = {
    f"{side}.embed_tokens.weight": Tensor((rows, 4), "float32")
    for side, rows in (("encoder", 9), ("decoder", 7))
}


def conventions(**fields):
    return conventions_of(Checkpoint(Source("m.pt"), "torch-zip", TENSORS, **fields))


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"saved": {"optimizer_history": []}}, "fairseq"),
        ({"saved": {"extra_state": {}, "cfg": {}}}, "fairseq"),
        ({"settings": {"model_type": "bart", "vocab_size": 7}}, "transformers"),
        ({"saved": {"extra_state": {}}, "settings": {"model_type": "lstm"}}, "PyTorch"),
    ],
)
def test_a_checkpoint_is_known_by_what_it_holds(fields, name):
    found = conventions(**fields)
    assert found.name == name
    assert {(each.role, each.rows) for each in found.embeddings()} == {("source", 9), ("target", 7)}


def test_the_flags_that_add_tokens_are_spelled_for_a_command():
    fairseq = conventions(saved={"optimizer_history": []})
    run = {"task": "translation_from_pretrained_bart", "langs": "en,ps", "lr": 0.1}
    (extended,) = fairseq.at_run_time([Vocabulary("dict.txt", "fairseq", {"a": 0}, 1)], run)
    assert list(extended.ids) == ["a", "[en]", "[ps]", "<mask>"]
    assert fairseq.flags_for_vocabularies(run) == ("--task", run["task"], "--langs", "en,ps")


@pytest.mark.parametrize(
    ("records", "answers"),
    [
        ({"optimizer_history": [{"num_updates": 5}]}, [("fairseq", 5)]),
        ({"pytorch-lightning_version": "2", "global_step": 6}, [("Lightning", 6)]),
        ({"trainer_state": {"global_step": 7}}, [("the Trainer", 7)]),
        ({"step": 8}, []),
    ],
)
def test_only_the_trainer_that_saved_a_run_says_how_it_resumes(records, answers):
    run = SavedRun(TrainingState((), (), records), {}, {}, [])
    resumes = filter(None, (framework.resume(run) for framework in frameworks()))
    assert [(resume.trainer, resume.step) for resume in resumes] == answers
