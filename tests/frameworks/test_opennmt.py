"""OpenNMT keeps its step and its vocabularies in the checkpoint."""

import torch

from tests.support import ask


def dictionaries(*words):
    tokens = ["<unk>", "<blank>", "<s>", "</s>", *words]
    return {side: {"idxToLabel": dict(enumerate(tokens))} for side in ("src", "tgt")}


def checkpoint():
    model = {f"{side}.word_lut.weight": torch.zeros(6, 4) for side in ("encoder", "decoder")}
    optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=0.1).state_dict()
    optim = {"training_step": 2001, "optimizer": optimizer}
    rest = {"generator": {"0.weight": torch.zeros(6, 4)}, "dicts": dictionaries("a", "b"), "optim": optim}
    torch.save({"model": model, **rest}, "model.pt")
    return "model.pt"


def test_a_data_file_stands_for_its_dictionaries():
    for words, rules in (("ab", set()), ("ba", {"vocab-order"}), ("abc", {"vocab-size"})):
        torch.save({"dicts": dictionaries(*words), "train": {"src": [torch.tensor([4, 5])]}}, "data.pt")
        assert set(ask("diff", checkpoint(), "data.pt").rules) == rules


def test_the_step_is_the_one_before_the_saved_one():
    answer = ask("launch", "--", "python", "train.py", "-train_from", checkpoint())
    assert [finding["data"]["step"] for finding in answer["findings"]] == [2000]


def test_a_last_step_that_is_already_reached_is_reported():
    words = ("--", "python", "train.py", "-train_from", checkpoint(), "-train_steps")
    ask("launch", *words, 1000).only("resume-state")
    assert ask("launch", *words, 3000).alarms == []
    assert ask("launch", *words, 1000, "-reset_optim", "all").alarms == []
