"""One small model in each of the ways to store it, and the way from one to another."""

import torch
from torch import nn
from torch.nn import functional

from tests.fixes.proofs import load, offered, paste
from tests.models import save
from tests.support import ask

X = torch.randn(2, 5, 8, generator=torch.Generator().manual_seed(0))


class Conv1D(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight, self.bias = (
            nn.Parameter(torch.randn(inputs, outputs)),
            nn.Parameter(torch.randn(outputs)),
        )

    def forward(self, x):
        return x @ self.weight + self.bias


class Pointwise(nn.Conv1d):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs, 1)

    def forward(self, x):
        return super().forward(x.mT).mT


class Block(nn.Module):
    def __init__(self, dense=nn.Linear, qkv=None, gate_up=False, kv=8):
        super().__init__()
        self.qkv_name, self.sizes = qkv, [8, kv, kv]
        if qkv:
            self.add_module(qkv, dense(8, sum(self.sizes)))
        else:
            self.q_proj, self.k_proj, self.v_proj = (dense(8, size) for size in self.sizes)
        self.o_proj, self.norm = dense(8, 8), nn.LayerNorm(8)
        if gate_up:
            self.gate_up_proj = dense(8, 20)
        else:
            self.gate_proj, self.up_proj = dense(8, 10), dense(8, 10)
        self.down_proj = dense(10, 8)

    def forward(self, x):
        if self.qkv_name:
            parts = self.get_submodule(self.qkv_name)(x).split(self.sizes, -1)
        else:
            parts = self.q_proj(x), self.k_proj(x), self.v_proj(x)
        heads = (part.unflatten(-1, (-1, 2)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(*heads, enable_gqa=True)
        x = self.norm(x + self.o_proj(mixed.transpose(1, 2).flatten(2)))
        if hasattr(self, "gate_up_proj"):
            gate, up = self.gate_up_proj(x).chunk(2, -1)
        else:
            gate, up = self.gate_proj(x), self.up_proj(x)
        return x + self.down_proj(gate.tanh() * up)


def stack(**options):
    return nn.Sequential(Block(**options), Block(**options))


def kinds(answer):
    return [finding["data"].get("conversion") for finding in answer.alarms]


def converted(old, new, *expected, path="old.pt", lossy=False):
    """Loads the offered copy into `new`, strictly, and returns its weights."""
    answer = ask("diff", save(path, old), save("new/target.pt", new))
    assert kinds(answer) == list(expected), answer
    fix = offered(answer, "fix")
    assert (fix["lossy"], fix) == (lossy, answer.alarms[0]["fixes"][0])
    weights = load(paste(fix))
    if isinstance(new, nn.Module):
        new.load_state_dict(weights)
    return weights


def assert_same_outputs(old, new, x=X):
    with torch.no_grad():
        torch.testing.assert_close(new.eval()(x), old.eval()(x), rtol=1e-4, atol=1e-4)
