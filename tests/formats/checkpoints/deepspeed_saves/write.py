"""Wrote the saves beside it, with DeepSpeed 0.20.3 on the CPU: `python write.py 0 & python write.py 1`.

They are kept because DeepSpeed compiles an extension when it first runs. The scripts that it copies into
each save have been removed.
"""

import os
import sys

import deepspeed
import torch
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 5)
        self.frozen = nn.Linear(5, 5).requires_grad_(False)
        self.inner = nn.Linear(5, 5)
        self.head = nn.Linear(5, 11, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("scale", torch.ones(5))

    def forward(self, ids):
        return self.head(self.inner(self.frozen(self.embed(ids)))).sum()


rank = int(sys.argv[1])
os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
torch.distributed.init_process_group(
    "gloo", store=torch.distributed.FileStore("store", 2), rank=rank, world_size=2
)
for stage in (2, 3):
    torch.manual_seed(0)
    model = Model()
    groups = [{"params": [model.embed.weight, model.inner.weight]}, {"params": [model.inner.bias]}]
    config = {
        "train_batch_size": 2,
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000},
    }
    engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.Adam(groups), config=config)
    engine.backward(engine(torch.tensor([[1, 2, 3]])))
    engine.step()
    engine.save_checkpoint(f"stage{stage}")
    if rank == 0:
        torch.save(get_fp32_state_dict_from_zero_checkpoint(f"stage{stage}"), f"merged{stage}.pt")
torch.distributed.barrier()
torch.distributed.destroy_process_group()
