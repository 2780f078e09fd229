"""Small real models and vocabulary files for tests."""

import json
import os
import shutil
from pathlib import Path

import torch
from torch import nn

from tests.support import ROOT


class Block(nn.Module):
    def __init__(self, dim, inner):
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.qkv = nn.Linear(dim, 3 * dim)
        self.up = nn.Linear(dim, inner)
        self.down = nn.Linear(inner, dim)


class LanguageModel(nn.Module):
    def __init__(self, vocab=37, dim=8, inner=20, depth=2, stack="layers", head="lm_head"):
        super().__init__()
        self.embed_tokens = nn.Embedding(vocab, dim)
        self.add_module(stack, nn.ModuleList(Block(dim, inner) for _ in range(depth)))
        self.add_module(head, nn.Linear(dim, vocab))


class RunsCode:
    def __reduce__(self):
        return os.system, ("echo hello",)


def save(path, weights, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    torch.save(weights.state_dict() if isinstance(weights, nn.Module) else weights, path, **options)
    return path


def hollow(*shape, dtype=torch.float32):
    """A tensor of any size that takes one element on disk."""
    return torch.zeros((), dtype=dtype).expand(shape)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def words(number, start=0):
    return [f"w{index}" for index in range(start, start + number)]


def write_dictionary(path, tokens):
    return write(path, "".join(f"{token} 1\n" for token in tokens))


def write_vocabulary(path, tokens):
    return write(path, json.dumps({token: index for index, token in enumerate(tokens)}))


def copy_fixtures():
    shutil.copytree(ROOT / "fixtures", ".", dirs_exist_ok=True)


def described(answer):
    return {t["name"]: (tuple(t["shape"]), t["dtype"]) for t in answer["checkpoint"]["tensors"]}


def as_torch_sees(weights):
    return {name: (tuple(t.shape), str(t.dtype).removeprefix("torch.")) for name, t in weights.items()}
