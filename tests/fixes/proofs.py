"""A model with a forward pass, and ways to show that a copy kept what it learned."""

import os
import shlex
from pathlib import Path

import torch
from torch import nn

from tests.models import save, words, write_vocabulary
from tests.support import ask

OLD = ["<pad>", "<unk>", *words(35)]
SHUFFLED = [*OLD[:2], *reversed(OLD[2:])]
GROWN = ["<pad>", "<unk>", *words(6, start=100), *reversed(OLD[4:])]


class Speaker(nn.Module):
    def __init__(self, vocab=37, dim=8, tied=False):
        super().__init__()
        self.embed_tokens = nn.Embedding(vocab, dim)
        self.mix = nn.Linear(dim, dim)
        self.norm = nn.BatchNorm1d(dim)
        self.lm_head = nn.Linear(dim, vocab)
        if tied:
            self.lm_head.weight = self.embed_tokens.weight

    def forward(self, ids):
        return self.lm_head(self.norm(self.mix(self.embed_tokens(ids))))


def trained(model, steps=2, groups=None):
    optimizer = torch.optim.AdamW(groups or model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.arange(model.embed_tokens.num_embeddings)).square().mean().backward()
        optimizer.step()
    return optimizer


def set_up(content, tokens, name="old/model.pt", **options):
    """The old vocabulary beside the checkpoint, and a new one."""
    write_vocabulary("old/vocab.json", OLD)
    write_vocabulary("new/vocab.json", tokens)
    return save(name, content, **options)


def load(path):
    return torch.load(path, weights_only=False)


def fixed(*arguments, out="out.pt"):
    answer = ask("fix", "-o", out, *arguments)
    assert (answer.status, answer["output"]) == (0, out), answer
    assert not list(Path(out).parent.glob(".unfinished*"))
    return answer


def refused(*arguments, status=1, out="out.pt", name="fix"):
    before = set(os.listdir())
    answer = ask(name, "-o", out, *arguments)
    assert (answer.status, answer["output"]) == (status, None), answer
    assert set(os.listdir()) == before
    return answer


def assert_follows(was, now, old=OLD, new=GROWN, axis=0):
    kept = [token for token in old if token in new]
    assert now.shape[axis] == len(new)
    rows = [torch.tensor([side.index(token) for token in kept]) for side in (old, new)]
    assert torch.equal(was.index_select(axis, rows[0]), now.index_select(axis, rows[1]))


def assert_same(one, other):
    assert list(one) == list(other)
    for name in one:
        assert one[name].dtype == other[name].dtype and torch.equal(one[name], other[name]), name


def prefixed(weights, prefix="module."):
    return {prefix + name: tensor for name, tensor in weights.items()}


def offered(answer, name):
    """The one offered command of that name."""
    fixes = (fix for finding in answer.alarms for fix in finding["fixes"])
    (fix,) = {
        f["command"]: f for f in fixes if (f["command"] or "").startswith(f"ckptcheck {name} ")
    }.values()
    return fix


def paste(fix):
    """Returns what the command wrote. It must pass, and cost what the offer said."""
    _, name, *arguments = shlex.split(fix["command"])
    answer = ask(name, *arguments)
    assert answer.status == 0, answer
    assert fix["lossy"] == any(finding["data"].get("lossy") for finding in answer["findings"])
    assert ("(lossy: " if fix["lossy"] else "(safe)") in fix["title"]
    return answer["output"]
