"""Trains over micro-batches on two ranks, and compares with one process on the CPU.

data_parallel.py ddp|fsdp
"""

import contextlib
import copy
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

MICRO_BATCHES = 2


def train(model, batches, without_sync):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(3):
        for i, x in enumerate(batches):
            with without_sync(i < MICRO_BATCHES - 1):
                model(x).square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


def ddp(model):
    model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.0005)
    return model, lambda skips: model.no_sync() if skips else contextlib.nullcontext()


def fsdp(model):
    for part in [*model[::2], model]:
        fully_shard(part)
    return model, lambda skips: contextlib.nullcontext(model.set_requires_gradient_sync(not skips))


def main(wrap):
    dist.init_process_group("nccl")
    torch.cuda.set_device(dist.get_rank())
    torch.manual_seed(0)
    plain = nn.Sequential(
        nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 4)
    )
    data = torch.randn(MICRO_BATCHES, 2, 4, 8)

    model, without_sync = wrap(copy.deepcopy(plain).cuda())
    train(model, data[:, dist.get_rank()].cuda(), without_sync)
    train(plain, data, contextlib.nullcontext)
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        whole = ours.full_tensor() if hasattr(ours, "full_tensor") else ours
        torch.testing.assert_close(whole.cpu(), theirs)
    dist.destroy_process_group()


if __name__ == "__main__":
    main({"ddp": ddp, "fsdp": fsdp}[sys.argv[1]])
